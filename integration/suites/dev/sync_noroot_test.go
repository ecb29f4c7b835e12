//go:build integration

package dev

import (
	"testing"

	"github.com/devload/devload/integration/harness"
)

// startWithoutRoot takes the pod route, on which devload has containerd's API but cannot write to the node's files.
func startWithoutRoot(t *testing.T) *harness.Synced {
	t.Helper()
	p := harness.EmptyProject(t).InNamespace(harness.NewNamespace(t, ""))
	return harness.StartSynced(p, harness.Worker(), "", "--via", "pod", "--allow-context", harness.Lab.Cluster.Context)
}

func TestSyncFallsBack(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	s := startWithoutRoot(t)
	s.EditEveryWay()
	harness.WantText(t, harness.ReadFile(t, s.Loop.Log),
		"is synced with its own tar, since devload cannot write as root")

	t.Log("A file is written in place, unless it has another name.")
	opened := "/proc/" + s.InContainer("sleep 999 </app/page >/dev/null 2>&1 & echo $!") + "/fd/0"
	s.SaveByRename("app/page", "in place")
	s.Loop.Await(`  ready `)
	harness.WantEqual(t, "the open file", s.InContainer("cat "+opened), "in place")
	wantHardLinksKept(s)

	s.InContainer("rm /bin/sh")
	s.SaveByRename("app/page", "rolled out")
	s.Loop.Await(`is rolled out, since it cannot be synced: .*tar in the container fails`)
	s.Loop.Await(`  ready `)
	s.WantAllOnLastSave()

	s.Write("devload.yaml", "images: [{name: "+s.Name+", sync: ['app/*.css']}]\n")
	s.Loop.Await(`  ready `)
	s.SaveByRename("app/page", "not a style")
	s.Loop.Await(`is rolled out, since app/page is not among the files to sync`)
	s.Loop.Await(`  ready `)
	s.WantAllOnLastSave()
	s.Loop.Interrupt()
}

func TestSyncIntoAReadOnlyContainerWithoutRoot(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	s := startWithoutRoot(t)
	s.Shell(`kubectl patch deployment app --patch '{"spec": {"template": {"spec": {"containers": ` +
		`[{"name": "main", "securityContext": {"readOnlyRootFilesystem": true}}]}}}}' && ` +
		`kubectl rollout status deployment/app`).WantStatus(0)
	s.AwaitOnePod()
	s.SaveByRename("app/page", "synced")
	s.Loop.Await(`  synced 1 file into 1 container`)
	s.Loop.Await(`  ready `)
	harness.WantEqual(t, "the page", s.InContainer("cat /app/page"), "synced")

	s.InContainer(startWatcher)
	s.SaveByRename("app/page", "rolled out")
	s.Loop.Await(`is rolled out, since it cannot be synced: .*--watch would miss`)
	s.Loop.Await(`  ready `)
	s.WantAllOnLastSave()
	s.Loop.Interrupt()
}
