//go:build wine

package windows

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"

	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/lab/wine"
)

func TestLoadFromTheEngine(t *testing.T) {
	p := newProject(t, "first")
	p.docker("build", "--tag", p.image(), ".")
	first := p.load("load", p.image())
	harness.WantEqual(t, "the number of nodes", len(first.Images[0].Nodes), len(harness.Lab.Cluster.Nodes))
	for _, node := range harness.Lab.Cluster.Nodes {
		harness.WantPodsToPrint(t, harness.Lab.Cluster, p.image(), "first", node)
	}
	p.load("load", p.image()).Want(t, "present", 0)

	p.write("message.txt", "second")
	p.docker("build", "--tag", p.image(), ".")
	p.load("load", p.image()).Want(t, "loaded", 1)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.image(), "second", harness.Worker())
}

func TestLoadThroughAPod(t *testing.T) {
	p := newProject(t, "through a pod")
	p.docker("build", "--tag", p.image(), ".")
	p.run("load", p.image(), "--via", "pod", "--nodes", harness.Worker())
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.image(), "through a pod", harness.Worker())
}

// savedProject has its image in the archive "saved images\app.tar", and no longer in the engine.
func savedProject(t *testing.T, message string) *project {
	t.Helper()
	p := newProject(t, message)
	harness.Check(t, os.Mkdir(machine.Path(p.path("saved images")), 0o755))
	p.docker("build", "--tag", p.image(), ".")
	p.docker("save", "--output", "saved images/app.tar", p.image())
	p.docker("rmi", p.image())
	return p
}

func TestLoadAnArchiveByEveryFormOfPath(t *testing.T) {
	p := savedProject(t, "from an archive")
	absolute := p.path(`saved images\app.tar`)
	p.run("load", absolute, "--nodes", harness.Worker())
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.image(), "from an archive", harness.Worker())

	for _, path := range []string{
		`saved images\app.tar`,
		`.\SAVED IMAGES\APP.TAR`,
		`D:saved images\app.tar`,
		strings.TrimPrefix(absolute, "D:"),
		strings.ReplaceAll(absolute, `\`, "/"),
		`\\?\` + absolute,
	} {
		p.load("load", path, "--nodes", harness.Worker()).Want(t, "present", 0)
	}
}

func TestAMissingFileIsNotTakenForAnImageName(t *testing.T) {
	p := emptyProject(t)
	for _, path := range []string{`D:\absent\app`, `out\app.tar`, `out\layout`} {
		p.try("load", path).WantStatus(1, path, "check the path")
	}
}

func TestLoadALayoutFolder(t *testing.T) {
	p := savedProject(t, "from a folder")
	folder := machine.Path(p.path("saved images"))
	harness.Check(t,
		process.Run(exec.CommandContext(t.Context(), "tar", "--directory", folder, "-xf", folder+"/app.tar")))
	p.run("load", `.\saved images\`, "--nodes", harness.Worker())
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.image(), "from a folder", harness.Worker())
}

// Windows cannot delete an open file, so the copy of the stream has a name until devload ends.
func TestLoadFromStandardInputLeavesNoTemporaryFile(t *testing.T) {
	p := savedProject(t, "from standard input")
	archive, err := os.ReadFile(machine.Path(p.path(`saved images\app.tar`)))
	harness.Check(t, err)
	p.reading(bytes.NewReader(archive)).run("load", "-", "--nodes", harness.Worker())
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.image(), "from standard input", harness.Worker())
	wantNoTemporaryFiles(t)
}

func wantNoTemporaryFiles(t *testing.T) {
	t.Helper()
	temporary, err := os.ReadDir(machine.Path(wine.Profile + `\AppData\Local\Temp`))
	harness.Check(t, err)
	for _, file := range temporary {
		if strings.HasPrefix(file.Name(), "devload") {
			t.Errorf("%s is left in the temporary folder", file.Name())
		}
	}
}

// prune would remove other runs' builds from a long-lived lab, so --keep does the removing here.
func TestImagesAndPrune(t *testing.T) {
	p := newProject(t, "old")
	old := p.load("build", "--load", "--nodes", harness.Worker())
	p.write("message.txt", "new")
	current := p.load("build", "--load", "--nodes", harness.Worker())
	listed := func() string { return p.run("images", "--nodes", harness.Worker(), "-o", "ref").Stdout }
	harness.WantText(t, listed(), old.Images[0].Ref, current.Images[0].Ref)
	harness.WantText(t, p.run("prune", "--dry-run", "--nodes", harness.Worker(), "-o", "json").Stdout,
		old.Images[0].Ref)

	p.run("load", "--keep", "0", "--nodes", harness.Worker())
	harness.WantEqual(t, "whether the old build is listed", strings.Contains(listed(), old.Images[0].Ref), false)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.image(), "new", harness.Worker())
}
