//go:build integration

package integration

import (
	"os"
	"path/filepath"
	"testing"
)

// withOnlyPodman gives the project a store of its own, and a PATH with podman and no docker.
func withOnlyPodman(t *testing.T, p *project, folder string) *project {
	t.Helper()
	podman := theLab.Parts.Replica.Podman
	writeFile(t, folder+"/storage.conf", "[storage]\ndriver = \"vfs\"\ngraphroot = \""+folder+"/store\"\nrunroot = \""+folder+"/run\"\n"+
		"[storage.options.vfs]\nignore_chown_errors = \"true\"\n")
	writeFile(t, folder+"/containers.conf", "[engine]\ncgroup_manager = \"cgroupfs\"\nevents_logger = \"none\"\n")
	writeFile(t, folder+"/.config/containers/policy.json", `{"default": [{"type": "insecureAcceptAnything"}]}`)
	check(t, os.Symlink(theLab.Parts.Replica.Kubernetes+"/runc", folder+"/runc"))
	return p.with("PATH="+filepath.Dir(podman)+":"+folder+":/usr/sbin:/usr/bin", "HOME="+folder, "DOCKER_HOST=",
		"DEVLOAD_NODE_ENGINE="+theLab.Engine.Host, "CONTAINERS_STORAGE_CONF="+folder+"/storage.conf", "CONTAINERS_CONF="+folder+"/containers.conf")
}

func TestPodmanWithNoDocker(t *testing.T) {
	t.Parallel()
	temporary := t.TempDir()
	p := withOnlyPodman(t, newProject(t, "one"), t.TempDir()).with("TMPDIR=" + temporary)
	output(t, p.program(theLab.Parts.Replica.Podman, "load", "--input", theLab.Parts.BaseImage))
	p.try("load", "absent:dev").wantStatus(1, "has no image")
	p.load("build", "--load", "--nodes", worker()).want(t, "loaded", anyLayers)
	p.say("two")
	p.run("build")
	// podman calls it localhost/NAME.
	wantEqual(t, "the name", p.load("load", p.image(), "--nodes", worker()).want(t, "loaded", 1).Images[0].Name, p.fullName())
	wantPodsToPrint(t, theLab.Cluster, p.image(), "two", worker())

	output(t, p.program(theLab.Parts.Replica.Podman, "save", "--format=oci-archive", "--output=../podman.tar", p.image()))
	p.load("load", "../podman.tar", "--as", p.image(), "--nodes", worker()).want(t, "present", 0)
	left, err := filepath.Glob(temporary + "/devload-*")
	check(t, err)
	wantEqual(t, "the services' folders that are left", len(left), 0)
	p.with("PATH="+os.Getenv("PATH")).try("load", p.image()).wantStatus(1, "cannot reach the Docker engine")
}
