//go:build integration

package dev

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

// moodyServer exits after two seconds if its page says so, so that the kubelet shows it running between its crashes.
const moodyServer = `if grep -q crash /www/index.html; then sleep 2; exit 3; fi; exec httpd -f -p 8000 -h /www`

func TestForwardStaysWithTheOldPodWhileTheNewOneCrashes(t *testing.T) {
	harness.Parallel(t)
	p := newWebProject(t)
	p.Write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY www /www\nCMD "+moodyServer+"\n")
	applyWeb(p)
	// The probe passes only for the first page, so the last pod must get the connections without being ready.
	p.Shell(`kubectl patch deployment web -p '{"spec": {"template": {"spec": {"containers": [{"name": "main", ` +
		`"readinessProbe": {"exec": {"command": ["grep", "first", "/www/index.html"]}, "periodSeconds": 1}}]}}}}'`).
		WantStatus(0)
	port := freePort(t)
	d := p.Dev("--nodes", harness.Worker(), "--forward", port+":service/web:80")
	d.Await(`  ready \S+  total `)
	client := poll(t, port)
	client.await("first")

	p.SaveByRename("www/index.html", "crash\n")
	d.Await(`goes to the older pod web-\S+, since pod web-\S+ has crashed: container main exited with status 3`)
	// The first restart comes at once, and the wait for the second takes ten seconds or more.
	for deadline := time.Now().Add(time.Minute); !isBackingOff(p); time.Sleep(200 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		page, err := fetchPage(ctx, port)
		cancel()
		harness.Check(t, err)
		harness.WantEqual(t, "the page", page, "first")
		if time.Now().After(deadline) {
			t.Fatal("the new pod has not crashed twice")
		}
	}

	p.SaveByRename("www/index.html", "mended\n")
	client.await("first", "mended")
	client.stop()
	d.Interrupt()
}

// isBackingOff reports whether a container has ended again after a restart.
func isBackingOff(p *harness.Project) bool {
	p.T.Helper()
	listed := p.Shell(`kubectl get pods -o go-template='{{range .items}}{{range .status.containerStatuses}}` +
		`{{if not .state.running}}{{.restartCount}} {{end}}{{end}}{{end}}'`).WantStatus(0)
	for word := range strings.FieldsSeq(listed.Stdout) {
		if restarts, _ := strconv.Atoi(word); restarts > 0 {
			return true
		}
	}
	return false
}
