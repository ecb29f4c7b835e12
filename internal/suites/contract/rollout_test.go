package contract

import (
	"slices"
	"testing"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/internal/testkit/kubetest"
	"github.com/devload/devload/pkg/detect"
)

// slowStart keeps a pod pending for long enough that a command which did not wait would return first.
const slowStart = 200 * time.Millisecond

// rolloutDocument is a part of what `devload load --rollout -o json` prints.
type rolloutDocument struct {
	Images  []struct{ Ref string }
	Rollout []rolloutResult
}

type rolloutResult struct {
	Workload       string
	Changed, Ready bool
}

func wantRollout(t *testing.T, printed outcome, changed, ready bool) {
	t.Helper()
	got := decode[rolloutDocument](t, printed).Rollout
	want := []rolloutResult{{Workload: "deployment/" + kubetest.Namespace + "/app", Changed: changed, Ready: ready}}
	if !slices.Equal(got, want) {
		t.Errorf("got the rollout %+v, want %+v", got, want)
	}
}

// wantOnlyPod checks that the rollout has ended: one pod is left, and it is ready. It does not wait for that.
func (c *cluster) wantOnlyPod(t *testing.T, image, output string) {
	t.Helper()
	pods := c.Pods()
	if len(pods) != 1 {
		t.Fatalf("got %d pods, want 1", len(pods))
	}
	pod := pods[0]
	if statuses := pod.Status.ContainerStatuses; len(statuses) != 1 || !statuses[0].Ready {
		t.Errorf("the pod is not ready: %+v", pod.Status)
	}
	if got := pod.Spec.Containers[0].Image; got != image {
		t.Errorf("the pod names %s, want %s", got, image)
	}
	if got := c.Log(pod); got != output {
		t.Errorf("the pod printed %q, want %q", got, output)
	}
}

// routeFlags make the command line take the cluster's route.
func (c *cluster) routeFlags() []string {
	flags := []string{"--via", string(c.via)}
	if c.via == detect.ViaRegistry {
		flags = append(flags, "--registry", c.Registry.Host, "--allow-context", kubetest.Context)
	}
	return flags
}

// loadCommand runs `devload load` on a build, by the cluster's route.
func (c *cluster) loadCommand(t *testing.T, wantStatus int, message string, flags ...string) outcome {
	t.Helper()
	return c.devload(t, wantStatus, slices.Concat([]string{"load", save(t, message)}, c.routeFlags(), flags)...)
}

func TestRolloutWaitsUntilTheNewPodIsReady(t *testing.T) {
	t.Parallel()
	for _, via := range []detect.Via{detect.ViaLocal, detect.ViaVM, detect.ViaRegistry} {
		t.Run(string(via), func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, via, "node-a")
			c.AddDeployment("app", appName)
			c.loadCommand(t, 0, "one", "--rollout")

			c.SetStartDelay(slowStart)
			printed := c.loadCommand(t, 0, "two", "--rollout")
			c.wantOnlyPod(t, decode[rolloutDocument](t, printed).Images[0].Ref, "two")
			wantRollout(t, printed, true, true)
			c.SetStartDelay(0)

			t.Log("the same build again")
			wantRollout(t, c.loadCommand(t, 0, "two", "--rollout"), false, true)
		})
	}
}

func TestRestartKeepsTheTagAndWaits(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaVM, "node-a")
	c.AddDeployment("app", appName)
	c.loadCommand(t, 0, "one", "--rollout=restart")

	c.SetStartDelay(slowStart)
	printed := c.loadCommand(t, 0, "two", "--rollout=restart")
	c.wantOnlyPod(t, appName, "two")
	wantRollout(t, printed, true, true)
}

func TestRolloutFailsWhenTheNewPodCrashes(t *testing.T) {
	t.Parallel()
	const crash = "crash: the settings are missing"
	c := startCluster(t, detect.ViaVM, "node-a")
	c.AddDeployment("app", appName)
	c.loadCommand(t, 0, "one", "--rollout")

	status, printed := c.rollOut(t.Context(), t, crash, "--timeout=6s")
	if status != 1 {
		t.Fatalf("got the status %d", status)
	}
	printed.wantCode(t, problem.RolloutFailed)
	wantRollout(t, printed, true, false)
	printed.wantComplaint(t, "keeps crashing", crash)

	t.Log("a good build ends the failed rollout")
	printed = c.loadCommand(t, 0, "two", "--rollout")
	c.wantOnlyPod(t, decode[rolloutDocument](t, printed).Images[0].Ref, "two")
}

func TestFailedLoadStartsNoRollout(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaVM, "node-a")
	c.AddDeployment("app", appName)

	broken := imagetest.Save(t, buildWithWrongDiffID().Tar())
	c.devload(t, 1, "load", broken, "--rollout", "--via", string(c.via)).wantCode(t, problem.NodeFailed)
	if writes := c.Writes(); len(writes) > 0 {
		t.Errorf("the API server got %v", writes)
	}
}
