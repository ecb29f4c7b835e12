//go:build integration

package dev

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/harness"
)

// wantHardLinksKept gives a saved file a second name, first with no watcher in the container, and then with one.
func wantHardLinksKept(s *harness.Synced) {
	s.T.Helper()
	s.AwaitOnePod()
	old := s.InContainer("ln /app/page /app/other && cat /app/other")
	s.SaveByRename("app/page", "replaced")
	s.Loop.Await(`  synced 1 file into 1 container`)
	s.Loop.Await(`  ready `)
	harness.WantEqual(s.T, "the two names", s.InContainer("cat /app/page; echo; cat /app/other"), "replaced\n"+old)

	s.InContainer("ln -f /app/page /app/other; " + startWatcher)
	s.SaveByRename("app/page", "watched")
	s.Loop.Await(`is rolled out, since it cannot be synced: .*watch.* would miss`)
	s.Loop.Await(`  ready `)
	s.AwaitOnePod()
}

const startWatcher = `sh -c 'sleep 999; true' --watch >/dev/null 2>&1 &`

func TestSyncThroughTheRuntime(t *testing.T) {
	harness.Parallel(t)
	s := harness.StartSynced(harness.EmptyProject(t).InNamespace(harness.NewNamespace(t, "")), harness.Worker(),
		"securityContext: {runAsUser: 1000}")
	s.EditEveryWay()
	if said := harness.ReadFile(t, s.Loop.Log); strings.Contains(said, "its own tar") {
		t.Errorf("the node's perl was not enough:\n%s", said)
	}
	wantHardLinksKept(s)
	s.Write("app/data/hidden", "hidden")
	s.Loop.Await(`container main does not see /app/data/hidden, since the volume data hides it`)
	s.Loop.Await(`  ready `)
	s.WantNoEscape(func(script string) string { return harness.OnNode(t, harness.Worker(), script) })
	s.Loop.Interrupt()
}

func TestSyncEndsOnTheLastSave(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	class := harness.Unique("class")
	harness.Apply(t, harness.Lab.Cluster,
		"{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: "+class+"}, handler: runc}")
	s := harness.StartSynced(harness.EmptyProject(t).InNamespace(harness.NewNamespace(t, "")), harness.Worker(),
		"runtimeClassName: "+class)
	burst := func(name string, midway func()) {
		for save := range 30 {
			s.SaveByRename("app/page", fmt.Sprint(name, save))
			s.SaveByRename(fmt.Sprint("app/", name, save%3), "more")
			if save == 15 {
				midway()
			}
			time.Sleep(time.Duration(save%6) * 25 * time.Millisecond)
		}
	}
	t.Log("A burst of saves.")
	before := s.Containers()
	burst("burst", func() { harness.Check(t, os.Remove(s.Path("app/old/page"))) })
	s.WantAllOnLastSave()
	harness.WantEqual(t, "the containers", s.Containers(), before)

	if said := harness.ReadFile(t, s.Loop.Log); strings.Contains(said, "its own tar") {
		t.Errorf("a RuntimeClass that chooses runc should need no tar:\n%s", said)
	}

	t.Log("A container that restarts amid them.")
	// The container's end may kill the command before it has exited.
	const stop = "kubectl exec deployment/app -c main -- sh -c 'kill 1' || [ $? = 137 ]"
	burst("restart", func() { s.Shell(stop).WantStatus(0) })
	s.WantAllOnLastSave()

	t.Log("A save during a whole build.")
	s.SaveByRename("slow", "2")
	s.Loop.Await(`gets a whole build: slow is copied before the RUN on line 3$`)
	time.Sleep(time.Second)
	s.SaveByRename("app/page", "during the build")
	s.WantAllOnLastSave()

	t.Log("A killed dev, after which the files are again those that the container started with.")
	s.AwaitOnePod()
	s.Loop.Seen = len(harness.ReadFile(t, s.Loop.Log))
	s.SaveByRename("app/extra", "extra")
	s.Loop.Await(`  synced `)
	harness.Check(t, s.Loop.Cmd.Process.Kill())
	harness.Check(t, os.Remove(s.Path("app/extra")))
	s.StartLoop()
	s.WantAllOnLastSave()
	s.Loop.Interrupt()
}
