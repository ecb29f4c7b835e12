//go:build integration && nerdctl

package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/lab"
)

const rereadMark = "empties BuildKit's copy"

// wantBuildToPrint builds and loads the project, and runs its image on a node.
func (p *project) wantBuildToPrint(message string) (log string) {
	p.t.Helper()
	built := p.run("build", "--load", "--nodes", worker(), "-v")
	wantPodsToPrint(p.t, theLab.Cluster, p.image(), message, worker())
	return built.stderr
}

func TestNerdctlMissesNoEdit(t *testing.T) {
	rig := startNerdctlRig(t)
	t.Run("fixed-times", func(t *testing.T) {
		p := rig.native(newVersionProject(t))
		p.run("build")
		p.writeAtFixedTime("version", "2 ")
		p.wantBuildToPrint("2 a 755")

		t.Log("A plain build of another folder leaves its own files in the copy.")
		rig.nerdctl(rig.native(newVersionProject(t)), "build", "--quiet", "--tag=other", ".")
		p.wantBuildToPrint("2 a 755")
	})
	t.Run("real-times", func(t *testing.T) {
		p := rig.native(newVersionProject(t))
		p.write("version", "1 ")
		p.write("www/sub/page", "a ")
		p.run("build")
		check(t, os.Chmod(p.path("www/sub"), 0o750))
		p.wantBuildToPrint("1 a 750")
		p.write("version", "2 ")
		wantEqual(t, "whether an ordinary edit sends all files again",
			strings.Contains(p.wantBuildToPrint("2 a 750"), rereadMark), false)
	})
	t.Run("twins", rig.testTwinContexts)
	t.Run("no-shared-temporary-folder", func(t *testing.T) {
		wrapper := nerdctlWrappers["lima"]
		wrapper.script = `case "$*" in *--file=$TMPDIR*) echo "no such file or directory" >&2; exit 1 ;; esac; $vm "$@"`
		p := rig.wrapped(newVersionProject(t), wrapper).with("TMPDIR=" + t.TempDir())
		p.run("build")
		p.writeAtFixedTime("version", "3 ")
		p.wantBuildToPrint("3 a 755")
	})
}

// testTwinContexts builds images whose files have equal names, sizes and times, as a fresh clone's may have.
func (r nerdctlRig) testTwinContexts(t *testing.T) {
	p := r.native(emptyProject(t))
	p.writeAll(map[string]string{"devload.yaml": `images:
  - {name: NAME-a, dockerfile: {context: a, contexts: {lib: a-lib}}}
  - {name: NAME-b, dockerfile: {context: b, contexts: {lib: b-lib}}}`})
	cloned, want := time.Now(), map[string]string{}
	for _, side := range []string{"a", "b"} {
		p.write(side+"/Dockerfile", fmt.Sprintf("FROM %s\nCOPY own /\nCOPY --from=lib shared /\n%s\n",
			lab.BaseImage, `CMD ["cat", "/own", "/shared"]`))
		for _, name := range []string{side + "/own", side + "-lib/shared"} {
			p.write(name, side)
			check(t, os.Chtimes(p.path(name), cloned, cloned))
		}
		want[p.name+"-"+side+":dev"] = side + side
	}
	p.run("build", "--load", "--nodes", worker())
	wantEachToPrint(t, want)
	for image := range want {
		p.run("build", image, "--load", "--nodes", worker())
	}
	wantEachToPrint(t, want)
}
