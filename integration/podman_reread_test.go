//go:build integration

package integration

import (
	"os"
	"testing"
)

func TestPodmanMissesNoEdit(t *testing.T) {
	t.Parallel()
	p := withOnlyPodman(t, newVersionProject(t), t.TempDir())
	output(t, p.program(theLab.Parts.Replica.Podman, "load", "--input", theLab.Parts.BaseImage))
	p.write("Dockerfile", "FROM busybox:1.37\nCOPY version /built\nCOPY www /www\n"+
		`CMD ["sh", "-c", "cat /built /www/sub/page; stat -c %a /www/sub"]`+"\n")
	p.run("build")
	p.writeAtFixedTime("version", "2 ")
	p.run("build")
	check(t, os.Chmod(p.path("www/sub"), 0o750))
	p.run("build", "--load", "--nodes", worker())
	wantPodsToPrint(t, theLab.Cluster, p.image(), "2 a 750", worker())
}
