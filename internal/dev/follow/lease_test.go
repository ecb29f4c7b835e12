package follow

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/testkit/kubetest"
	"github.com/devload/devload/pkg/event"
)

const (
	process      = "_0f8fad5b-d9cb-469f-a165-70867728950e"
	otherProcess = "_7c9e6679-7425-40de-944b-e07fc1f90ae7"
)

// election is a ready Deployment whose first pod holds a Lease. The test acts for its ReplicaSet and its kubelet.
type election struct {
	cluster
	dev      *dev
	old      []*corev1.Pod
	reported outcomes
	reads    *atomic.Int32 // It counts the requests for Leases.
}

func startElection(t *testing.T, replicas int32) *election {
	t.Helper()
	c, d, _ := readyDev(t, func(d *appsv1.Deployment) { d.Spec.Replicas = &replicas })
	e := &election{cluster: c, dev: d, old: c.Pods(), reads: new(atomic.Int32)}
	c.PauseKubelets(true)
	c.Add("replicasets", &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: e.old[0].OwnerReferences[0].Name},
		Spec:       appsv1.ReplicaSetSpec{Replicas: &replicas},
	})
	e.hold(e.old[0].Name+process, time.Now())
	c.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		server.ServeHTTP(w, r)
		if isLease(r) {
			e.reads.Add(1)
		}
	})
	return e
}

func isLease(r *http.Request) bool { return strings.Contains(r.URL.Path, "/leases") }

func (c cluster) hold(holder string, renewed time.Time) {
	c.Add("leases", &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "leader"},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &holder, LeaseDurationSeconds: new(int32(60)), RenewTime: &metav1.MicroTime{Time: renewed},
		},
	})
}

func (c cluster) holder() string {
	c.t.Helper()
	lease, err := kube.Leases.Get(c.t.Context(), c.Client(c.t), kubetest.Namespace, "leader")
	if err != nil {
		c.t.Fatal(err)
	}
	return *lease.Spec.HolderIdentity
}

func (e *election) oldReplicas() int32 {
	e.t.Helper()
	set, err := kube.ReplicaSets.Get(e.t.Context(), e.Client(e.t), kubetest.Namespace, e.old[0].OwnerReferences[0].Name)
	if err != nil {
		e.t.Fatal(err)
	}
	return *set.Spec.Replicas
}

// save delivers a build, and returns the function that starts its first pod, which does not become ready.
func (e *election) save(output string) (start func(edits ...func(*corev1.Pod, *corev1.ContainerStatus)) string) {
	build := e.load(web, output)
	e.reported = e.dev.deliver(build)
	e.reported.await(event.StateStarting, "waits for its pod to start")
	return func(edits ...func(*corev1.Pod, *corev1.ContainerStatus)) string {
		pods := e.Pods()
		isNew := func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image == string(build.Ref) }
		pod := pods[slices.IndexFunc(pods, isNew)].DeepCopy()
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{
			Name: "web", ImageID: build.ID.String(), ContainerID: "containerd://" + output,
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		}}}
		for _, edit := range edits {
			edit(pod, &pod.Status.ContainerStatuses[0])
		}
		e.PutPod(*pod, output)
		return pod.Name
	}
}

func terminate(pod *corev1.Pod, _ *corev1.ContainerStatus) { pod.DeletionTimestamp = new(metav1.Now()) }

func end(pod *corev1.Pod, status *corev1.ContainerStatus) {
	terminate(pod, status)
	pod.Status.Phase = corev1.PodSucceeded
	status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.Now()}}
}

func (c cluster) awaitFreeLease() {
	c.t.Helper()
	eventually(c.t, "a free Lease", func() bool { return c.holder() == "" })
}

func (e *election) awaitOldReplicas(want int32) {
	e.t.Helper()
	eventually(e.t, "the old ReplicaSet's new size", func() bool { return e.oldReplicas() == want })
}

// settle gives a wrong change the time to come, also at a second try.
func settle() { time.Sleep(600 * time.Millisecond) }

func (c cluster) wantHolder(want string) {
	c.t.Helper()
	settle()
	if got := c.holder(); got != want {
		c.t.Fatalf("the Lease's holder is %q, want %q", got, want)
	}
}

func (e *election) wantOldReplicas(want int32) {
	e.t.Helper()
	settle()
	if got := e.oldReplicas(); got != want {
		e.t.Fatalf("the old ReplicaSet has %d replicas, want %d", got, want)
	}
}

