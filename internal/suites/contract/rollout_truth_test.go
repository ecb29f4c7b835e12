package contract

import (
	"bytes"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cli"
	"github.com/devload/devload/internal/testkit/kubetest"
	"github.com/devload/devload/pkg/detect"
)

// These tests check that a rollout's exit status and words are true of the pods.

// loadedCluster has the build "one" on its nodes, and no workload.
func loadedCluster(t *testing.T, moreNodes ...string) *cluster {
	t.Helper()
	t.Parallel()
	c := startCluster(t, detect.ViaVM, append([]string{"node-a"}, moreNodes...)...)
	c.loadCommand(t, 0, "one")
	return c
}

// deploy adds the Deployment app, and waits for its pods. Its probe spares a rollout the wait for a crash.
func (c *cluster) deploy(t *testing.T, edits ...func(*appsv1.Deployment)) {
	t.Helper()
	c.AddDeployment("app", appName, append(edits, probed)...)
	c.awaitRollout(t)
}

func (c *cluster) awaitRollout(t *testing.T) {
	t.Helper()
	awaitState(t, "the end of the Deployment's rollout", func() bool {
		d := c.Deployment("app")
		status, wanted := d.Status, *d.Spec.Replicas
		isUpdated := status.ObservedGeneration == d.Generation && status.UpdatedReplicas == wanted
		return isUpdated && status.Replicas == wanted && status.AvailableReplicas == wanted
	})
}

func replicas(count int32) func(*appsv1.Deployment) {
	return func(d *appsv1.Deployment) { d.Spec.Replicas = &count }
}

func naming(image string) func(*appsv1.Deployment) {
	return func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = image }
}

func ownedBy(kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{Kind: kind, Name: name, Controller: new(true)}}
}

// ship runs `devload load` on a build, with text output.
func (c *cluster) ship(t *testing.T, wantStatus int, message string, flags ...string) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	args := []string{"load", save(t, message), "--kubeconfig", c.Kubeconfig, "--timeout=1m"}
	streams := cli.Streams{In: strings.NewReader(""), Out: &stdout, Err: &stderr}
	if status := cli.Run(t.Context(), slices.Concat(args, c.routeFlags(), flags), streams); status != wantStatus {
		t.Fatalf("with %v, got the status %d, want %d\n%s%s", flags, status, wantStatus, &stdout, &stderr)
	}
	return outcome{stdout: stdout.String(), stderr: stderr.String()}
}

func (o outcome) wantResult(t *testing.T, part string) {
	t.Helper()
	if !strings.Contains(o.stdout, part) {
		t.Errorf("got %q, want it to have %q", o.stdout, part)
	}
}

func (c *cluster) wantGeneration(t *testing.T, want int64) {
	t.Helper()
	if got := c.Deployment("app").Generation; got != want {
		t.Errorf("the generation is %d, want %d", got, want)
	}
}

// deployedImage is what the Deployment app names.
func (c *cluster) deployedImage() string {
	return c.Deployment("app").Spec.Template.Spec.Containers[0].Image
}

func TestRolloutThatAnOperatorReverts(t *testing.T) {
	c := loadedCluster(t)
	c.deploy(t, func(d *appsv1.Deployment) { d.OwnerReferences = ownedBy("Widget", "shop") })
	c.ship(t, 0, "one", "--rollout").wantResult(t, "runs this image already: 1 of 1 pod")

	// The operator is slow: it acts only after devload has seen the new pod ready.
	var revert sync.Once
	c.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		pods := c.Pods()
		server.ServeHTTP(w, r)
		isListing := path.Base(r.URL.Path) == "pods" && !r.URL.Query().Has("watch")
		if isListing && len(pods) == 1 && c.Log(pods[0]) == "two" {
			revert.Do(func() { c.EditDeployment("app", naming(appName)) })
		}
	})
	c.ship(t, 1, "two", "--rollout").wantComplaint(t, "the change was undone", "belongs to widget/shop")
}

func TestRolloutWithNoReplicas(t *testing.T) {
	c := loadedCluster(t)
	c.deploy(t, replicas(0))
	c.ship(t, 0, "two", "--rollout").wantResult(t, "has 0 replicas")
}

