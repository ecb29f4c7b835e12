//go:build integration

package build

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

func TestAnEditThatKeepsSizeAndTimeIsBuilt(t *testing.T) {
	harness.Parallel(t)
	for builder, env := range map[string]string{"buildx": "UNUSED=", "engine": "PATH=/nonexistent"} {
		t.Run(builder, func(t *testing.T) {
			p := harness.NewVersionProject(t).With(env)
			build := func(what, want string, flags ...string) harness.Outcome {
				t.Helper()
				built := p.Run(append([]string{"build"}, flags...)...)
				harness.WantEqual(t, "the output after "+what, harness.PrintedBy(t, p.Image()), want)
				return built
			}
			p.Run("build")
			p.WriteAtFixedTime("version", "2 ")
			build("a plain build", "2 a 755")
			harness.Check(t, os.Chmod(p.Path("www/sub"), 0o750))
			build("a folder's chmod", "2 a 750")

			p.WriteAtFixedTime("www/sub/page", "b ")
			p.WantPatchBuild("1 file")
			p.Write("Dockerfile", harness.ReadFile(t, p.Path("Dockerfile"))+"ENV A=1\n")
			build("a whole build that follows a patch build", "2 b 750", "--patch")

			harness.Check(t, os.RemoveAll(p.Path("../cache")))
			p.WriteAtFixedTime("version", "3 ")
			build("a build with no record", "3 b 750")

			p.Write("version", "4 ")
			if said := build("an ordinary edit", "4 b 750", "-v").Stderr; strings.Contains(said, "the whole context") {
				t.Errorf("all files were sent again:\n%s", said)
			}
		})
	}
}

func TestContextsWithOneLastNameAreKeptApart(t *testing.T) {
	harness.Parallel(t)
	p := harness.EmptyProject(t)
	folder := p.Name + "-app"
	p.WriteAll(map[string]string{"devload.yaml": `images:
  - {name: NAME-a, dockerfile: {context: a/NAME-app, contexts: {lib: a/lib}}}
  - {name: NAME-b, dockerfile: {context: b/NAME-app, contexts: {lib: b/lib}}}`})
	for _, side := range []string{"a", "b"} {
		p.Write(filepath.Join(side, folder, "Dockerfile"), "FROM "+lab.BaseImage+
			"\nCOPY own /\nCOPY --from=lib shared /\n"+`CMD ["cat", "/own", "/shared"]`+"\n")
		p.WriteAtFixedTime(filepath.Join(side, folder, "own"), side)
		p.WriteAtFixedTime(side+"/lib/shared", side)
		p.Run("build", p.Name+"-"+side)
		harness.WantEqual(t, "the output", harness.PrintedBy(t, p.Name+"-"+side+":dev"), side+side)
	}
	p.WriteAtFixedTime("b/lib/shared", "c")
	p.Run("build", p.Name+"-b")
	harness.WantEqual(t, "the output after an edit in the named context", harness.PrintedBy(t, p.Name+"-b:dev"), "bc")
}

func TestDevBuildsAnEditThatKeepsSizeAndTime(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	p := harness.NewVersionProject(t).InNamespace(harness.NewNamespace(t, ""))
	const round = `  build .*  load `
	d := p.Dev("--nodes", harness.Worker())
	d.Await(round)
	harness.Check(t, os.Chmod(p.Path("www/sub"), 0o750))
	d.Await(round)
	p.WriteAtFixedTime("version", "2 ")
	d.Await(round)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "2 a 750", harness.Worker())
	d.Interrupt()
	if said := harness.ReadFile(t, d.Log); strings.Contains(said, "is behind") {
		t.Errorf("the engine has the last build, but dev said:\n%s", said)
	}
}
