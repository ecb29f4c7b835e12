//go:build integration

package integration

import "testing"

// startWithoutRoot takes the pod route, on which devload has containerd's API but cannot write to the node's files.
func startWithoutRoot(t *testing.T) *synced {
	t.Helper()
	p := emptyProject(t).inNamespace(newNamespace(t, ""))
	return startSynced(p, worker(), "", "--via", "pod", "--allow-context", theLab.Cluster.Context)
}

func TestSyncFallsBack(t *testing.T) {
	t.Parallel()
	s := startWithoutRoot(t)
	s.editEveryWay()
	wantText(t, readFile(t, s.loop.log), "is synced with its own tar, since devload cannot write as root")

	t.Log("A file is written in place, unless it has another name.")
	opened := "/proc/" + s.inContainer("sleep 999 </app/page >/dev/null 2>&1 & echo $!") + "/fd/0"
	s.saveByRename("app/page", "in place")
	s.loop.await(`  ready `)
	wantEqual(t, "the open file", s.inContainer("cat "+opened), "in place")
	s.wantHardLinksKept()

	s.inContainer("rm /bin/sh")
	s.saveByRename("app/page", "rolled out")
	s.loop.await(`is rolled out, since it cannot be synced: .*tar in the container fails`)
	s.loop.await(`  ready `)
	s.wantAllOnLastSave()

	s.write("devload.yaml", "images: [{name: "+s.name+", sync: ['app/*.css']}]\n")
	s.loop.await(`  ready `)
	s.saveByRename("app/page", "not a style")
	s.loop.await(`is rolled out, since app/page is not among the files to sync`)
	s.loop.await(`  ready `)
	s.wantAllOnLastSave()
	s.loop.interrupt()
}

func TestSyncIntoAReadOnlyContainerWithoutRoot(t *testing.T) {
	t.Parallel()
	s := startWithoutRoot(t)
	s.shell(`kubectl patch deployment app --patch '{"spec": {"template": {"spec": {"containers": ` +
		`[{"name": "main", "securityContext": {"readOnlyRootFilesystem": true}}]}}}}' && ` +
		`kubectl rollout status deployment/app`).wantStatus(0)
	s.awaitOnePod()
	s.saveByRename("app/page", "synced")
	s.loop.await(`  synced 1 file into 1 container`)
	s.loop.await(`  ready `)
	wantEqual(t, "the page", s.inContainer("cat /app/page"), "synced")

	s.inContainer(startWatcher)
	s.saveByRename("app/page", "rolled out")
	s.loop.await(`is rolled out, since it cannot be synced: .*--watch would miss`)
	s.loop.await(`  ready `)
	s.wantAllOnLastSave()
	s.loop.interrupt()
}
