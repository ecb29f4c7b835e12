//go:build integration

package dev

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

func TestBuildAndDevGoWhereSkaffoldDeploys(t *testing.T) {
	harness.Parallel(t)
	p := newWebProject(t)
	applyWeb(p)
	namespace := strings.TrimSpace(p.Shell("kubectl config view --minify -o jsonpath={..namespace}").Stdout)
	port := freePort(t)
	p.Write("skaffold.yaml", fmt.Sprintf(`apiVersion: skaffold/v4beta9
build: {artifacts: [{image: %s}]}
deploy: {kubeContext: %s, kubectl: {defaultNamespace: %s}}
profiles:
  - name: debug
    portForward: [{resourceType: service, resourceName: web, port: 80, localPort: %s}]
`, p.Name, harness.Lab.Cluster.Context, namespace, port))
	p.Shell("kubectl config set-context --current --namespace default && " +
		"kubectl config set-cluster closed --server https://127.0.0.1:1 && " +
		"kubectl config set-context closed --cluster closed && kubectl config use-context closed").WantStatus(0)

	p.Try("build", "--load", "--context=closed").WantStatus(1, "127.0.0.1:1")
	built := p.Run("build", "--load", "--rollout", "--nodes", harness.Worker())
	harness.WantText(t, built.Stdout, "deployment/"+namespace+"/web is ready")

	d := p.Dev("--nodes", harness.Worker(), "--profile=debug")
	d.Await(`  ready `)
	harness.WantEqual(t, "the page", mustFetch(t, port), "first")
	d.Interrupt()
}

func TestDevTakesTheComposeFileBesideItsDockerfile(t *testing.T) {
	harness.Parallel(t)
	p := newWebProject(t)
	p.Write("Dockerfile", "FROM "+lab.BaseImage+" AS dev\nCOPY www /www\n"+
		`CMD ["httpd", "-f", "-p", "8000", "-h", "/www"]`+"\nFROM dev\nCMD [\"false\"]\n")
	p.Write("www/cache/entry", "first")
	p.Write("extra/page", "first")
	p.Write("compose.yaml", `services:
  web:
    image: `+p.Image()+`
    build: {context: ., target: dev}
    volumes: ["./extra:/extra"]
    develop: {watch: [{action: sync, path: ./www, target: /www, ignore: [cache/]}]}`)
	applyWeb(p)
	port := freePort(t)
	d := p.Dev("--nodes", harness.Worker(), "--forward", port+":service/web:80")
	d.Await(`  ready `)
	p.AwaitOnePod()
	harness.WantEqual(t, "the mounted page", p.Shell("kubectl exec deployment/web -- cat /extra/page").Stdout, "first")

	p.Write("www/cache/entry", "ignored")
	time.Sleep(300 * time.Millisecond) // A round would have begun by then.
	p.Write("www/index.html", "second\n")
	// The build reads the ignored file, so that comes with the save.
	harness.WantEqual(t, "the next line", d.Await(`  (synced \d+ files?|ready) `)[1], "synced 2 files")
	harness.WantEqual(t, "the page", mustFetch(t, port), "second")
	d.Interrupt()
}

func TestForwardReachesAPodThatIsNotReady(t *testing.T) {
	harness.Parallel(t)
	p := newWebProject(t)
	applyWeb(p)
	p.Shell(`kubectl patch deployment web -p '{"spec": {"template": {"spec": {"containers": ` +
		`[{"name": "main", "readinessProbe": {"tcpSocket": {"port": 8080}}}]}}}}'`).WantStatus(0)
	port := freePort(t)
	d := p.Dev("--nodes", harness.Worker(), "--forward", port+":deployment/web:8000")
	d.Await(`^web-\S+ \| first$`)
	harness.WantEqual(t, "the page", keepConnection(t, port).get("/"), "first")
	d.Interrupt()
}

// slowServer keeps its connections. Its answer to /slow ends only after the pod has been told to stop.
const slowServer = `while read -r method path rest; do
  while read -r header && [ ${#header} -gt 1 ]; do :; done
  page=$(cat /www/index.html)
  if [ "$path" = /slow ]; then
    printf 'HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nstart '
    until [ -e /tmp/stopping ]; do sleep 0.1; done
    sleep 1; printf end
  else
    printf 'HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s' ${#page} "$page"
  fi
done
`

func TestForwardFinishesAnAnswerAndThenMovesToTheNewPod(t *testing.T) {
	harness.Parallel(t)
	p := newWebProject(t)
	p.Write("serve", slowServer)
	p.Write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY serve /\nCOPY www /www\n"+
		`CMD ["sh", "-c", "trap 'touch /tmp/stopping' TERM; nc -l -l -p 8000 -e sh /serve & wait; wait"]`+"\n")
	applyWeb(p)
	p.Shell(`kubectl patch deployment web -p '{"spec": {"template": {"spec": ` +
		`{"terminationGracePeriodSeconds": 10}}}}'`).WantStatus(0)
	port := freePort(t)
	d := p.Dev("--nodes", harness.Worker(), "--forward", port+":service/web:80")
	d.Await(`  ready `)
	client := keepConnection(t, port)
	harness.WantEqual(t, "the page", client.get("/"), "first")
	slow := client.ask("/slow")
	p.Write("www/index.html", "second\n")
	harness.WantEqual(t, "the slow answer", client.read(slow), "start end")
	harness.WantEqual(t, "the next page on that connection", client.get("/"), "second")
	d.Interrupt()
}

// keptConnection sends all requests over one connection, and never opens another.
type keptConnection struct {
	t       *testing.T
	conn    net.Conn
	answers *bufio.Reader
}

func keepConnection(t *testing.T, port string) keptConnection {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", "127.0.0.1:"+port)
	harness.Check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	harness.Check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return keptConnection{t: t, conn: conn, answers: bufio.NewReader(conn)}
}

// ask returns once the answer has begun.
func (k keptConnection) ask(path string) io.ReadCloser {
	k.t.Helper()
	_, err := fmt.Fprintf(k.conn, "GET %s HTTP/1.1\r\nHost: web\r\n\r\n", path)
	harness.Check(k.t, err)
	answer, err := http.ReadResponse(k.answers, nil)
	harness.Check(k.t, err)
	return answer.Body
}

func (k keptConnection) read(body io.ReadCloser) string {
	k.t.Helper()
	defer body.Close()
	text, err := io.ReadAll(body)
	harness.Check(k.t, err)
	return strings.TrimSpace(string(text))
}

func (k keptConnection) get(path string) string {
	k.t.Helper()
	return k.read(k.ask(path))
}