func TestRolloutOfAPausedDeploymentNeedsTheUser(t *testing.T) {
	c := loadedCluster(t)
	c.deploy(t)
	pause := func(isPaused bool) { c.EditDeployment("app", func(d *appsv1.Deployment) { d.Spec.Paused = isPaused }) }
	pause(true)
	c.ship(t, 0, "one", "--rollout")
	c.ship(t, 1, "two", "--rollout").wantComplaint(t, "paused")
	pause(false)
	c.awaitRollout(t)
	pause(true)
	c.ship(t, 0, "two", "--rollout")
	c.wantOnlyPod(t, c.deployedImage(), "two")
}

func TestRestartOnANodeThatHasTheOldBuild(t *testing.T) {
	c := loadedCluster(t, "node-b")
	c.deploy(t)
	c.ship(t, 1, "two", "--nodes=node-b", "--rollout=restart").wantComplaint(t, "on node node-a, and not this build")
}

func TestRolloutByRestart(t *testing.T) {
	c := loadedCluster(t)
	c.deploy(t)
	c.ship(t, 0, "one", "--rollout=restart").wantResult(t, "runs this image already")

	c.ship(t, 0, "two", "--rollout=restart")
	c.wantOnlyPod(t, appName, "two")
	c.ship(t, 0, "two", "--rollout=restart")
	c.wantGeneration(t, 2)

	// With this policy, a restarted pod would get the registry's image of that name.
	c.EditDeployment("app", func(d *appsv1.Deployment) {
		d.Spec.Template.Spec.Containers[0].ImagePullPolicy = corev1.PullAlways
	})
	c.ship(t, 0, "three", "--rollout=restart")
	c.wantOnlyPod(t, appName, "three")
}

func TestRolloutWaitsForAnAppThatExitsAtFirst(t *testing.T) {
	c := loadedCluster(t)
	c.PauseKubelets(true)
	c.deploy(t, replicas(0))
	exit := func(run int) corev1.ContainerState {
		ended := corev1.ContainerStateTerminated{ExitCode: 4, Reason: "Error", ContainerID: fmt.Sprint("run-", run)}
		return corev1.ContainerState{Terminated: &ended}
	}
	setStatus := func(statuses ...corev1.ContainerStatus) {
		pod := *c.Pods()[0]
		pod.Status.ContainerStatuses = statuses
		c.PutPod(pod, "no database")
	}
	// The test plays the kubelet. It takes the next step whenever devload has read the log of an exit.
	var logsRead atomic.Int32
	c.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		server.ServeHTTP(w, r)
		switch {
		case r.Method == http.MethodPatch:
			c.EditDeployment("app", replicas(1))
			awaitState(t, "the new pod", func() bool { return len(c.Pods()) == 1 })
			setStatus(corev1.ContainerStatus{Name: "app", State: exit(1)})
		case path.Base(r.URL.Path) != "log":
		case logsRead.Add(1) == 1:
			setStatus(corev1.ContainerStatus{Name: "app", State: exit(2), LastTerminationState: exit(1)})
		default:
			setStatus()
			c.PauseKubelets(false)
		}
	})
	waited := c.ship(t, 0, "two", "--rollout")
	const news = `container app exited with status 4, after printing "no database"`
	if shown := strings.Count(waited.stderr, news); shown != 2 {
		t.Errorf("%d exits are shown, want 2:\n%s", shown, waited.stderr)
	}
	c.wantOnlyPod(t, c.deployedImage(), "two")
}

func appTemplate() (template corev1.PodTemplateSpec) {
	template.Labels = map[string]string{"role": "app"}
	template.Spec.NodeName = "node-a"
	template.Spec.Containers = []corev1.Container{{Name: "app", Image: appName, ImagePullPolicy: corev1.PullNever}}
	return template
}