func (e *election) wantNotes(want int) {
	e.t.Helper()
	notes := slices.DeleteFunc(e.dev.saying("Lease"), func(said event.Event) bool { return said.Kind == event.Detail })
	if len(notes) != want {
		e.t.Errorf("got the notes %+v, want %d", notes, want)
	}
}

func TestTheHolderIsStoppedOnceItsSuccessorRunsAndItsLeaseFreedOnceItHasEnded(t *testing.T) {
	e := startElection(t, 1)
	old := e.old[0].Name
	start := e.save("two")
	e.wantOldReplicas(1)
	start()
	e.awaitOldReplicas(0)
	e.editPod(old, terminate)
	e.wantHolder(old + process)
	e.save("three") // A newer save does not cut the handover short.
	e.editPod(old, end)
	e.RemovePod(old)
	e.awaitFreeLease()
	e.wantNotes(1)
}

func TestALeaseIsFreedIfTheClusterHasStoppedItsHolder(t *testing.T) {
	for name, suffix := range map[string]string{"controller-runtime": process, "the pod's name alone": ""} {
		t.Run(name, func(t *testing.T) {
			e := startElection(t, 1)
			e.hold(e.old[0].Name+suffix, time.Now())
			e.save("two")
			e.editPod(e.old[0].Name, end)
			e.RemovePod(e.old[0].Name)
			e.awaitFreeLease()
			e.dev.awaitSaying("Freed Lease default/leader")
			e.wantNotes(1)
		})
	}
}

func TestTheWatchsLastWordOnAPodIsEnough(t *testing.T) {
	e := startElection(t, 1)
	e.save("two")
	last := e.old[0].DeepCopy()
	end(last, &last.Status.ContainerStatuses[0])
	e.RemovePodAs(last)
	e.awaitFreeLease()
}

func TestALeaseWhoseHolderMayStillRunIsNeverTouched(t *testing.T) {
	ends := func(e *election, old string) { e.editPod(old, end) }
	beside := func(edit func(*corev1.PodSpec, string)) func(*election, string) {
		return func(e *election, old string) {
			pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "other"}}
			edit(&pod.Spec, old)
			e.AddPod(pod)
			e.hold(old+otherProcess, time.Now())
			ends(e, old)
		}
	}
	heldBy := func(suffix string) func(*election, string) {
		return func(e *election, old string) {
			e.hold(old+suffix, time.Now())
			ends(e, old)
		}
	}
	for name, act := range map[string]func(e *election, old string){
		"it is deleted by force": func(e *election, old string) { e.RemovePod(old) },
		"it is deleted by force while it stops": func(e *election, old string) {
			e.editPod(old, terminate)
			e.RemovePod(old)
		},
		"its node is out of reach": func(e *election, old string) {
			e.editPod(old, func(pod *corev1.Pod, _ *corev1.ContainerStatus) { pod.Status.Phase = corev1.PodFailed })
		},
		"its container will restart":    func(e *election, old string) { e.editPod(old, crash) },
		"a longer name holds it":        heldBy("0" + process),
		"another kind of name holds it": heldBy("_worker"),
		"another pod has that hostname": beside(func(spec *corev1.PodSpec, old string) { spec.Hostname = old }),
		"a node has that name": beside(func(spec *corev1.PodSpec, old string) {
			spec.HostNetwork, spec.NodeName = true, old
		}),
		"it is renewed after the end": func(e *election, old string) {
			e.hold(old+process, time.Now().Add(time.Minute))
			ends(e, old)
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := startElection(t, 1)
			e.save("two")
			act(e, e.old[0].Name)
			settle()
			if slices.ContainsFunc(e.Writes(), func(write string) bool { return strings.Contains(write, "/leases") }) {
				t.Errorf("got the writes %v", e.Writes())
			}
		})
	}
}

func TestALeaseThatIsTakenJustBeforeItsReleaseStaysTaken(t *testing.T) {
	e := startElection(t, 1)
	e.save("two")
	e.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if isLease(r) && r.Method == http.MethodPatch {
			e.hold("another", time.Now())
		}
		server.ServeHTTP(w, r)
	})
	e.editPod(e.old[0].Name, end)
	eventually(t, "the try", func() bool { return e.holder() != e.old[0].Name+process })
	e.wantHolder("another")
}

