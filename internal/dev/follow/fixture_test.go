package follow

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/testkit/kubetest"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

const (
	web      = "r.io/web:dev"
	api      = "r.io/api:dev"
	patience = 20 * time.Second
)

func receive[Value any](t *testing.T, from <-chan Value) Value {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

func eventually(t *testing.T, what string, isTrue func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !isTrue(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

// cluster has one node, on which a test puts builds without a load.
type cluster struct {
	*kubetest.Cluster
	t *testing.T
}

func newCluster(t *testing.T) cluster {
	t.Helper()
	t.Parallel()
	return startCluster(t)
}

func startCluster(t *testing.T) cluster {
	t.Helper()
	c := cluster{kubetest.Start(t), t}
	c.AddBareNode("node")
	return c
}

// load puts a build on the node. Its containers crash if the output begins with "crash".
func (c cluster) load(name image.Name, output string) loaders.ImageReport {
	id := digest.FromString(string(name) + output)
	ref := image.Name(name.Repository() + ":devload-" + id.Encoded()[:12])
	c.PutImage(id.String(), output, string(name), string(ref))
	return loaders.ImageReport{
		Name: name, ID: id, Ref: ref, Digests: []digest.Digest{id},
		Nodes: []loaders.NodeReport{{Name: "node", Status: loaders.Loaded, RefUsable: true}},
	}
}

func mainOf(d *appsv1.Deployment) *corev1.Container { return &d.Spec.Template.Spec.Containers[0] }

// probed spares a Deployment's pods the proof that they stay up.
func probed(d *appsv1.Deployment) {
	for i := range d.Spec.Template.Spec.Containers {
		d.Spec.Template.Spec.Containers[i].ReadinessProbe = &corev1.Probe{}
	}
}

func pullsAlways(d *appsv1.Deployment) { mainOf(d).ImagePullPolicy = corev1.PullAlways }

// awaitOutput returns the Deployment's pod once it is the only one, and has this output.
func (c cluster) awaitOutput(name, output string) (pod *corev1.Pod) {
	c.t.Helper()
	eventually(c.t, "a pod that prints "+output, func() bool {
		pods := slices.DeleteFunc(c.Pods(), func(pod *corev1.Pod) bool { return pod.Labels["app"] != name })
		if len(pods) != 1 {
			return false
		}
		pod = pods[0]
		return c.Log(pod) == output
	})
	return pod
}

// editPod changes a pod as its kubelet would.
func (c cluster) editPod(name string, edit func(*corev1.Pod, *corev1.ContainerStatus)) {
	pods := c.Pods()
	pod := pods[slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Name == name })].DeepCopy()
	edit(pod, &pod.Status.ContainerStatuses[0])
	c.PutPod(*pod, c.Log(pod))
}

func crash(pod *corev1.Pod, status *corev1.ContainerStatus) {
	exit := &corev1.ContainerStateTerminated{ExitCode: 3, ContainerID: status.ContainerID}
	status.State, status.Ready, pod.Status.Conditions = corev1.ContainerState{Terminated: exit}, false, nil
}

func restart(pod *corev1.Pod, status *corev1.ContainerStatus) {
	status.RestartCount++
	status.ContainerID += "+"
	status.LastTerminationState = status.State
	status.State, status.Ready = corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}, true
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
}

// refuse answers the requests that match with this status.
func (c cluster) refuse(status int, matches func(*http.Request) bool) {
	c.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if matches(r) {
			w.WriteHeader(status)
		} else {
			server.ServeHTTP(w, r)
		}
	})
}

func isWatch(r *http.Request) bool { return r.URL.Query().Has("watch") }

// dev is a Follower, and what it has said.
type dev struct {
	*Follower
	t       *testing.T
	options rollout.Options
	outages chan struct{}

	mu   sync.Mutex
	said []event.Event
}

func (c cluster) startDev(author string) *dev {
	d := &dev{t: c.t, outages: make(chan struct{}, 1)}
	d.options = rollout.Options{Mode: rollout.SetImage, Namespace: kubetest.Namespace, Author: author}
	ctx := event.Listen(c.t.Context(), func(e event.Event) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.said = append(d.said, e)
	})
	d.Follower = Start(ctx, c.Client(c.t), Options{Namespace: kubetest.Namespace, OnOutage: func() {
		select {
		case d.outages <- struct{}{}:
		default:
		}
	}})
	c.t.Cleanup(d.Close)
	return d
}

// saying returns the events whose text has this part.
func (d *dev) saying(part string) []event.Event {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(d.said), func(e event.Event) bool { return !strings.Contains(e.Text, part) })
}

func (d *dev) awaitSaying(part string) event.Event {
	d.t.Helper()
	eventually(d.t, "the words "+part, func() bool { return len(d.saying(part)) > 0 })
	return d.saying(part)[0]
}

// outcomes are those of one delivery.
type outcomes struct {
	t    *testing.T
	next chan Outcome
}

func (d *dev) deliver(build loaders.ImageReport) outcomes {
	reported := outcomes{d.t, make(chan Outcome, 1000)}
	d.Deliver(build, d.options, func(outcome Outcome) { reported.next <- outcome })
	return reported
}

// await returns the next outcome in this state whose reason or error has these parts.
// It passes over outcomes that are starting or in that state, and fails on any other.
func (o outcomes) await(state event.State, parts ...string) Outcome {
	o.t.Helper()
	for {
		got := receive(o.t, o.next)
		text := fmt.Sprint(got.Reason, ": ", got.Err)
		lacks := func(part string) bool { return !strings.Contains(text, part) }
		if got.State == state && !slices.ContainsFunc(parts, lacks) {
			return got
		}
		o.t.Logf("passing over %s (%s)", got.State, text)
		if got.State != event.StateStarting && got.State != state {
			o.t.Fatalf("got %s (%s), want %s %q", got.State, text, state, parts)
		}
	}
}

// wantNone gives a wrong report, or a wrong change, the time to come.
func (o outcomes) wantNone() {
	o.t.Helper()
	select {
	case got := <-o.next:
		o.t.Fatalf("got %s (%s: %v), want no report", got.State, got.Reason, got.Err)
	case <-time.After(300 * time.Millisecond):
	}
}

// readyDev has the Deployment web ready on the build "one".
func readyDev(t *testing.T, edits ...func(*appsv1.Deployment)) (cluster, *dev, outcomes) {
	t.Helper()
	c := newCluster(t)
	one := c.load(web, "one")
	c.AddDeployment("web", web, append([]func(*appsv1.Deployment){probed}, edits...)...)
	d := c.startDev("ann")
	reported := d.deliver(one)
	reported.await(event.StateReady)
	return c, d, reported
}
