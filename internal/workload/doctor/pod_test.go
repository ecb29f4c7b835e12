package doctor

import (
	"context"
	"errors"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/internal/workload/nodestate"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

// fakeLocal is a machine with these images.
type fakeLocal map[image.Name]*image.Image

func (f fakeLocal) Names(yield func(image.Name) bool)                             { maps.Keys(f)(yield) }
func (f fakeLocal) Find(_ context.Context, name image.Name) *image.Image          { return f[name] }
func (fakeLocal) Matches(context.Context, image.Name, string, ...image.Name) bool { return true }
func (fakeLocal) Failure(context.Context, image.Name) error                       { return nil }
func (fakeLocal) Source(name image.Name) string                                   { return name.Short() }

const appName = "docker.io/library/app:dev"

// examOfOneNode has the node "a", which holds these names.
func examOfOneNode(runtime detect.Runtime, names ...string) *exam {
	node := nodestate.Examination{}
	node.Node = "a"
	for _, name := range names {
		node.Images = append(node.Images, store.Record{Name: name})
	}
	described := detect.Node{Name: "a", Runtime: runtime}
	described.Platform.OS, described.Platform.Architecture = "linux", "amd64"
	cluster := &detect.Cluster{Context: "dev", Nodes: []detect.Node{described}}
	return &exam{Input: Input{Cluster: cluster, Local: fakeLocal{}}, nodes: map[string]nodestate.Examination{"a": node}}
}

func podIn(state corev1.ContainerState) corev1.Pod {
	return corev1.Pod{
		Spec:   corev1.PodSpec{NodeName: "a", Containers: []corev1.Container{{Name: "main", Image: "app:dev"}}},
		Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "main", State: state}}},
	}
}

func waiting(reason, message string) corev1.Pod {
	return podIn(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}})
}

func ended(reason string, status int32, message string) corev1.Pod {
	state := corev1.ContainerStateTerminated{Reason: reason, ExitCode: status, Message: message}
	return podIn(corev1.ContainerState{Terminated: &state})
}

// findingFor returns the zero Finding if there is none.
func findingFor(t *testing.T, e *exam, pod corev1.Pod) Finding {
	t.Helper()
	e.checkPod(t.Context(), e.casesOf(t.Context(), pod)[0])
	if len(e.findings) == 0 {
		return Finding{}
	}
	return e.findings[0]
}

func TestEveryStuckContainerGetsTheKubeletsWords(t *testing.T) {
	const words = "something that no check knows"
	pods := []corev1.Pod{ended("StartError", 128, words), ended("ContainerCannotRun", 128, words)}
	for reason := range stageOfReason {
		pods = append(pods, waiting(reason, "ErrImagePull: "+words))
	}
	for _, pod := range pods {
		finding := findingFor(t, examOfOneNode(detect.Containerd, appName), pod)
		if finding.Code != NotStarted || !strings.Contains(strings.Join(finding.Evidence, "\n"), words) {
			t.Errorf("for %v, the finding is %+v", pod.Status.ContainerStatuses[0].State.String(), finding)
		}
	}
}

func TestLastWordsTellAProgramThatNeverRan(t *testing.T) {
	for _, each := range []struct {
		status int32
		words  string
		want   Code
	}{
		{255, "exec /app: no such file or directory", CommandCannotRun},
		{
			127, "/app: error while loading shared libraries: libssl.so.3: cannot open shared object file",
			CommandCannotRun,
		},
		{1, "/app: /lib/libc.so.6: version `GLIBC_2.34' not found (required by /app)", CommandCannotRun},
		{127, "/bin/sh: 1: server: not found", CommandCannotRun},
		{127, "/start.sh: line 3: server: command not found", CommandCannotRun},
		{255, "exec /app: exec format error", PlatformMismatch},
		{1, "open /etc/app.yaml: no such file or directory", ""},
		{1, "listen tcp :80: bind: permission denied", ""},
		{127, "user: not found", ""},
	} {
		finding := findingFor(t, examOfOneNode(detect.Containerd, appName), ended("Error", each.status, each.words))
		if finding.Code != each.want {
			t.Errorf("%q gives %q, want %q", each.words, finding.Code, each.want)
		}
	}
}

func TestUserIsExplainedWithoutTheNode(t *testing.T) {
	e := examOfOneNode(detect.Containerd)
	e.nodes["a"] = nodestate.Examination{Inventory: nodestate.Inventory{Err: nodestate.ErrOnlyPod}}
	pod := waiting("CreateContainerConfigError", "container has runAsNonRoot and image will run as root")
	finding := findingFor(t, e, pod)
	if finding.Code != UserRefused {
		t.Errorf("the finding is %+v", finding)
	}
}

func TestAnEngineThatIsDownIsNotSaidToLackTheImage(t *testing.T) {
	e := examOfOneNode(detect.Containerd)
	e.NoEngine = errors.New("down")
	finding := findingFor(t, e, waiting("ErrImageNeverPull", "not present"))
	if !strings.Contains(finding.Cause, "engine cannot be asked") {
		t.Errorf("the cause is %q", finding.Cause)
	}
}

func TestAnImageVolumeIsNotTakenForTheContainersImage(t *testing.T) {
	pod := waiting("ErrImageNeverPull", `Container image "weigts:dev" is not present with pull policy of Never`)
	source := corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: "weigts:dev"}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
	finding := findingFor(t, examOfOneNode(detect.Containerd, appName, "docker.io/library/weights:dev"), pod)
	if !strings.Contains(finding.Fix, `{"volumes":[{"name":"data","image":{"reference":"weights:dev"}}]}`) {
		t.Errorf("the finding is %+v", finding)
	}
}

func TestADigestReachesADockerNodeAsAContentReference(t *testing.T) {
	e := examOfOneNode(detect.Docker)
	hex := strings.Repeat("1", 64)
	name := image.Name("docker.io/library/app@sha256:" + hex)
	variant := &image.Variant{ID: "sha256:0123456789abcdef", Platform: e.Cluster.Nodes[0].Platform}
	e.Local = fakeLocal{name: {Name: name, Variants: []*image.Variant{variant}}}
	pod := waiting("ErrImageNeverPull", "not present")
	pod.Spec.Containers[0].Image = "app:dev@sha256:" + hex
	fix := findingFor(t, e, pod).Fix
	const ref = "app:z-devload-0123456789ab"
	if !strings.Contains(fix, "--as "+ref) || !strings.Contains(fix, `"image":"`+ref+`"`) {
		t.Errorf("the fix is %q", fix)
	}
}

func TestLostBuildIsMendedByARollout(t *testing.T) {
	pod := waiting("ErrImagePull", "dial tcp: lookup registry-1.docker.io: no such host")
	pod.Namespace, pod.Spec.Containers[0].Image = "shop", "app:devload-0123456789ab"
	// The tag on the node is another build, so it must not be offered in place of the lost one.
	fix := findingFor(t, examOfOneNode(detect.Containerd, appName), pod).Fix
	if !strings.HasSuffix(fix, "\ndevload build --load --rollout -n shop --context dev") {
		t.Errorf("the fix is %q", fix)
	}
}
