package follow

import (
	"net/http"
	"path"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

func TestEachSaveIsRolledOutWithOneChange(t *testing.T) {
	for _, mode := range []rollout.Mode{rollout.SetImage, rollout.Restart} {
		t.Run(string(mode), func(t *testing.T) {
			c, d, _ := readyDev(t)
			d.options.Mode = mode
			for saves, output := range []string{"two", "three", "four"} {
				ready := d.deliver(c.load(web, output)).await(event.StateReady)
				if len(ready.Pods) != 1 || c.Log(&ready.Pods[0]) != output || !ready.Workloads[0].Changed {
					t.Fatalf("for %s, got %+v on %d pods", output, ready.Workloads, len(ready.Pods))
				}
				if writes := c.Writes(); len(writes) != saves+1 {
					t.Fatalf("after %d saves, the server has got %v", saves+1, writes)
				}
			}
		})
	}
}

func TestAWorkloadThatIsAppliedLaterStartsOnce(t *testing.T) {
	c := newCluster(t)
	reported := c.startDev("ann").deliver(c.load(web, "one"))
	if idle := reported.await(event.StateIdle); problem.CodeOf(idle.Err) != problem.NoWorkload {
		t.Errorf("without a workload, got the error %v", idle.Err)
	}
	c.PauseKubelets(true)
	c.AddDeployment("web", web, probed)
	reported.await(event.StateStarting, "waits for its pod to start")
	c.PauseKubelets(false)
	if ready := reported.await(event.StateReady); ready.Workloads[0].Changed || len(c.Writes()) > 0 {
		t.Errorf("got %+v, after the writes %v", ready.Workloads, c.Writes())
	}
}

func TestAManifestThatCannotWorkIsMendedAfterEachApply(t *testing.T) {
	c, d, reported := readyDev(t, pullsAlways)
	// A real kubelet is far slower than the watches, and the fake's would overtake them.
	c.PauseKubelets(true)
	c.EditDeployment("web", func(d *appsv1.Deployment) {
		mainOf(d).Image, mainOf(d).ImagePullPolicy, mainOf(d).WorkingDir = web, corev1.PullAlways, "/new"
	})
	reported.await(event.StateStarting)
	eventually(t, "the mended pod in the view", func() bool {
		contents, _ := d.view.Contents()
		return slices.ContainsFunc(contents.Pods, func(pod corev1.Pod) bool {
			main := pod.Spec.Containers[0]
			return main.WorkingDir == "/new" && main.ImagePullPolicy == corev1.PullIfNotPresent
		})
	})
	c.PauseKubelets(false)
	if ready := reported.await(event.StateReady); ready.Pods[0].Spec.Containers[0].WorkingDir != "/new" {
		t.Errorf("the ready pod is of the earlier manifest")
	}
	if notes := d.saying("rolled back"); len(notes) > 0 {
		t.Errorf("it takes the apply for an undo: %s", notes[0].Text)
	}
}

func TestTheOutcomeFollowsCrashesAndRecoveries(t *testing.T) {
	c, d, _ := readyDev(t)
	old := *c.awaitOutput("web", "one")
	c.PauseKubelets(true)
	reported := d.deliver(c.load(web, "crash"))
	if !d.Outgoing()(old) {
		t.Error("the old pod is not outgoing during the rollout")
	}
	c.PauseKubelets(false)
	reported.await(event.StateFailed, "container web exited with status 1", "deployment/default/web")
	if d.Outgoing()(old) {
		t.Error("the old pod is outgoing, though the new one crashes")
	}
	if news := d.awaitSaying("exited with status 1"); news.Kind != event.PodNews || news.Image != web {
		t.Errorf("got the news %+v", news)
	}

	reported = d.deliver(c.load(web, "mended"))
	pod := reported.await(event.StateReady).Pods[0].Name
	c.editPod(pod, crash)
	reported.await(event.StateFailed, "exited with status 3")
	c.editPod(pod, restart)
	reported.await(event.StateReady)
}

func TestAPodThatCannotPullFailsAtOnce(t *testing.T) {
	c := newCluster(t)
	c.AddDeployment("web", web, func(d *appsv1.Deployment) {
		d.Spec.Template.Spec.Containers = append(d.Spec.Template.Spec.Containers,
			corev1.Container{Name: "db", Image: "r.io/absent:1"})
	})
	c.startDev("ann").deliver(c.load(web, "one")).await(event.StateFailed, "container db cannot get its image")
}

func TestAPodThatCannotBeCreatedFailsAtOnce(t *testing.T) {
	c, d, _ := readyDev(t)
	c.RefusePods("exceeded quota")
	reported := d.deliver(c.load(web, "two"))
	reported.await(event.StateFailed, "cannot create a pod: exceeded quota")
	c.RefusePods("")
	reported.await(event.StateReady)
}

func TestTwoImagesOfOneWorkload(t *testing.T) {
	c := newCluster(t)
	d := c.startDev("ann")
	d.Expect([]image.Name{web, api})
	one := c.load(web, "one")
	c.AddDeployment("web", web, func(d *appsv1.Deployment) {
		d.Spec.Template.Spec.Containers = append(d.Spec.Template.Spec.Containers,
			corev1.Container{Name: "b", Image: api})
	}, probed)
	ofWeb := d.deliver(one)
	ofWeb.await(event.StateStarting, "ErrImagePull")
	d.deliver(c.load(api, "first")).await(event.StateReady)
	ofWeb.await(event.StateReady)

	t.Log("A bad build of one image is no news of the other.")
	d.deliver(c.load(api, "crash")).await(event.StateFailed, "container b")
	for len(ofWeb.next) > 0 {
		if got := <-ofWeb.next; got.State != event.StateReady {
			t.Errorf("the other image is %s: %s", got.State, got.Reason)
		}
	}
}

func TestReadyNeedsEveryWorkloadOfTheImageAndNoOther(t *testing.T) {
	c, d, _ := readyDev(t)
	c.AddDeployment("worker", web, probed)
	c.awaitOutput("worker", "one")
	c.EditDeployment("worker", func(d *appsv1.Deployment) { d.Spec.Paused = true })
	ofWeb := d.deliver(c.load(web, "two"))
	ofWeb.await(event.StateFailed, "deployment/default/worker", "paused")

	first := c.load(api, "first")
	c.AddDeployment("api", api, probed)
	d.deliver(first).await(event.StateReady)
	c.EditDeployment("worker", func(d *appsv1.Deployment) { d.Spec.Paused = false })
	if ready := ofWeb.await(event.StateReady); len(ready.Pods) != 2 {
		t.Errorf("got %d pods", len(ready.Pods))
	}
}

func TestAWorkloadWithoutPodsIsIdle(t *testing.T) {
	c := newCluster(t)
	c.AddDeployment("web", web, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) })
	if idle := c.startDev("ann").deliver(c.load(web, "one")).await(event.StateIdle); idle.Err != nil {
		t.Error(idle.Err)
	}
}

