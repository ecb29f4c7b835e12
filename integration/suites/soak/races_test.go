//go:build integration

package soak

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab/process"
)

// The faults of this file are other work that goes on beside a load. None may fail it.

// pruneMoment is when a paused prune resumes. It has listed the node's images before the load began.
type pruneMoment int

const (
	withinAStep pruneMoment = iota // While the load stands still.
	besideTheLoad
	afterTheLoad
)

// pruneOfTheWantedBuild makes the round's build a superseded one, which the load then makes current again.
func pruneOfTheWantedBuild(moment pruneMoment) func(*soak, *exec.Cmd) (strike, mend func()) {
	return func(s *soak, _ *exec.Cmd) (strike, mend func()) {
		ref := s.Load(append([]string{"load"}, s.flags...)...).Images[0].Ref
		// `load --keep` prunes as `dev` does, after it has moved the tag to another image.
		resume, wait := s.startHeldPrune("load", s.FreshArchive(), "--keep", "0")
		strike = map[pruneMoment]func(){withinAStep: wait, besideTheLoad: resume, afterTheLoad: nothing}[moment]
		return strike, func() {
			wait()
			s.wantReferenceToRun(ref)
		}
	}
}

// pruneOfTheNewBuild may find the round's build on the node before it has a tag.
func pruneOfTheNewBuild(s *soak, _ *exec.Cmd) (strike, mend func()) {
	ref := s.Load("build").Images[0].Ref
	return func() { s.Run(append([]string{"prune"}, s.flags...)...) }, func() { s.wantReferenceToRun(ref) }
}

func (s *soak) wantReferenceToRun(ref string) {
	printed, err := s.prints(ref)
	if err != nil || printed != s.messages[len(s.messages)-1] {
		s.T.Errorf("a false success: the content reference prints %q, %v", printed, err)
	}
}

// startHeldPrune returns when the prune has listed the node, and is asking the API server what is in use.
func (s *soak) startHeldPrune(args ...string) (resume, wait func()) {
	listed, resumed := make(chan struct{}), make(chan struct{})
	tellListed := sync.OnceFunc(func() { close(listed) })
	resume = sync.OnceFunc(func() { close(resumed) })
	proxy := harness.APIProxy(s.T, harness.Lab.Cluster.Kubeconfig)
	held := s.Behind(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/apis/batch/v1/cronjobs" { // Only a prune asks for all namespaces.
			tellListed()
			<-resumed
		}
		proxy.ServeHTTP(w, request)
	}))
	s.T.Cleanup(resume)
	ended := held.Start(held.Command(append(args, s.flags...)...))
	select {
	case <-listed:
	case <-time.After(time.Minute):
		resume()
		s.T.Fatalf("the prune never asked what is in use:\n%s", ended().Stderr)
	}
	return resume, sync.OnceFunc(func() {
		resume()
		harness.WantEqual(s.T, "the prune's warnings", ended().WantStatus(0).Stderr, "")
	})
}

// slowBase adds a node that lacks the base, and a registry that gives the base
// a few bytes at a time until the soak's own node has the image.
func slowBase(s *soak, load *exec.Cmd) (strike, mend func()) {
	var warmNodeWaited, baseWasRead atomic.Bool
	id := s.Load("build").Images[0].ID
	warmNodeHasIt := func() bool {
		has, _ := process.Output(harness.Lab.Cluster.OnNode(s.T.Context(), s.container, "crictl", "inspecti",
			s.FullName()))
		return strings.Contains(has, id)
	}
	// An earlier round has left the base in the cache, from where it would come at once.
	harness.Output(s.T, s.Program("sh", "-ec", `rm -rf "$XDG_CACHE_HOME"/devload/pulled-*`))
	var base string
	front := func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if request.Method == http.MethodGet && strings.HasSuffix(request.URL.Path, "/blobs/"+base) {
			baseWasRead.Store(true)
			w = &trickle{ResponseWriter: w, until: warmNodeHasIt, gaveUp: &warmNodeWaited}
		}
		next.ServeHTTP(w, request)
	}
	server := harness.StartRegistry(s.T, harness.RegistryOptions{Front: front})
	source := server.Host + "/" + s.Image()
	harness.Output(s.T, s.Program("sh", "-ec",
		`docker save "$0" >../image.tar; skopeo copy --dest-tls-verify=false docker-archive:../image.tar "docker://$1"`,
		s.Image(), source))
	base = harness.Output(s.T, s.Program("skopeo", "inspect", "--tls-verify=false",
		"--format={{index .Layers 1}}", "docker://"+source))

	load.Args = append(load.Args, "registry://"+source, "--registry-plain-http",
		"--as", s.Image(), "--nodes", harness.Worker(), "--stall-timeout=10s")
	return nothing, func() {
		if !baseWasRead.Load() || warmNodeWaited.Load() {
			s.T.Errorf("the base was read: %t; the node that has it waited for it: %t",
				baseWasRead.Load(), warmNodeWaited.Load())
		}
		harness.OnNode(s.T, harness.Worker(),
			fmt.Sprintf("ctr -n k8s.io images rm --sync %s $(ctr -n k8s.io images ls --quiet | grep %s)", id, s.Name))
	}
}

// trickle writes a few bytes at a time until a condition holds, or for half a minute.
type trickle struct {
	http.ResponseWriter
	until  func() bool
	gaveUp *atomic.Bool
	done   bool
}

func (t *trickle) Write(p []byte) (written int, _ error) {
	const piece = 10
	for deadline := time.Now().Add(30 * time.Second); !t.done && len(p)-written > piece; {
		n, err := t.ResponseWriter.Write(p[written : written+piece])
		written += n
		if err == nil {
			err = http.NewResponseController(t.ResponseWriter).Flush()
		}
		if err != nil {
			return written, err
		}
		time.Sleep(200 * time.Millisecond)
		t.gaveUp.Store(time.Now().After(deadline))
		t.done = t.gaveUp.Load() || t.until()
	}
	n, err := t.ResponseWriter.Write(p[written:])
	return written + n, err
}