func TestRolloutDeletesNoPodBelowAPartition(t *testing.T) {
	c := loadedCluster(t)
	template := appTemplate()
	set := appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "app"}, Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(2)), Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template,
	}}
	set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))}
	c.AddStatefulSet(set)
	for _, name := range []string{"app-0", "app-1"} {
		meta := metav1.ObjectMeta{Name: name, Labels: template.Labels, OwnerReferences: ownedBy("StatefulSet", "app")}
		c.AddPod(corev1.Pod{ObjectMeta: meta, Spec: template.Spec})
		c.awaitPod(t, name)
	}
	first := c.Pods()[0].DeepCopy()
	first.Status.Conditions, first.Status.ContainerStatuses[0].Ready = nil, false
	c.PutPod(*first, "one")
	c.Add("events", &corev1.Event{
		InvolvedObject: corev1.ObjectReference{UID: first.UID, FieldPath: "spec.containers{app}"},
		Type:           corev1.EventTypeWarning, Reason: "Unhealthy", Message: "Readiness probe failed: cat: no file",
	})

	c.ship(t, 0, "two") // The load is then done before the short timeout begins.
	failed := c.ship(t, 1, "two", "--rollout", "--timeout=4s")
	if c.Pods()[0].UID != first.UID {
		t.Error("the pod below the partition was deleted")
	}
	failed.wantComplaint(t, "pod app-0 is not ready: Readiness probe failed")
}

// serveWidget adds a custom resource that names the image.
func (c *cluster) serveWidget() {
	answers := map[string]string{
		"/apis": `{"groups": [{"name": "shop.test", "versions": [{"groupVersion": "shop.test/v1"}]}]}`,
		"/apis/shop.test/v1": `{"resources": [
			{"name": "widgets", "kind": "Widget", "namespaced": true, "verbs": ["list", "watch"]}]}`,
		"/apis/shop.test/v1/namespaces/default/widgets": `{"items": [
			{"metadata": {"namespace": "default", "name": "shop"}, "spec": {"image": "` + appName + `"}}]}`,
	}
	c.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if answer, isKnown := answers[r.URL.Path]; isKnown {
			fmt.Fprint(w, answer)
		} else {
			server.ServeHTTP(w, r)
		}
	})
}

func TestAdviceWhenNothingCanBeRolledOut(t *testing.T) {
	c := loadedCluster(t)
	const applyFirst = "apply your manifests first"
	wantAdvice := func(advice ...string) {
		t.Helper()
		printed := c.loadCommand(t, 1, "one", "--rollout")
		printed.wantCode(t, problem.NoWorkload)
		printed.wantComplaint(t, advice...)
		if advice[0] != applyFirst && strings.Contains(printed.stderr, applyFirst) {
			t.Errorf("it also advises to apply: %s", printed.stderr)
		}
	}
	wantAdvice(applyFirst)
	for _, name := range []string{"appx:dev", "registry.test/team/" + appName} {
		c.deploy(t, replicas(0), naming(name))
		wantAdvice("did you mean " + name)
	}
	c.RemoveDeployment("app")

	const ofWidget = "widget/" + kubetest.Namespace + "/shop uses the image"
	c.serveWidget()
	wantAdvice(ofWidget)
	c.Add("replicasets", &metav1.PartialObjectMetadata{
		ObjectMeta: metav1.ObjectMeta{Name: "app", OwnerReferences: ownedBy("Widget", "shop")},
	})
	meta := metav1.ObjectMeta{Name: "app-x", OwnerReferences: ownedBy("ReplicaSet", "app")}
	c.AddPod(corev1.Pod{ObjectMeta: meta, Spec: appTemplate().Spec})
	c.awaitPod(t, meta.Name)
	wantAdvice(ofWidget)
	c.Add("jobs", &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: "app"}, Spec: batchv1.JobSpec{Template: appTemplate()},
	})
	wantAdvice("job/"+kubetest.Namespace+"/app", "delete it and apply it again")
}

func TestLoadSaysWhenPodsRunTheOldBuild(t *testing.T) {
	c := loadedCluster(t)
	c.deploy(t, replicas(2))
	if warnings := c.ship(t, 0, "one").stderr; warnings != "" {
		t.Errorf("for the same build, it says %q", warnings)
	}
	c.ship(t, 0, "two").wantComplaint(t, "deployment/default/app still runs the old build", "2 pods", "--rollout")
}
