//go:build integration

package integration

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/lab"
)

func TestBuildAndDevGoWhereSkaffoldDeploys(t *testing.T) {
	t.Parallel()
	p := newWebProject(t)
	p.applyWeb()
	namespace := strings.TrimSpace(p.shell("kubectl config view --minify -o jsonpath={..namespace}").stdout)
	port := freePort(t)
	p.write("skaffold.yaml", fmt.Sprintf(`apiVersion: skaffold/v4beta9
build: {artifacts: [{image: %s}]}
deploy: {kubeContext: %s, kubectl: {defaultNamespace: %s}}
profiles:
  - name: debug
    portForward: [{resourceType: service, resourceName: web, port: 80, localPort: %s}]
`, p.name, theLab.Cluster.Context, namespace, port))
	p.shell("kubectl config set-context --current --namespace default && " +
		"kubectl config set-cluster closed --server https://127.0.0.1:1 && " +
		"kubectl config set-context closed --cluster closed && kubectl config use-context closed").wantStatus(0)

	p.try("build", "--load", "--context=closed").wantStatus(1, "127.0.0.1:1")
	built := p.run("build", "--load", "--rollout", "--nodes", worker())
	wantText(t, built.stdout, "deployment/"+namespace+"/web is ready")

	d := p.dev("--nodes", worker(), "--profile=debug")
	d.await(`  ready `)
	wantEqual(t, "the page", mustFetch(t, port), "first")
	d.interrupt()
}

func TestDevTakesTheComposeFileBesideItsDockerfile(t *testing.T) {
	t.Parallel()
	p := newWebProject(t)
	p.write("Dockerfile", "FROM "+lab.BaseImage+" AS dev\nCOPY www /www\n"+
		`CMD ["httpd", "-f", "-p", "8000", "-h", "/www"]`+"\nFROM dev\nCMD [\"false\"]\n")
	p.write("www/cache/entry", "first")
	p.write("extra/page", "first")
	p.write("compose.yaml", `services:
  web:
    image: `+p.image()+`
    build: {context: ., target: dev}
    volumes: ["./extra:/extra"]
    develop: {watch: [{action: sync, path: ./www, target: /www, ignore: [cache/]}]}`)
	p.applyWeb()
	port := freePort(t)
	d := p.dev("--nodes", worker(), "--forward", port+":service/web:80")
	d.await(`compose.yaml:5: .* does not copy extra into`)
	d.await(`  ready `)

	p.write("www/cache/entry", "ignored")
	time.Sleep(300 * time.Millisecond) // A round would have begun by then.
	p.write("www/index.html", "second\n")
	wantEqual(t, "the next line", d.await(`  (synced \d+ files?|ready) `)[1], "synced 1 file")
	wantEqual(t, "the page", mustFetch(t, port), "second")
	d.interrupt()
}

func TestForwardReachesAPodThatIsNotReady(t *testing.T) {
	t.Parallel()
	p := newWebProject(t)
	p.applyWeb()
	p.shell(`kubectl patch deployment web -p '{"spec": {"template": {"spec": {"containers": ` +
		`[{"name": "main", "readinessProbe": {"tcpSocket": {"port": 8080}}}]}}}}'`).wantStatus(0)
	port := freePort(t)
	d := p.dev("--nodes", worker(), "--forward", port+":deployment/web:8000")
	d.await(`^web-\S+ \| first$`)
	wantEqual(t, "the page", keepConnection(t, port).get("/"), "first")
	d.interrupt()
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
	t.Parallel()
	p := newWebProject(t)
	p.write("serve", slowServer)
	p.write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY serve /\nCOPY www /www\n"+
		`CMD ["sh", "-c", "trap 'touch /tmp/stopping' TERM; nc -l -l -p 8000 -e sh /serve & wait; wait"]`+"\n")
	p.applyWeb()
	p.shell(`kubectl patch deployment web -p '{"spec": {"template": {"spec": ` +
		`{"terminationGracePeriodSeconds": 10}}}}'`).wantStatus(0)
	port := freePort(t)
	d := p.dev("--nodes", worker(), "--forward", port+":service/web:80")
	d.await(`  ready `)
	client := keepConnection(t, port)
	wantEqual(t, "the page", client.get("/"), "first")
	slow := client.ask("/slow")
	p.write("www/index.html", "second\n")
	wantEqual(t, "the slow answer", client.read(slow), "start end")
	wantEqual(t, "the next page on that connection", client.get("/"), "second")
	d.interrupt()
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
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return keptConnection{t: t, conn: conn, answers: bufio.NewReader(conn)}
}

// ask returns once the answer has begun.
func (k keptConnection) ask(path string) io.ReadCloser {
	k.t.Helper()
	_, err := fmt.Fprintf(k.conn, "GET %s HTTP/1.1\r\nHost: web\r\n\r\n", path)
	check(k.t, err)
	answer, err := http.ReadResponse(k.answers, nil)
	check(k.t, err)
	return answer.Body
}

func (k keptConnection) read(body io.ReadCloser) string {
	k.t.Helper()
	defer body.Close()
	text, err := io.ReadAll(body)
	check(k.t, err)
	return strings.TrimSpace(string(text))
}

func (k keptConnection) get(path string) string {
	k.t.Helper()
	return k.read(k.ask(path))
}
