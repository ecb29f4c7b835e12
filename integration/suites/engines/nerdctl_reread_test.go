//go:build integration && nerdctl

package engines

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

const rereadMark = "empties BuildKit's copy"

// wantBuildToPrint builds and loads the project, and runs its image on a node.
func wantBuildToPrint(p *harness.Project, message string) (log string) {
	p.T.Helper()
	built := p.Run("build", "--load", "--nodes", harness.Worker(), "-v")
	harness.WantPodsToPrint(p.T, harness.Lab.Cluster, p.Image(), message, harness.Worker())
	return built.Stderr
}

func TestNerdctlMissesNoEdit(t *testing.T) {
	rig := startNerdctlRig(t)
	t.Run("fixed-times", func(t *testing.T) {
		p := rig.native(harness.NewVersionProject(t))
		p.Run("build")
		p.WriteAtFixedTime("version", "2 ")
		wantBuildToPrint(p, "2 a 755")

		t.Log("A plain build of another folder leaves its own files in the copy.")
		rig.nerdctl(rig.native(harness.NewVersionProject(t)), "build", "--quiet", "--tag=other", ".")
		wantBuildToPrint(p, "2 a 755")
	})
	t.Run("real-times", func(t *testing.T) {
		p := rig.native(harness.NewVersionProject(t))
		p.Write("version", "1 ")
		p.Write("www/sub/page", "a ")
		p.Run("build")
		harness.Check(t, os.Chmod(p.Path("www/sub"), 0o750))
		wantBuildToPrint(p, "1 a 750")
		p.Write("version", "2 ")
		harness.WantEqual(t, "whether an ordinary edit sends all files again",
			strings.Contains(wantBuildToPrint(p, "2 a 750"), rereadMark), false)
	})
	t.Run("twins", rig.testTwinContexts)
	t.Run("no-shared-temporary-folder", func(t *testing.T) {
		wrapper := nerdctlWrappers["lima"]
		wrapper.script = `case "$*" in *--file=$TMPDIR*) echo "no such file or directory" >&2; exit 1 ;; esac; $vm "$@"`
		p := rig.wrapped(harness.NewVersionProject(t), wrapper).With("TMPDIR=" + t.TempDir())
		p.Run("build")
		p.WriteAtFixedTime("version", "3 ")
		wantBuildToPrint(p, "3 a 755")
	})
}

// testTwinContexts builds images whose files have equal names, sizes and times, as a fresh clone's may have.
func (r nerdctlRig) testTwinContexts(t *testing.T) {
	p := r.native(harness.EmptyProject(t))
	p.WriteAll(map[string]string{"devload.yaml": `images:
  - {name: NAME-a, dockerfile: {context: a, contexts: {lib: a-lib}}}
  - {name: NAME-b, dockerfile: {context: b, contexts: {lib: b-lib}}}`})
	cloned, want := time.Now(), map[string]string{}
	for _, side := range []string{"a", "b"} {
		p.Write(side+"/Dockerfile", fmt.Sprintf("FROM %s\nCOPY own /\nCOPY --from=lib shared /\n%s\n",
			lab.BaseImage, `CMD ["cat", "/own", "/shared"]`))
		for _, name := range []string{side + "/own", side + "-lib/shared"} {
			p.Write(name, side)
			harness.Check(t, os.Chtimes(p.Path(name), cloned, cloned))
		}
		want[p.Name+"-"+side+":dev"] = side + side
	}
	p.Run("build", "--load", "--nodes", harness.Worker())
	harness.WantEachToPrint(t, want)
	for image := range want {
		p.Run("build", image, "--load", "--nodes", harness.Worker())
	}
	harness.WantEachToPrint(t, want)
}
