//go:build integration

package dev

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

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

// newWebProject serves the folder www on port 8000. It prints its page, and listens only a moment later.
func newWebProject(t *testing.T) *harness.Project {
	t.Helper()
	p := harness.EmptyProject(t).InNamespace(harness.NewNamespace(t, ""))
	p.Write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY www /www\n"+
		`CMD ["sh", "-c", "cat /www/index.html; sleep ${DELAY:-0}; exec httpd -f -p 8000 -h /www"]`+"\n")
	p.Write("www/index.html", "first\n")
	return p
}

// applyWeb makes a Deployment with no readiness probe, and a Service, both called web.
func applyWeb(p *harness.Project, env ...string) {
	p.T.Helper()
	writeWeb(p, "../web.yaml", "Always", env...)
	p.Shell("kubectl apply -f ../web.yaml").WantStatus(0)
}

func writeWeb(p *harness.Project, file, pullPolicy string, env ...string) {
	p.T.Helper()
	p.Write(file, fmt.Sprintf(`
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
        - {name: main, image: %q, imagePullPolicy: %s, ports: [{name: http, containerPort: 8000}], env: [%s]}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: http}]}
`, harness.Worker(), p.Image(), pullPolicy, strings.Join(env, ", ")))
}

func listenOnLoopback(t *testing.T) (listener net.Listener, port string) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	harness.Check(t, err)
	_, port, err = net.SplitHostPort(listener.Addr().String())
	harness.Check(t, err)
	return listener, port
}

func freePort(t *testing.T) string {
	t.Helper()
	listener, port := listenOnLoopback(t)
	harness.Check(t, listener.Close())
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
	harness.Check(t, err)
	return page
}

// poller asks for the page every 50 ms, and fails the test on any error.
type poller struct {
	t     *testing.T
	stop  func()
	mu    sync.Mutex
	pages []string // The answers, without immediate repeats.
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
	harness.Eventually(p.t, func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if !slices.Equal(p.pages, pages) {
			return fmt.Errorf("the client has seen %q, want %q", p.pages, pages)
		}
		return nil
	})
}

func TestDevFromAnEmptyNamespace(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	p := newWebProject(t)
	taken, port := listenOnLoopback(t)
	flags := []string{"--nodes", harness.Worker(), "--forward", port + ":service/web:80"}
	p.Try(append([]string{"dev"}, flags...)...).WantStatus(1, "port "+port+" of this machine is in use")
	harness.Check(t, taken.Close())

	d := p.Dev(flags...)
	d.Await(`^Forwarding 127.0.0.1:` + port + ` to service/web:80$`)
	client := poll(t, port)
	d.Await(`  no workload  total `)
	applyWeb(p, "{name: DELAY, value: '1.5'}")
	d.AwaitAll(`^deployment/\S+/web is ready after`, `^web-\S+ \| first$`)
	pages := []string{"first"}
	client.await(pages...)
	for save := 1; save <= 10; save++ {
		pages = append(pages, fmt.Sprint("save ", save))
		p.SaveByRename("www/index.html", pages[save]+"\n")
		client.await(pages...)
	}

	t.Log("The manifest brings back a pull policy that cannot work.")
	applyWeb(p)
	d.Await(`^deployment/\S+/web is ready after`)
	client.await(pages...)
	client.stop()
	d.Interrupt()

	t.Log("A second run changes nothing, and shows the pod that runs.")
	d = p.Dev(flags...)
	d.AwaitAll(`  ready `, `^web-\S+ \| save 10$`)
	d.Interrupt()
}

func TestDevShowsAPodThatIsNotReady(t *testing.T) {
	harness.Parallel(t)
	p := newWebProject(t)
	p.Write(
		"devload.yaml",
		fmt.Sprintf("images: [{name: %s}, {name: %[1]s-other, dockerfile: {context: ../other}}]", p.Name),
	)
	p.Write("../other/Dockerfile", "FROM scratch\nCOPY Dockerfile /first\n")
	p.Write("Dockerfile", "FROM "+lab.BaseImage+"\n"+`CMD ["sh", "-c", "seq 300; echo syntax error; exit 2"]`+"\n")
	applyWeb(p)
	d := p.Dev("--nodes", harness.Worker())
	for range 2 {
		d.Await(`^web-\S+ \| 1$`)
		d.Await(`^web-\S+ \| syntax error$`)
	}
	d.Seen = 0
	d.AwaitAll(`^pod web-\S+: container main exited with status 2$`, `^devload: .* has crashed`,
		`^Watching for changes`)

	t.Log("The wait for that pod holds up no other image.")
	p.SaveByRename("../other/Dockerfile", "FROM scratch\nCOPY Dockerfile /second\n")
	d.Await(`^` + p.Name + `-other:dev  build `)
	d.Interrupt()
	said := harness.ReadFile(t, d.Log)
	runs := strings.Count(said, " | syntax error\n")
	for _, line := range []string{" | 1\n", " | 150\n"} {
		if count := strings.Count(said, line); count != runs && count != runs+1 { // Ctrl-C may have cut one run short.
			t.Errorf("%q is shown %d times in %d runs", line, count, runs)
		}
	}
}

func TestDevOutlastsItsFolder(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	p := newWebProject(t)
	applyWeb(p)
	d := p.Dev("--nodes", harness.Worker())
	d.AwaitAll(`  ready `, `\| first$`)
	dockerfile := harness.ReadFile(t, p.Path("Dockerfile"))
	harness.Check(t, os.RemoveAll(p.Dir))
	d.Await(`^Watching for changes`)
	p.Write("www/index.html", "anew\n")
	p.Write("Dockerfile", strings.Replace(dockerfile, "cat /www/index.html;", "cat /www/*; stat -c %a /www/*;", 1))
	d.AwaitAll(`\| anew$`, `\| 644$`)
	harness.Check(t, os.Chmod(p.Path("www/index.html"), 0o755))
	d.Await(`\| 755$`)
	d.Interrupt()
}