func TestAPodThatComesBackUnderItsNameKeepsItsLease(t *testing.T) {
	for name, c := range map[string]struct {
		before, after string
		isFreed       bool
	}{
		"the old process holds it": {process, process, true},
		"the new process holds it": {process, otherProcess, false},
		"the name alone holds it":  {"", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			e := startElection(t, 1)
			old := e.old[0]
			e.hold(old.Name+c.before, time.Now())
			e.save("two")
			settle()
			// The namesake is there before devload can act on the end.
			isThere := make(chan struct{})
			e.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				if isLease(r) {
					<-isThere
				}
				server.ServeHTTP(w, r)
			})
			e.editPod(old.Name, end)
			e.RemovePod(old.Name)
			e.AddPod(corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: old.Name}})
			e.hold(old.Name+c.after, time.Now())
			close(isThere)
			if c.isFreed {
				e.awaitFreeLease()
			} else {
				e.wantHolder(old.Name + c.after)
			}
		})
	}
}

func TestAnOldReplicaIsStoppedOnlyWhileItHoldsTheLease(t *testing.T) {
	e := startElection(t, 3)
	e.save("two")()
	e.awaitOldReplicas(2)
	e.wantOldReplicas(2)
	for _, pod := range e.Pods() {
		if isMarked := pod.Annotations[corev1.PodDeletionCost] != ""; isMarked != (pod.UID == e.old[0].UID) {
			t.Errorf("pod %s has the annotations %v", pod.Name, pod.Annotations)
		}
	}
	e.editPod(e.old[0].Name, end)
	e.awaitFreeLease()
	e.wantOldReplicas(2)
	e.hold(e.old[2].Name+process, time.Now())
	e.awaitOldReplicas(1)
}

func TestTheHolderGoesOnRunning(t *testing.T) {
	for name, act := range map[string]func(*election){
		"if its successor has crashed": func(e *election) { e.save("two")(crash) },
		"if its successor has restarted": func(e *election) {
			e.save("two")(func(_ *corev1.Pod, status *corev1.ContainerStatus) { status.RestartCount++ })
		},
		"if its Lease has long expired": func(e *election) {
			e.hold(e.old[0].Name+process, time.Now().Add(-time.Hour))
			e.save("two")()
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := startElection(t, 1)
			act(e)
			e.wantOldReplicas(1)
			e.wantNotes(0)
		})
	}
}

func TestNoHolderIsStoppedForABuildThatIsNoLongerFollowed(t *testing.T) {
	for name, act := range map[string]func(*dev){
		"a sync has begun":     func(d *dev) { d.BeginSync(web) },
		"the image is dropped": func(d *dev) { d.Drop(web) },
	} {
		t.Run(name, func(t *testing.T) {
			e := startElection(t, 2)
			e.save("two")()
			e.awaitOldReplicas(1)
			e.editPod(e.old[0].Name, end)
			e.awaitFreeLease()
			act(e.dev)
			settle()
			e.hold(e.old[1].Name+process, time.Now())
			e.wantOldReplicas(1)
		})
	}
}

func TestTheOldPodComesBackIfItsSuccessorCrashes(t *testing.T) {
	e := startElection(t, 1)
	successor := e.save("two")()
	e.awaitOldReplicas(0)
	e.editPod(successor, crash)
	e.awaitOldReplicas(1)
	e.dev.awaitSaying("back up")
	e.wantOldReplicas(1)
}

func TestAMissingRightLeavesTheRolloutAsItWas(t *testing.T) {
	for request, notes := range map[string]int{"GET /leases": 0, "PATCH /leases": 1, "PATCH /replicasets": 1} {
		t.Run(request, func(t *testing.T) {
			e := startElection(t, 1)
			method, resource, _ := strings.Cut(request, " ")
			e.refuse(http.StatusForbidden, func(r *http.Request) bool {
				return r.Method == method && strings.Contains(r.URL.Path, resource)
			})
			successor := e.save("two")()
			e.wantOldReplicas(1)
			e.editPod(successor, restart)
			e.reported.await(event.StateReady)
			e.wantNotes(notes)
		})
	}
}

func TestLeasesAreNotPolled(t *testing.T) {
	wantRest := func(e *election) {
		e.t.Helper()
		settle()
		before := e.reads.Load()
		if settle(); e.reads.Load() != before {
			e.t.Errorf("the requests for Leases have gone from %d to %d", before, e.reads.Load())
		}
	}
	t.Run("for a workload that holds none", func(t *testing.T) {
		e := startElection(t, 1)
		e.hold("another", time.Now())
		e.save("two")()
		wantRest(e)
		e.wantOldReplicas(1)
	})
	t.Run("once the rollout has failed", func(t *testing.T) {
		e := startElection(t, 2)
		successor := e.save("two")()
		e.awaitOldReplicas(1)
		e.editPod(successor, crash)
		wantRest(e)
	})
}
