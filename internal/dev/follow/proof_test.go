package follow

import (
	"archive/tar"
	"bufio"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/devload/devload/internal/workload/livesync"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

func unprobed(d *appsv1.Deployment) { mainOf(d).ReadinessProbe = nil }

func withPort(d *appsv1.Deployment) { mainOf(d).Ports = []corev1.ContainerPort{{ContainerPort: 80}} }

func withHTTPProbe(d *appsv1.Deployment) {
	mainOf(d).ReadinessProbe.HTTPGet = &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt32(80)}
}

func hangUp(io.ReadWriter) {}

func TestAContainerWithoutAProbeMustStayUp(t *testing.T) {
	c, d, _ := readyDev(t, unprobed)
	reported := d.deliver(c.load(web, "two"))
	pod := reported.await(event.StateStarting, "stays up").Pods[0].Name
	c.editPod(pod, crash)
	reported.await(event.StateFailed, "exited with status 3")

	t.Log("A crash loop is one failure.")
	c.editPod(pod, restart)
	reported.wantNone()
	c.editPod(pod, crash)
	reported.wantNone()
	c.editPod(pod, restart)
	reported.await(event.StateReady)
}

func TestAnOpenPortSparesTheWaitForACrash(t *testing.T) {
	c, d, _ := readyDev(t, unprobed, withPort)
	c.PauseKubelets(true)
	reported := d.deliver(c.load(web, "two"))
	eventually(t, "the new pod", func() bool { return len(c.Pods()) == 2 })
	for _, pod := range c.Pods() {
		c.Listen(pod.Name, 80, func(io.ReadWriter) { <-t.Context().Done() }) // It waits for a request.
	}
	began := time.Now()
	c.PauseKubelets(false)
	reported.await(event.StateReady)
	if took := time.Since(began); took >= timeToCrash {
		t.Errorf("it took %s", took)
	}
}

// synced is a dev that syncs the image web, whose pod has started from the build "one".
type synced struct {
	cluster
	dev    *dev
	ledger *livesync.Ledger
	pod    string
	base   loaders.ImageReport
}

func startSynced(t *testing.T, program func(io.ReadWriter), edits ...func(*appsv1.Deployment)) (synced, outcomes) {
	t.Helper()
	s := synced{cluster: newCluster(t), ledger: &livesync.Ledger{}}
	s.ledger.SetRules(map[image.Name]*livesync.Rules{web: {}})
	s.base = s.load(web, "one")
	s.AddDeployment("web", web, append([]func(*appsv1.Deployment){probed}, edits...)...)
	s.pod = s.awaitOutput("web", "one").Name
	s.Listen(s.pod, 80, program)
	s.dev = s.startDev("ann")
	s.dev.options.Synced = s.ledger
	reported := s.deliver(s.base)
	reported.await(event.StateReady)
	return s, reported
}

func (s synced) deliver(build loaders.ImageReport) outcomes {
	s.ledger.Learn(build)
	return s.dev.deliver(build)
}

// sync writes a build into the pod. This cluster has no way in, so a sync that has entries fails.
func (s synced) sync(build loaders.ImageReport, entries ...patchbuild.Entry) (end func()) {
	pods, end := s.dev.BeginSync(web)
	patch := &patchbuild.Patch{Name: web, ID: build.ID, BaseID: s.base.ID, Entries: entries}
	livesync.Sync(s.t.Context(), s.ledger, livesync.Request{Patch: patch, Pods: pods, API: s.dev.API()})
	return end
}

func (s synced) save(output string) outcomes {
	build := s.load(web, output)
	defer s.sync(build)()
	return s.deliver(build)
}

