//go:build integration

package integration

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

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
		resetConnection(nil, request)
	}
	f.streams = nil
}

func startFlakyAPI(t *testing.T) (api *flakyAPI, kubeconfig string) {
	t.Helper()
	api = &flakyAPI{seen: map[string]bool{}}
	return api, kubeconfigThrough(t, api.serve)
}

func TestFlakyAPIServerDuringALoadByPod(t *testing.T) {
	t.Parallel()
	_, kubeconfig := startFlakyAPI(t)
	p := newProject(t, "one").with("KUBECONFIG=" + kubeconfig)
	namespace := newNamespace(t, "")
	loaded := p.load("build", "--load", "--via=pod", "--nodes", worker(), "-n", namespace, "--allow-context=stand-in")
	loaded.want(t, "loaded", anyLayers)
	wantEqual(t, "the pods that are left", len(livePods(t, theLab.Cluster, namespace)), 0)
	wantPodsToPrint(t, theLab.Cluster, p.image(), "one", worker())
}

func TestFlakyAPIServerDuringDev(t *testing.T) {
	t.Parallel()
	api, kubeconfig := startFlakyAPI(t)
	p := newService(t).with("KUBECONFIG=" + kubeconfig)
	namespace := newNamespace(t, "")
	p.say("first")
	p.deploy(namespace, "Deployment", "Never")
	loop := p.dev("--nodes", worker(), "-n", namespace)
	loop.await(`load \S+ ?\S*  ready`)
	// The pod that was waiting for the image may have started too, and is on its way out.
	name := livePods(t, theLab.Cluster, namespace)[0]
	first := name + " | first"
	eventually(t, func() error {
		if !strings.Contains(readFile(t, loop.log), first) {
			return errors.New("the first line is not shown")
		}
		return nil
	})

	api.cutStreams()
	kubectl(t, theLab.Cluster, "-n", namespace, "exec", name, "--", "sh", "-c", "echo second >/proc/1/fd/1")
	loop.await(`\| second$`)
	loop.interrupt()
	wantEqual(t, "how often the first line was shown", strings.Count(readFile(t, loop.log), first), 1)
}

func TestFlakyAPIServerDuringAPortForward(t *testing.T) {
	t.Parallel()
	api, kubeconfig := startFlakyAPI(t)
	p := newProject(t, "served")
	p.load("build", "--load", "--nodes", worker())
	name := pod{node: worker(), image: p.image(), command: []string{"httpd", "-f", "-h", "/"}}.start(t, theLab.Cluster)
	kubectl(t, theLab.Cluster, "label", "pod", name, "app="+name)
	apply(t, theLab.Cluster, fmt.Sprintf(
		"{apiVersion: v1, kind: Service, metadata: {name: %s}, "+
			"spec: {selector: {app: %[1]s}, ports: [{port: 80}]}}", name))
	kubectl(t, theLab.Cluster, "wait", "--for=condition=Ready", "--timeout=90s", "pod/"+name)

	client, err := kube.Open(kubeconfig, "")
	check(t, err)
	address, stop, err := client.Forward(t.Context(), "default", name)
	check(t, err)
	defer stop()
	fetch := func() error {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+"/message.txt", nil)
		check(t, err)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err == nil {
			wantEqual(t, "the answer", string(body), "served\n")
		}
		return err
	}
	eventually(t, fetch)
	api.cutStreams()
	eventually(t, fetch)
}

// A watch whose events cannot be decoded would go unnoticed elsewhere, since the wait then opens one after another.
func TestOneWatchServesAWholeWait(t *testing.T) {
	t.Parallel()
	var watches atomic.Int32
	kubeconfig := kubeconfigThrough(t, func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		if request.URL.Query().Has("watch") {
			watches.Add(1)
		}
		server.ServeHTTP(w, request)
	})
	client, err := kube.Open(kubeconfig, "")
	check(t, err)
	namespace := newNamespace(t, "")
	changes := 0
	wait := kube.Wait{On: []kube.Subject{kube.Namespaces.Named("", namespace)}}
	check(t, client.Until(t.Context(), wait, func() (bool, error) {
		changes++
		kubectl(t, theLab.Cluster, "label", "--overwrite", "namespace", namespace, fmt.Sprint("change=", changes))
		return changes == 5, nil
	}))
	wantEqual(t, "the number of watches", watches.Load(), 1)
}
