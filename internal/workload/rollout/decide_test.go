package rollout

import (
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/workload"
)

var restartTime = regexp.MustCompile(`(restartedAt":)"[^"]+"`)

// bodyOf returns what the rollout would send, with TIME for the time of a restart. It is empty if that is nothing.
func bodyOf(t *testing.T, r *Rollout) string {
	t.Helper()
	decided, err := r.decide(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if decided.change.isEmpty() {
		return ""
	}
	return restartTime.ReplaceAllString(string(decided.change.mergeFor(r.Workload).JSON()), "${1}TIME")
}

func TestTheChangeForEachKind(t *testing.T) {
	const (
		metadata = `"metadata":{"resourceVersion":"7","annotations":{"image.devload.dev/main":"` + tag + `"}}`
		podSpec  = `"spec":{"containers":[{"name":"main","image":"` + ref + `"}]}`
		template = `"spec":{"template":{"metadata":{"annotations":{"id.devload.dev/main":"sha256:new"}},` +
			podSpec + `}}`
	)
	for kind, spec := range map[workload.Kind]string{
		workload.Deployment:  template,
		workload.StatefulSet: template,
		workload.DaemonSet:   template,
		workload.CronJob:     `"spec":{"jobTemplate":{` + template + `}}`,
		workload.Pod:         podSpec,
	} {
		r := rolloutOf(workloadOf(t, kind, "app:dev", ""), Options{}, podsOf("old-ready")...)
		if got, want := bodyOf(t, r), "{"+metadata+","+spec+"}"; got != want {
			t.Errorf("%s:\n got %s\nwant %s", kind, got, want)
		}
	}
}

func TestWhatAChangeSets(t *testing.T) {
	const flux = "metadata: {labels: {kustomize.toolkit.fluxcd.io/name: shop}}"
	inPod := func(fields string) string { return "spec: {template: {spec: {" + fields + "}}}" }
	for name, c := range map[string]struct {
		mode                Mode
		image, fields, pods string
		want, wantLeftAlone string // An empty want means no change at all.
	}{
		"the build already": {image: ref, pods: "new-ready"},
		"a policy that pulls": {
			fields: inPod("containers: [{name: main, image: '" + ref + "', imagePullPolicy: Always}]"),
			want:   `"imagePullPolicy":"IfNotPresent"`,
		},
		"a sidecar": {
			pods:  "old-ready",
			image: "db", fields: inPod("initContainers: [{name: side, image: 'app:dev', restartPolicy: Always}]"),
			want: `"initContainers":[{"name":"side","image":"` + ref + `"}]`, wantLeftAlone: `"main"`,
		},
		"a volume": {
			image: "db", fields: inPod("volumes: [{name: data, image: {reference: 'app:dev'}}]"),
			want: `{"volume.id.devload.dev/data":"sha256:new"}},` +
				`"spec":{"volumes":[{"name":"data","image":{"reference":"` + ref,
		},
		"a restart": {
			mode: Restart, image: tag, pods: "old-ready",
			want: `"kubectl.kubernetes.io/restartedAt":TIME`, wantLeftAlone: "containers",
		},
		"a restart of a pod that is starting": {mode: Restart, image: tag, pods: "old-pending"},
		"a restart of the build already":      {mode: Restart, image: tag, pods: "new-ready"},
		"a workload of Flux": {
			image: tag, fields: flux, pods: "old-ready",
			want: `"devload.dev/restartedAt":TIME`, wantLeftAlone: "containers",
		},
		"an operator's, with the build under its tag": {
			image: tag, fields: "metadata: {ownerReferences: [{controller: true}]}", pods: "new-ready",
		},
		"a paused one, with the build under its tag": {image: tag, fields: "spec: {paused: true}", pods: "new-ready"},
	} {
		w := workloadOf(t, workload.Deployment, c.image, c.fields)
		got := bodyOf(t, rolloutOf(w, Options{Mode: c.mode}, podsOf(c.pods)...))
		setsTooMuch := c.want == "" && got != "" || c.wantLeftAlone != "" && strings.Contains(got, c.wantLeftAlone)
		if !strings.Contains(got, c.want) || setsTooMuch {
			t.Errorf("%s: got %s, want %q without %q", name, got, c.want, c.wantLeftAlone)
		}
	}
}

func TestABarePodRestartsUnderAnotherSpellingOfItsTag(t *testing.T) {
	for written, want := range map[string]string{"app:dev": tag, tag: "app:dev"} {
		r := rolloutOf(workloadOf(t, workload.Pod, written, ""), Options{Mode: Restart}, podsOf("old-ready")...)
		if got := bodyOf(t, r); !strings.Contains(got, `"image":"`+want+`"`) {
			t.Errorf("for %s, got %s", written, got)
		}
	}
}

func TestWhatABarePodCannotChange(t *testing.T) {
	for want, fields := range map[string]string{
		"its container main has the pull policy Always, which a pod cannot change": `
			spec: {containers: [{name: main, image: 'app:dev', imagePullPolicy: Always}]}`,
		"its volume data keeps the image that it started with": `
			spec: {volumes: [{name: data, image: {reference: 'app:dev'}}]}`,
		"its init container init keeps the image that it started with": `
			spec: {initContainers: [{name: init, image: 'app:dev'}]},
			status: {initContainerStatuses: [{name: init, imageID: 'sha256:old', containerID: 'containerd://1'}]}`,
	} {
		pod := podsOf("old-ready")[0]
		fill(t, &pod, fields)
		_, err := rolloutOf(workload.FromPod(pod), Options{}, pod).wantedInPod()
		wantError(t, "a bare pod", err, want)
	}
}

func TestAChangeWarnsOfWhatTheNextApplyBringsBack(t *testing.T) {
	w := workloadOf(t, workload.Deployment, "app:v1", "")
	w.Spec.Template.Spec.Containers[0].ImagePullPolicy = corev1.PullAlways
	ctx, heard := listen(t)
	_, err := rolloutOf(w, Options{}).decide(ctx)
	wantError(t, "the decision", err, "")
	const want = "deployment/shop/app names app:v1, and the next apply of its manifest brings that back; " +
		"name app:dev there\ndeployment/shop/app gets the pull policy IfNotPresent in place of Always; " +
		"set that in its manifest too, so that the next apply keeps it\n"
	if heard.String() != want {
		t.Errorf("got the warnings %q", heard)
	}
}

func TestOnlyALoopLeavesABareTaskAlone(t *testing.T) {
	task := podsOf("old-ready")[0]
	task.Spec.RestartPolicy = corev1.RestartPolicyNever
	contents := workload.Contents{Pods: []corev1.Pod{task}}
	for inLoop, want := range map[bool]int{false: 1, true: 0} {
		if got := len(NewPlan(nil, contents, loaded, Options{InLoop: inLoop}).Rollouts); got != want {
			t.Errorf("with InLoop %t, got %d rollouts", inLoop, got)
		}
	}
}