func TestASyncIsReadyOnlyOnceTheProbeAnswersAgain(t *testing.T) {
	var status atomic.Int32
	s, _ := startSynced(t, func(connection io.ReadWriter) {
		if request, err := http.ReadRequest(bufio.NewReader(connection)); err == nil && request.URL.Path == "/healthz" {
			fmt.Fprintf(connection, "HTTP/1.1 %d Any\r\n\r\n", status.Load())
		}
	}, withHTTPProbe)
	status.Store(http.StatusOK)
	reported := s.save("broken")
	reported.await(event.StateStarting, "after the sync")
	status.Store(http.StatusInternalServerError) // The old program has still answered for a moment.
	reported.await(event.StateStarting, "waits for port 80 to answer")
	reported.wantNone()

	status.Store(http.StatusOK)
	if ready := s.save("mended").await(event.StateReady); ready.Pods[0].Name != s.pod {
		t.Errorf("the pod was replaced by %s", ready.Pods[0].Name)
	}
}

func TestADeclaredPortCountsOnlyIfItAnsweredBeforeTheSync(t *testing.T) {
	t.Run("it did", func(t *testing.T) {
		s, _ := startSynced(t, hangUp, withPort)
		eventually(t, "the first try of the port", s.dev.knowsADoor)
		s.Listen(s.pod, 80, nil)
		reported := s.save("broken")
		reported.await(event.StateStarting, "waits for port 80 to answer")
		s.dev.ageTrials(longestReload)
		reported.await(event.StateFailed, "port 80 of pod "+s.pod, "nothing listens there")
		s.Listen(s.pod, 80, hangUp)
		reported.await(event.StateReady)
	})
	t.Run("it did not", func(t *testing.T) {
		s, _ := startSynced(t, nil, withPort)
		s.save("two").await(event.StateReady)
	})
}

func TestASyncFailsAlsoOnceTheKubeletHasNoticed(t *testing.T) {
	s, _ := startSynced(t, nil, withHTTPProbe)
	reported := s.save("broken")
	reported.await(event.StateStarting, "waits for port 80 to answer")
	s.dev.ageTrials(longestReload - time.Second)
	s.editPod(s.pod, func(pod *corev1.Pod, status *corev1.ContainerStatus) {
		pod.Status.Conditions, status.Ready = nil, false
	})
	reported.await(event.StateFailed, "has not answered")
}

func (d *dev) eachTrial(visit func(*trial)) {
	d.Follower.mu.Lock()
	defer d.Follower.mu.Unlock()
	p := d.images[web].proof
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, each := range p.containers {
		visit(each)
	}
}

func (d *dev) knowsADoor() (knows bool) {
	d.eachTrial(func(each *trial) { knows = each.hasAnswered })
	return knows
}

func (d *dev) ageTrials(by time.Duration) {
	d.eachTrial(func(each *trial) { each.since = each.since.Add(-by) })
}

func TestASyncThatEndsTheContainerFails(t *testing.T) {
	s, _ := startSynced(t, nil)
	reported := s.save("broken")
	reported.await(event.StateStarting, "stays up")
	s.editPod(s.pod, crash)
	reported.await(event.StateFailed, "exited with status 3")
}

func TestAFailedSyncReplacesThePodOnlyWithTheNewBuild(t *testing.T) {
	s, reported := startSynced(t, nil)
	unloaded := s.base
	unloaded.ID = "sha256:unloaded"
	end := s.sync(unloaded, patchbuild.Entry{Path: "app/page", Header: tar.Header{Typeflag: tar.TypeReg}})
	reported.wantNone()
	end()
	reported.await(event.StateFailed, "has only some of the saved files")
	if generation := s.Deployment("web").Generation; generation != 1 {
		t.Fatalf("the generation is %d, though nothing new was loaded", generation)
	}
	s.deliver(s.load(web, "two")).await(event.StateReady)
	s.awaitOutput("web", "two")
}

func TestNoDoorIsADebuggersPort(t *testing.T) {
	var pod corev1.Pod
	pod.Spec.Containers = []corev1.Container{{Name: "main", Ports: []corev1.ContainerPort{
		{ContainerPort: 5005},
		{Name: "debug", ContainerPort: 1234},
		{ContainerPort: 53, Protocol: corev1.ProtocolUDP},
		{Name: "http", ContainerPort: 8080},
	}}}
	if found := doorOf(rollout.Container{Pod: pod, Name: "main"}); found.port != 8080 || found.get == nil {
		t.Errorf("got %+v", *found)
	}
}
