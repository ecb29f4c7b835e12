//go:build integration

package dev

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

// devEvent is a line of `dev -o json`.
type devEvent struct {
	Event, Image, State, Error string
	Time                       time.Time
	Ports                      []string
}

// eventsOf skips a last line that is still being written.
func eventsOf(t *testing.T, d *harness.DevLoop) (events []devEvent) {
	t.Helper()
	for line := range strings.Lines(harness.ReadFile(t, d.Log)) {
		var each devEvent
		if !strings.HasSuffix(line, "\n") {
			break
		}
		if err := json.Unmarshal([]byte(line), &each); err != nil || each.Event == "" || each.Time.IsZero() {
			t.Fatalf("dev printed %q: %v", line, err)
		}
		events = append(events, each)
	}
	return events
}

// writeProbedWeb adds a probe. Without one, a pod that crashes is ready for a moment, and the old pod is removed.
func writeProbedWeb(p *harness.Project, env ...string) {
	p.T.Helper()
	writeWeb(p, "web.yaml", "IfNotPresent", env...)
	p.Write("web.yaml", strings.Replace(harness.ReadFile(p.T, p.Path("web.yaml")),
		"env:", "readinessProbe: {tcpSocket: {port: http}, periodSeconds: 1}, env:", 1))
}

func TestScriptFollowsAProjectThatDeploysItself(t *testing.T) {
	harness.Parallel(t)
	namespace := harness.NewNamespace(t, "")
	p := newWebProject(t)
	writeProbedWeb(p)
	p.Write("../slow/Dockerfile", "FROM "+lab.BaseImage+"\nCOPY pause /\nRUN sleep $(cat /pause)\n")
	p.Write("../slow/pause", "0")
	port := freePort(t)
	p.Write("devload.yaml", fmt.Sprintf(`
images: [{name: %[1]s}, {name: %[1]s-slow, dockerfile: {context: ../slow}}]
namespace: %[2]s
deploy: {command: kubectl apply -f web.yaml, watch: [web.yaml]}
forward: ["%[3]s:service/web:80"]
`, p.Name, namespace, port))
	p.Try("wait").WantStatus(1, "no dev is running")
	d := p.Dev("--nodes", harness.Worker(), "-o", "json")
	p.Run("wait")
	harness.WantEqual(t, "the first page", mustFetch(t, port), "first")
	revisions := func() int {
		return len(strings.Fields(harness.Kubectl(t, harness.Lab.Cluster, "-n", namespace, "get", "rs", "-o", "name")))
	}
	harness.WantEqual(t, "how often the service was started", revisions(), 1)

	t.Log("Neither a save nor a failure waits for another image's build.")
	p.Write("../slow/pause", "600")
	p.Write("www/index.html", "second\n")
	p.Run("wait", p.Name)
	harness.WantEqual(t, "the page", mustFetch(t, port), "second")
	dockerfile := harness.ReadFile(t, p.Path("Dockerfile"))
	p.Write("Dockerfile", dockerfile+"RUN echo main.c:$((3+4)): expected semicolon; exit 1\n")
	p.Try("wait", p.Name).WantStatus(1, "main.c:7: expected semicolon")
	p.Write("Dockerfile", dockerfile+`CMD ["sh", "-c", "echo no database; exit 3"]`+"\n")
	p.Try("wait", p.Name).WantStatus(1, "status 3", "| no database")
	harness.WantEqual(t, "the page beside a crash", mustFetch(t, port), "second")
	p.Write("Dockerfile", dockerfile)
	p.Try("wait", p.Name+"-slow", "--timeout", "1s").WantStatus(1, "1s")

	t.Log("An edit of the manifest is applied.")
	p.Write("../slow/pause", "0")
	writeProbedWeb(p, "{name: COLOUR, value: blue}")
	p.Run("wait")
	harness.WantText(t, harness.Kubectl(t, harness.Lab.Cluster, "-n", namespace, "get", "deployment", "-o", "yaml"),
		"blue")
	harness.WantEqual(t, "the page after the apply", mustFetch(t, port), "second")

	t.Log("An apply that changes nothing starts no pod, also after a save.")
	p.Write("www/index.html", "third\n")
	p.Run("wait")
	before := revisions()
	p.Write("web.yaml", harness.ReadFile(t, p.Path("web.yaml"))+"# A comment.\n")
	p.Run("wait")
	harness.WantEqual(t, "the revisions", revisions(), before)
	harness.WantEqual(t, "the last page", mustFetch(t, port), "third")

	events := eventsOf(t, d)
	for _, kind := range []string{"built", "loaded", "ready", "failed", "log"} {
		isIt := func(e devEvent) bool { return e.Event == kind && strings.HasSuffix(e.Image, p.Image()) }
		if !slices.ContainsFunc(events, isIt) {
			t.Errorf("no event %s names the image", kind)
		}
	}
	firstReady := events[slices.IndexFunc(events, func(e devEvent) bool { return e.Event == "ready" })]
	harness.WantEqual(t, "the ports", fmt.Sprint(firstReady.Ports), "[127.0.0.1:"+port+"]")
	d.Interrupt()
	p.Try("wait").WantStatus(1, "no dev is running")
}

// keepAppending adds a line to a file twice a second, until the test ends.
func keepAppending(p *harness.Project, name string) {
	log, err := os.Create(p.Path(name))
	harness.Check(p.T, err)
	ctx := p.T.Context()
	go func() {
		defer log.Close()
		for ; ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
			fmt.Fprintln(log, time.Now())
		}
	}()
}

func TestDevWithFilesThatNeverRest(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	p := newWebProject(t)
	p.Write("Dockerfile", harness.ReadFile(t, p.Path("Dockerfile"))+"RUN sleep 1\n")
	applyWeb(p)
	keepAppending(p, "server.log")
	port := freePort(t)
	// tee's file lies in the folder that is copied.
	command := p.Command("dev", "--nodes", harness.Worker(), "--forward", port+":service/web:80")
	log := p.Follow(p.Program("tee", "www/dev.log"))
	command.Stdout, command.Stderr = log.Keys, log.Keys
	harness.Check(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // The test's context has ended it.

	p.Run("wait")
	p.SaveByRename("www/index.html", "second\n")
	p.Run("wait")
	time.Sleep(2 * time.Second)
	harness.WantEqual(t, "the rounds", strings.Count(harness.ReadFile(t, log.Log), "  total "), 2)

	t.Log("A busy file that the image does have.")
	keepAppending(p, "www/access.log")
	log.Await(`access\.log keeps changing`)
	p.SaveByRename("www/index.html", "third\n")
	p.Run("wait")
	harness.WantEqual(t, "the page", mustFetch(t, port), "third")
}
