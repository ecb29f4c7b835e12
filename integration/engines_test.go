//go:build integration

package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// withOnlyPodman gives the project a store of its own, and a PATH with podman and no docker.
func withOnlyPodman(t *testing.T, p *project, folder string) *project {
	t.Helper()
	podman := theLab.Parts.Replica.Podman
	writeFile(t, folder+"/storage.conf", "[storage]\ndriver = \"vfs\"\n"+
		"graphroot = \""+folder+"/store\"\nrunroot = \""+folder+"/run\"\n"+
		"[storage.options.vfs]\nignore_chown_errors = \"true\"\n")
	writeFile(t, folder+"/containers.conf", "[engine]\ncgroup_manager = \"cgroupfs\"\nevents_logger = \"none\"\n")
	writeFile(t, folder+"/.config/containers/policy.json", `{"default": [{"type": "insecureAcceptAnything"}]}`)
	check(t, os.Symlink(theLab.Parts.Replica.Kubernetes+"/runc", folder+"/runc"))
	return p.with("PATH="+filepath.Dir(podman)+":"+folder+":/usr/sbin:/usr/bin", "HOME="+folder, "DOCKER_HOST=",
		"DEVLOAD_NODE_ENGINE="+theLab.Engine.Host,
		"CONTAINERS_STORAGE_CONF="+folder+"/storage.conf", "CONTAINERS_CONF="+folder+"/containers.conf")
}

func TestPodmanWithNoDocker(t *testing.T) {
	t.Parallel()
	t.Run("rootful", func(t *testing.T) {
		p := withOnlyPodman(t, newProject(t, "one"), t.TempDir())
		testPodman(t, p, t.TempDir(), "false", "docker-archive")
	})
	t.Run("rootless", func(t *testing.T) {
		user, err := theLab.NewUser()
		check(t, err)
		p, folder := newProject(t, "one"), user.Home+"/podman"
		check(t, os.CopyFS(user.Home+"/"+p.name, os.DirFS(p.dir)))
		p.dir, p.adopt, p.env = user.Home+"/"+p.name, user.Adopt, []string{"USER=rootless", "XDG_RUNTIME_DIR=" + folder}
		p = withOnlyPodman(t, p, folder)
		output(t, exec.CommandContext(t.Context(),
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
		check(t, err)
		check(t, syscall.Kill(number, syscall.SIGKILL))
	}
}

func testPodman(t *testing.T, p *project, temporary, rootless, format string) {
	t.Helper()
	p = p.with("TMPDIR=" + temporary)
	podman := func(args ...string) string { return output(t, p.program(theLab.Parts.Replica.Podman, args...)) }
	wantEqual(t, "whether podman is rootless", podman("info", "--format={{.Host.Security.Rootless}}"), rootless)
	podman("load", "--input", theLab.Parts.BaseImage)
	p.try("load", "absent:dev").wantStatus(1, "has no image")
	p.load("build", "--load", "--nodes", worker()).want(t, "loaded", anyLayers)
	p.say("two")
	p.run("build")
	// podman calls it localhost/NAME.
	wantEqual(t, "the name",
		p.load("load", p.image(), "--nodes", worker()).want(t, "loaded", 1).Images[0].Name, p.fullName())

	image, archive := p.buildRepeating("saved", p.name), temporary+"/saved.tar"
	podman("save", "--format="+format, "--output="+archive, image)
	// An archive's name is taken as it is written.
	wantEqual(t, "the name in the "+format,
		p.load("load", archive, "--nodes", worker()).want(t, "loaded", anyLayers).names(), "localhost/"+image)
	wantEachToPrint(t, map[string]string{p.image(): "two", "localhost/" + image: p.name})

	left, err := filepath.Glob(temporary + "/devload-*")
	check(t, err)
	wantEqual(t, "the services' folders that are left", len(left), 0)
	commands, err := filepath.Glob("/proc/[0-9]*/cmdline")
	check(t, err)
	for _, path := range commands {
		if command, _ := os.ReadFile(path); strings.Contains(string(command), temporary+"/devload-") {
			t.Errorf("a service is left: %q", command)
		}
	}
	p.with("PATH="+os.Getenv("PATH")).try("load", p.image()).wantStatus(1, "cannot reach the Docker engine")
}
