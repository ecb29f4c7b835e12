//go:build integration

package integration

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/devload/devload/integration/lab"
)

// newWebProject serves the folder www on port 8000. It prints its page, and listens only a moment later.
func newWebProject(t *testing.T) *project {
	t.Helper()
	p := emptyProject(t).inNamespace(newNamespace(t, ""))
	p.write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY www /www\n"+
		`CMD ["sh", "-c", "cat /www/index.html; sleep ${DELAY:-0}; exec httpd -f -p 8000 -h /www"]`+"\n")
	p.write("www/index.html", "first\n")
	return p
}

// applyWeb makes a Deployment with no readiness probe, and a Service, both called web.
func (p *project) applyWeb(env ...string) {
	p.t.Helper()
	p.write("../web.yaml", fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector: {kubernetes.io/hostname: %s}
      terminationGracePeriodSeconds: 1
      automountServiceAccountToken: false
      containers:
        - {name: main, image: %q, imagePullPolicy: Always, ports: [{name: http, containerPort: 8000}], env: [%s]}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: http}]}
`, worker(), p.image(), strings.Join(env, ", ")))
	p.shell("kubectl apply -f ../web.yaml").wantStatus(0)
}

func listenOnLoopback(t *testing.T) (listener net.Listener, port string) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	_, port, err = net.SplitHostPort(listener.Addr().String())
	check(t, err)
	return listener, port
}

func freePort(t *testing.T) string {
	t.Helper()
	listener, port := listenOnLoopback(t)
	check(t, listener.Close())
	return port
}

func fetchPage(ctx context.Context, port string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://127.0.0.1:"+port, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	return strings.TrimSpace(string(page)), err
}

func mustFetch(t *testing.T, port string) string {
	t.Helper()
	page, err := fetchPage(t.Context(), port)
	check(t, err)
	return page
}

// poller asks for the page without a pause to speak of, and fails the test on any error.
type poller struct {
	t     *testing.T
	stop  func()
	mu    sync.Mutex
	pages []string // Each that differs from the one before.
}

func poll(t *testing.T, port string) *poller {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var polling sync.WaitGroup
	p := &poller{t: t, stop: func() {
		cancel()
		polling.Wait()
	}}
	t.Cleanup(p.stop)
	polling.Go(func() {
		for ; ; time.Sleep(50 * time.Millisecond) {
			page, err := fetchPage(ctx, port)
			if ctx.Err() != nil {
				return
			}
			if err != nil {
				t.Errorf("a request failed: %v", err)
			}
			p.mu.Lock()
			p.pages = slices.Compact(append(p.pages, page))
			p.mu.Unlock()
		}
	})
	return p
}

func (p *poller) await(pages ...string) {
	p.t.Helper()
	eventually(p.t, func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if !slices.Equal(p.pages, pages) {
			return fmt.Errorf("the client has seen %q, want %q", p.pages, pages)
		}
		return nil
	})
}

func TestDevFromAnEmptyNamespace(t *testing.T) {
	t.Parallel()
	p := newWebProject(t)
	taken, port := listenOnLoopback(t)
	flags := []string{"--nodes", worker(), "--forward", port + ":service/web:80"}
	p.try(append([]string{"dev"}, flags...)...).wantStatus(1, "port "+port+" of this machine is in use")
	check(t, taken.Close())

	d := p.dev(flags...)
	d.await(`^Forwarding 127.0.0.1:` + port + ` to service/web:80$`)
	client := poll(t, port)
	d.await(`  no workload  total `)
	p.applyWeb("{name: DELAY, value: '1.5'}")
	d.awaitAll(`^deployment/\S+/web is ready after`, `^web-\S+ \| first$`)
	pages := []string{"first"}
	client.await(pages...)
	for save := 1; save <= 10; save++ {
		pages = append(pages, fmt.Sprint("save ", save))
		p.saveByRename("www/index.html", pages[save]+"\n")
		client.await(pages...)
	}

	t.Log("The manifest brings back a pull policy that cannot work.")
	p.applyWeb()
	d.await(`^deployment/\S+/web is ready after`)
	client.await(pages...)
	client.stop()
	d.interrupt()

	t.Log("A second run changes nothing, and shows the pod that runs.")
	d = p.dev(flags...)
	d.awaitAll(`  ready `, `^web-\S+ \| save 10$`)
	d.interrupt()
}

func TestDevShowsAPodThatIsNotReady(t *testing.T) {
	t.Parallel()
	p := newWebProject(t)
	p.write(
		"devload.yaml",
		fmt.Sprintf("images: [{name: %s}, {name: %[1]s-other, dockerfile: {context: ../other}}]", p.name),
	)
	p.write("../other/Dockerfile", "FROM scratch\nCOPY Dockerfile /first\n")
	p.write("Dockerfile", "FROM "+lab.BaseImage+"\n"+`CMD ["sh", "-c", "seq 300; echo syntax error; exit 2"]`+"\n")
	p.applyWeb()
	d := p.dev("--nodes", worker())
	for range 2 {
		d.await(`^web-\S+ \| 1$`)
		d.await(`^web-\S+ \| syntax error$`)
	}
	d.seen = 0
	d.await(`^pod web-\S+: container main exited with status 2$`)
	d.await(`^Watching for changes`)

	t.Log("The wait for that pod holds up no other image.")
	p.saveByRename("../other/Dockerfile", "FROM scratch\nCOPY Dockerfile /second\n")
	d.await(`^` + p.name + `-other:dev  build `)
	d.interrupt()
	said := readFile(t, d.log)
	runs := strings.Count(said, " | syntax error\n")
	for _, line := range []string{" | 1\n", " | 150\n"} {
		if count := strings.Count(said, line); count != runs && count != runs+1 { // Ctrl-C may have cut one run short.
			t.Errorf("%q is shown %d times in %d runs", line, count, runs)
		}
	}
}

func TestDevOutlastsItsFolder(t *testing.T) {
	t.Parallel()
	p := newWebProject(t)
	p.applyWeb()
	d := p.dev("--nodes", worker())
	d.awaitAll(`  ready `, `\| first$`)
	dockerfile := readFile(t, p.path("Dockerfile"))
	check(t, os.RemoveAll(p.dir))
	d.await(`^Watching for changes`)
	p.write("www/index.html", "anew\n")
	p.write("Dockerfile", strings.Replace(dockerfile, "cat /www/index.html;", "cat /www/*; stat -c %a /www/*;", 1))
	d.awaitAll(`\| anew$`, `\| 644$`)
	check(t, os.Chmod(p.path("www/index.html"), 0o755))
	d.await(`\| 755$`)
	d.interrupt()
}

// nodeJoinsDev takes the worker out of the cluster, and lets its kubelet register it again while dev runs.
func (w ward) nodeJoinsDev(t *testing.T) {
	p := w.use(newService(t))
	p.say(p.name)
	kubectl(t, w, "delete", "node", w.node)
	d := p.dev()
	d.await(`  build .*  load `)
	output(t, w.OnNode(t.Context(), w.node, "sh", "-c", "kill $(pidof kubelet)"))
	d.await(`^Node ` + w.node + ` has joined`)
	d.await(`  build .*  load `)
	wantPodsToPrint(t, w, p.image(), p.name, w.node)
	d.interrupt()
}
