//go:build integration

package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/lab"
)

// The tests of this file are about the edits that BuildKit misses by itself.

// writeAtFixedTime writes a file as unpacking a reproducible archive does.
func (p *project) writeAtFixedTime(name, content string) {
	p.t.Helper()
	p.write(name, content)
	fixed := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	check(p.t, os.Chtimes(p.path(name), fixed, fixed))
}

// newVersionProject prints a file that a RUN has read, a file that can be patched, and the mode of a folder.
func newVersionProject(t *testing.T) *project {
	t.Helper()
	p := emptyProject(t)
	p.write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY version /\nRUN cp /version /built\nCOPY www /www\n"+
		`CMD ["sh", "-c", "cat /built /www/sub/page; stat -c %a /www/sub"]`+"\n")
	p.writeAtFixedTime("version", "1 ")
	p.writeAtFixedTime("www/sub/page", "a ")
	return p
}

func TestAnEditThatKeepsSizeAndTimeIsBuilt(t *testing.T) {
	t.Parallel()
	for builder, env := range map[string]string{"buildx": "UNUSED=", "engine": "PATH=/nonexistent"} {
		t.Run(builder, func(t *testing.T) {
			p := newVersionProject(t).with(env)
			build := func(what, want string, flags ...string) outcome {
				t.Helper()
				built := p.run(append([]string{"build"}, flags...)...)
				wantEqual(t, "the output after "+what, printedBy(t, p.image()), want)
				return built
			}
			p.run("build")
			p.writeAtFixedTime("version", "2 ")
			build("a plain build", "2 a 755")
			check(t, os.Chmod(p.path("www/sub"), 0o750))
			build("a folder's chmod", "2 a 750")

			p.writeAtFixedTime("www/sub/page", "b ")
			p.wantPatch("1 file")
			p.write("Dockerfile", readFile(t, p.path("Dockerfile"))+"ENV A=1\n")
			build("a whole build that follows a patch", "2 b 750", "--patch")

			check(t, os.RemoveAll(p.path("../cache")))
			p.writeAtFixedTime("version", "3 ")
			build("a build with no record", "3 b 750")

			p.write("version", "4 ")
			if said := build("an ordinary edit", "4 b 750", "-v").stderr; strings.Contains(said, "the whole context") {
				t.Errorf("all files were sent again:\n%s", said)
			}
		})
	}
}

func TestContextsWithOneLastNameAreKeptApart(t *testing.T) {
	t.Parallel()
	p := emptyProject(t)
	folder := p.name + "-app"
	p.writeAll(map[string]string{"devload.yaml": `images:
  - {name: NAME-a, dockerfile: {context: a/NAME-app, contexts: {lib: a/lib}}}
  - {name: NAME-b, dockerfile: {context: b/NAME-app, contexts: {lib: b/lib}}}`})
	for _, side := range []string{"a", "b"} {
		p.write(filepath.Join(side, folder, "Dockerfile"), "FROM "+lab.BaseImage+
			"\nCOPY own /\nCOPY --from=lib shared /\n"+`CMD ["cat", "/own", "/shared"]`+"\n")
		p.writeAtFixedTime(filepath.Join(side, folder, "own"), side)
		p.writeAtFixedTime(side+"/lib/shared", side)
		p.run("build", p.name+"-"+side)
		wantEqual(t, "the output", printedBy(t, p.name+"-"+side+":dev"), side+side)
	}
	p.writeAtFixedTime("b/lib/shared", "c")
	p.run("build", p.name+"-b")
	wantEqual(t, "the output after an edit in the named context", printedBy(t, p.name+"-b:dev"), "bc")
}

func TestDevBuildsAnEditThatKeepsSizeAndTime(t *testing.T) {
	t.Parallel()
	p := newVersionProject(t).inNamespace(newNamespace(t, ""))
	const round = `  build .*  load `
	d := p.dev("--nodes", worker())
	d.await(round)
	check(t, os.Chmod(p.path("www/sub"), 0o750))
	d.await(round)
	p.writeAtFixedTime("version", "2 ")
	d.await(round)
	wantPodsToPrint(t, theLab.Cluster, p.image(), "2 a 750", worker())
	d.interrupt()
	if said := readFile(t, d.log); strings.Contains(said, "is behind") {
		t.Errorf("the engine has the last build, but dev said:\n%s", said)
	}
}
