package contract

import (
	"net/http"
	"path"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// In these tests the manifests are applied just before the rollout, so their pods have yet to start.

func probed(d *appsv1.Deployment) {
	d.Spec.Template.Spec.Containers[0].ReadinessProbe = &corev1.Probe{}
}

// onceAwaited calls a function when a rollout has decided, and reads its workload to wait for it.
func (c *cluster) onceAwaited(then func()) {
	var once sync.Once
	c.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		server.ServeHTTP(w, r)
		if r.Method == http.MethodGet && path.Base(r.URL.Path) == "app" {
			once.Do(then)
		}
	})
}

// applyUnstarted returns once the Deployment app has this many pods. Its newest does not start.
func (c *cluster) applyUnstarted(t *testing.T, pods int, apply func()) {
	t.Helper()
	c.PauseKubelets(true)
	apply()
	awaitState(t, "the new pod", func() bool { return int(c.Deployment("app").Status.Replicas) == pods })
}

func TestRolloutLeavesPodsThatStartOnTheBuild(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"--rollout", "--rollout=restart"} {
		t.Run(mode, func(t *testing.T) {
			c := loadedCluster(t)
			c.applyUnstarted(t, 1, func() { c.AddDeployment("app", appName, probed) })
			c.onceAwaited(func() { c.PauseKubelets(false) })
			wantRollout(t, c.loadCommand(t, 0, "two", mode), false, true)
			c.wantOnlyPod(t, appName, "two")

			t.Log("an upgrade, while the pod of the build before still runs")
			c.applyUnstarted(t, 2, func() {
				c.EditDeployment("app", func(d *appsv1.Deployment) { d.Spec.Template.Spec.Hostname = "upgraded" })
			})
			c.onceAwaited(func() { c.PauseKubelets(false) })
			wantRollout(t, c.loadCommand(t, 0, "three", mode), false, true)
			c.wantOnlyPod(t, appName, "three")
			c.wantGeneration(t, 2)
		})
	}
}

func TestRolloutReplacesAnAwaitedPodThatDoesNotGetTheBuild(t *testing.T) {
	t.Parallel()
	for name, status := range map[string]corev1.ContainerStatus{
		"it comes up on the old one": {
			ImageID: "sha256:old", ContainerID: "containerd://1",
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		},
		"its pull fails": {
			State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}},
		},
	} {
		for _, mode := range []string{"--rollout", "--rollout=restart"} {
			t.Run(name+mode, func(t *testing.T) {
				c := loadedCluster(t)
				c.applyUnstarted(t, 1, func() { c.AddDeployment("app", appName, probed) })
				c.onceAwaited(func() {
					pod := *c.Pods()[0]
					pod.Status.ContainerStatuses = []corev1.ContainerStatus{status}
					pod.Status.ContainerStatuses[0].Name = "app"
					c.PutPod(pod, "one")
					c.PauseKubelets(false)
				})
				wantRollout(t, c.loadCommand(t, 0, "two", mode), true, true)
				c.wantOnlyPod(t, c.deployedImage(), "two")
			})
		}
	}
}
