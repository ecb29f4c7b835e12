//go:build integration

package build

import (
	"os"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestBuildWithBuildxAndWithout(t *testing.T) {
	harness.Parallel(t)
	for builder, env := range map[string]string{"buildx": "UNUSED=", "engine": "PATH=/nonexistent"} {
		t.Run(builder, func(t *testing.T) {
			p := harness.NewProject(t, "second")
			harness.Output(t, p.Program("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "id_ed25519"))
			p = p.With(env, "TOKEN=from-env,")
			p.Write("devload.yaml", strings.ReplaceAll(harness.TwoImages, "NAME", p.Name))
			p.Write("key.txt", "from-file")
			p.Write("api/build/Containerfile", harness.DemandingDockerfile)
			p.Write("api/.dockerignore", "ignored\nbuild\n")
			p.Write("api/ignored", "")
			p.Write("api/"+p.Name, "")

			built := p.Load("build", "--build-arg", "LEVEL=2", "--load", "--nodes", harness.Worker()).
				Want(t, "loaded", harness.AnyLayers)
			harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Name+"-api:dev", "debug 2 from-env,from-file "+p.Name,
				harness.Worker())
			harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Name+":v2", "second", harness.Worker())
			p.Write("api/ignored", "changed")
			again := p.Load("build", p.Name+"-api", "--build-arg", "LEVEL=2")
			harness.WantEqual(t, "the ID after an ignored change", again.Images[0].ID, built.Images[0].ID)
			taken := p.Load("load", "--nodes", harness.Worker()).Want(t, "present", 0).Images
			harness.WantEqual(t, "the images that load takes", len(taken), 2)

			p.Write("api/build/Containerfile", "FROM busybox:1.37 AS dev\nRUN echo the compiler complains && exit 3\n")
			failed := p.Try("build", "-o", "json").
				WantStatus(1, "the compiler complains", "build "+p.Name+"-api:dev", "exit code: 3").Report()
			harness.WantEqual(t, "the images built beside the broken one", len(failed.Images), 1)
			harness.WantEqual(t, "the code", failed.ErrorCode, "build-failed")
		})
	}
}

func TestBuildNeedsNoCluster(t *testing.T) {
	harness.Parallel(t)
	p := harness.NewProject(t, "alone").With("KUBECONFIG=/nonexistent")
	harness.WantEqual(t, "the warnings", p.Run("build", "--as", p.Name+"-other", "--tag", "v3").Stderr, "")
	harness.WantEqual(t, "the output", harness.Docker(t, "run", "--rm", "--network=none", p.Name+"-other:v3"), "alone")
	entries, err := os.ReadDir(p.Dir)
	harness.Check(t, err)
	harness.WantEqual(t, "the files in the project", len(entries), 3)
}

func TestLoadTakesTheLastBuildEvenIfItsTagMoved(t *testing.T) {
	harness.Parallel(t)
	p := harness.NewProject(t, "mine")
	p.Try("load").WantStatus(1, "nothing has been built", "devload build")
	built := p.Load("build")
	harness.Docker(t, "tag", p.Image(), p.Name+":kept")
	harness.Docker(t, "tag", "busybox:1.37", p.Image())
	loaded := p.Run("load", "--nodes", harness.Worker(), "-o", "json").
		WantStatus(0, "is not what `devload build` last made").Report()
	harness.WantEqual(t, "the ID", loaded.Images[0].ID, built.Images[0].ID)
	harness.Docker(t, "rmi", p.Name+":kept")
	p.Try("load").WantStatus(1, "last build is gone", "devload build")
}
