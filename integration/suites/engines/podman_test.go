//go:build integration

package engines

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/devload/devload/integration/harness"
)

// withOnlyPodman gives the project a store of its own, and a PATH with podman and no docker.
func withOnlyPodman(t *testing.T, p *harness.Project, folder string) *harness.Project {
	t.Helper()
	podman := harness.Lab.Parts.Replica.Podman
	harness.WriteFile(t, folder+"/storage.conf", "[storage]\ndriver = \"vfs\"\n"+
		"graphroot = \""+folder+"/store\"\nrunroot = \""+folder+"/run\"\n"+
		"[storage.options.vfs]\nignore_chown_errors = \"true\"\n")
	harness.WriteFile(t, folder+"/containers.conf",
		"[engine]\ncgroup_manager = \"cgroupfs\"\nevents_logger = \"none\"\n")
	harness.WriteFile(t, folder+"/.config/containers/policy.json", `{"default": [{"type": "insecureAcceptAnything"}]}`)
	harness.Check(t, os.Symlink(harness.Lab.Parts.Replica.Kubernetes+"/runc", folder+"/runc"))
	return p.With("PATH="+filepath.Dir(podman)+":"+folder+":/usr/sbin:/usr/bin", "HOME="+folder, "DOCKER_HOST=",
		"DEVLOAD_NODE_ENGINE="+harness.Lab.Engine.Host,
		"CONTAINERS_STORAGE_CONF="+folder+"/storage.conf", "CONTAINERS_CONF="+folder+"/containers.conf")
}

func TestPodmanWithNoDocker(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	t.Run("rootful", func(t *testing.T) {
		p := withOnlyPodman(t, harness.NewProject(t, "one"), t.TempDir())
		testPodman(t, p, t.TempDir(), "false", "docker-archive")
	})
	t.Run("rootless", func(t *testing.T) {
		user, err := harness.Lab.NewUser()
		harness.Check(t, err)
		p, folder := harness.NewProject(t, "one"), user.Home+"/podman"
		harness.Check(t, os.CopyFS(user.Home+"/"+p.Name, os.DirFS(p.Dir)))
		p.Dir, p.Adopt, p.Env = user.Home+"/"+p.Name, user.Adopt, []string{"USER=rootless", "XDG_RUNTIME_DIR=" + folder}
		p = withOnlyPodman(t, p, folder)
		harness.Output(t, exec.CommandContext(t.Context(),
			"chown", "--recursive", "--no-dereference", "--reference", user.Home, folder))
		t.Cleanup(func() { endPauseProcess(t, folder) })
		testPodman(t, p, user.Home, "true", "oci-archive")
	})
}

// endPauseProcess ends what rootless podman leaves running to hold its user namespace.
func endPauseProcess(t *testing.T, runtimeFolder string) {
	t.Helper()
	if pid, err := os.ReadFile(runtimeFolder + "/libpod/tmp/pause.pid"); err == nil {
		number, err := strconv.Atoi(string(pid))
		harness.Check(t, err)
		harness.Check(t, syscall.Kill(number, syscall.SIGKILL))
	}
}

func testPodman(t *testing.T, p *harness.Project, temporary, rootless, format string) {
	t.Helper()
	p = p.With("TMPDIR=" + temporary)
	podman := func(args ...string) string {
		return harness.Output(t, p.Program(harness.Lab.Parts.Replica.Podman, args...))
	}
	harness.WantEqual(t, "whether podman is rootless", podman("info", "--format={{.Host.Security.Rootless}}"), rootless)
	podman("load", "--input", harness.Lab.Parts.BaseImage)
	p.Try("load", "absent:dev").WantStatus(1, "has no image")
	p.Load("build", "--load", "--nodes", harness.Worker()).Want(t, "loaded", harness.AnyLayers)
	p.Say("two")
	p.Run("build")
	// podman calls it localhost/NAME.
	harness.WantEqual(t, "the name",
		p.Load("load", p.Image(), "--nodes", harness.Worker()).Want(t, "loaded", 1).Images[0].Name, p.FullName())

	image, archive := p.BuildRepeating("saved", p.Name), temporary+"/saved.tar"
	podman("save", "--format="+format, "--output="+archive, image)
	// An archive's name is taken as it is written.
	harness.WantEqual(t, "the name in the "+format,
		p.Load("load", archive, "--nodes", harness.Worker()).Want(t, "loaded", harness.AnyLayers).Names(),
		"localhost/"+image)
	harness.WantEachToPrint(t, map[string]string{p.Image(): "two", "localhost/" + image: p.Name})

	left, err := filepath.Glob(temporary + "/devload-*")
	harness.Check(t, err)
	harness.WantEqual(t, "the services' folders that are left", len(left), 0)
	commands, err := filepath.Glob("/proc/[0-9]*/cmdline")
	harness.Check(t, err)
	for _, path := range commands {
		if command, _ := os.ReadFile(path); strings.Contains(string(command), temporary+"/devload-") {
			t.Errorf("a service is left: %q", command)
		}
	}
	p.With("PATH="+os.Getenv("PATH")).Try("load", p.Image()).WantStatus(1, "cannot reach the Docker engine")
}

func TestPodmanMissesNoEdit(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	p := withOnlyPodman(t, harness.NewVersionProject(t), t.TempDir())
	harness.Output(t, p.Program(harness.Lab.Parts.Replica.Podman, "load", "--input", harness.Lab.Parts.BaseImage))
	p.Write("Dockerfile", "FROM busybox:1.37\nCOPY version /built\nCOPY www /www\n"+
		`CMD ["sh", "-c", "cat /built /www/sub/page; stat -c %a /www/sub"]`+"\n")
	p.Run("build")
	p.WriteAtFixedTime("version", "2 ")
	p.Run("build")
	harness.Check(t, os.Chmod(p.Path("www/sub"), 0o750))
	p.Run("build", "--load", "--nodes", harness.Worker())
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "2 a 750", harness.Worker())
}