func TestAnIdleFollowerSendsNothing(t *testing.T) {
	c, _, reported := readyDev(t)
	time.Sleep(300 * time.Millisecond) // The last watch may still be opening.
	var requests atomic.Int32
	c.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if path.Base(r.URL.Path) != "log" { // This server ends a log while its container runs.
			requests.Add(1)
		}
		server.ServeHTTP(w, r)
	})
	c.editPod(c.awaitOutput("web", "one").Name, crash)
	reported.await(event.StateFailed)
	time.Sleep(2 * suspectSilence)
	if count := requests.Load(); count > 0 {
		t.Errorf("it has sent %d requests", count)
	}
}

func TestARolloutEndsOnAnAwkwardServer(t *testing.T) {
	for name, spoil := range map[string]func(cluster){
		"watches are forbidden": func(c cluster) { c.refuse(http.StatusForbidden, isWatch) },
		"one kind is forbidden": func(c cluster) {
			c.refuse(http.StatusForbidden, func(r *http.Request) bool { return path.Base(r.URL.Path) == "cronjobs" })
		},
		"watches bring nothing": func(c cluster) {
			c.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				if !isWatch(r) {
					server.ServeHTTP(w, r)
					return
				}
				_ = http.NewResponseController(w).Flush()
				<-r.Context().Done()
			})
		},
		"changes fail for a while": func(c cluster) {
			var tries atomic.Int32
			c.refuse(http.StatusServiceUnavailable, func(r *http.Request) bool {
				return r.Method == http.MethodPatch && tries.Add(1) <= 6
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			spoil(c)
			c.load(web, "one")
			c.AddDeployment("web", web, probed)
			c.awaitOutput("web", "one")
			d := c.startDev("ann")
			d.options.Mode = rollout.Restart // A second change on a stale copy would show as a second restart.
			ready := d.deliver(c.load(web, "two")).await(event.StateReady)
			if generation := c.Deployment("web").Generation; generation != 2 || c.Log(&ready.Pods[0]) != "two" {
				t.Errorf("the generation is %d, and the pod prints %q", generation, c.Log(&ready.Pods[0]))
			}
		})
	}
}

func TestAFollowerMovesToANewCluster(t *testing.T) {
	c, d, _ := readyDev(t)
	d.deliver(c.load(web, "two")).await(event.StateReady) // This takes the old cluster's versions past the new one's.
	c.refuse(http.StatusServiceUnavailable, func(*http.Request) bool { return true })
	c.BreakConnections()
	receive(t, d.outages)

	d.Forget()
	fresh := startCluster(t)
	d.SetAPI(fresh.Client(t))
	reported := d.deliver(fresh.load(web, "two"))
	reported.await(event.StateIdle)
	fresh.AddDeployment("web", web, probed)
	reported.await(event.StateReady)
}
