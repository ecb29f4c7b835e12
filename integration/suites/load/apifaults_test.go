//go:build integration

package load

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/internal/driver/kube"
)

// flakyAPI loses the first answer to each different request, and can cut the streams that are open.
// A write reaches the server before its answer is lost.
type flakyAPI struct {
	mu      sync.Mutex
	seen    map[string]bool
	streams []*http.Request
}

func (f *flakyAPI) serve(w http.ResponseWriter, request *http.Request, server http.Handler) {
	isStream := request.Header.Get("Upgrade") != "" ||
		request.URL.Query().Has("watch") ||
		path.Base(request.URL.Path) == "log"
	if f.admit(request, isStream) {
		server.ServeHTTP(w, request)
		return
	}
	if request.Method != http.MethodGet && !isStream {
		server.ServeHTTP(httptest.NewRecorder(), request)
	}
	panic(http.ErrAbortHandler)
}

func (f *flakyAPI) admit(request *http.Request, isStream bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	key := fmt.Sprint(request.Method, request.URL.Path, isStream)
	seen := f.seen[key]
	f.seen[key] = true
	if seen && isStream {
		f.streams = append(f.streams, request)
	}
	return seen
}

func (f *flakyAPI) cutStreams() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, request := range f.streams {
		harness.ResetConnection(nil, request)
	}
	f.streams = nil
}

func startFlakyAPI(t *testing.T) (api *flakyAPI, kubeconfig string) {
	t.Helper()
	api = &flakyAPI{seen: map[string]bool{}}
	return api, harness.KubeconfigThrough(t, api.serve)
}

func TestFlakyAPIServerDuringALoadByPod(t *testing.T) {
	harness.Parallel(t)
	_, kubeconfig := startFlakyAPI(t)
	p := harness.NewProject(t, "one").With("KUBECONFIG=" + kubeconfig)
	namespace := harness.NewNamespace(t, "")
	loaded := p.Load("build", "--load", "--via=pod", "--nodes", harness.Worker(), "-n", namespace,
		"--allow-context=fake")
	loaded.Want(t, "loaded", harness.AnyLayers)
	harness.WantEqual(t, "the pods that are left", len(harness.LivePods(t, harness.Lab.Cluster, namespace)), 0)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "one", harness.Worker())
}

func TestFlakyAPIServerDuringDev(t *testing.T) {
	harness.Parallel(t)
	api, kubeconfig := startFlakyAPI(t)
	p := harness.NewService(t).With("KUBECONFIG=" + kubeconfig)
	namespace := harness.NewNamespace(t, "")
	p.Say("first")
	p.Deploy(namespace, "Deployment", "Never")
	loop := p.Dev("--nodes", harness.Worker(), "-n", namespace)
	loop.Await(`load \S+ ?\S*  ready`)
	// The pod that was waiting for the image may have started too, and is on its way out.
	name := harness.LivePods(t, harness.Lab.Cluster, namespace)[0]
	first := name + " | first"
	harness.Eventually(t, func() error {
		if !strings.Contains(harness.ReadFile(t, loop.Log), first) {
			return errors.New("the first line is not shown")
		}
		return nil
	})

	api.cutStreams()
	harness.Kubectl(t, harness.Lab.Cluster, "-n", namespace, "exec", name, "--", "sh", "-c",
		"echo second >/proc/1/fd/1")
	loop.Await(`\| second$`)
	loop.Interrupt()
	harness.WantEqual(t, "how often the first line was shown", strings.Count(harness.ReadFile(t, loop.Log), first), 1)
}

// A watch whose events cannot be decoded would go unnoticed elsewhere, since the wait then opens one after another.
func TestOneWatchServesAWholeWait(t *testing.T) {
	harness.Parallel(t)
	var watches atomic.Int32
	kubeconfig := harness.KubeconfigThrough(t, func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		if request.URL.Query().Has("watch") {
			watches.Add(1)
		}
		server.ServeHTTP(w, request)
	})
	client, err := kube.Open(kubeconfig, "")
	harness.Check(t, err)
	namespace := harness.NewNamespace(t, "")
	changes := 0
	wait := kube.Wait{On: []kube.Subject{kube.Namespaces.Named("", namespace)}}
	harness.Check(t, client.Until(t.Context(), wait, func() (bool, error) {
		changes++
		harness.Kubectl(t, harness.Lab.Cluster, "label", "--overwrite", "namespace", namespace,
			fmt.Sprint("change=", changes))
		return changes == 5, nil
	}))
	harness.WantEqual(t, "the number of watches", watches.Load(), 1)
}

func TestSilentAPIServerGetsANote(t *testing.T) {
	harness.Parallel(t)
	p := harness.EmptyProject(t).With("KUBECONFIG=kubeconfig")
	silent := func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() }
	p.Write("kubeconfig", harness.FakeAPI(t, http.HandlerFunc(silent)))
	result := p.Try("detect", "--timeout=10s", "-o", "json").
		WantStatus(1, "has not answered yet", "not done within 10s")
	harness.WantEqual(t, "the error's code", result.Report().ErrorCode, "timeout")
}
