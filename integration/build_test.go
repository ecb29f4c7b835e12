//go:build integration

package integration

import (
	"os"
	"strings"
	"testing"
)

const demandingDockerfile = `FROM busybox:1.37 AS dev
ARG MODE
ARG LEVEL
COPY . /context
RUN --mount=type=secret,id=token --mount=type=secret,id=key --mount=type=ssh,required \
    test -S "$SSH_AUTH_SOCK" && echo $MODE $LEVEL $(cat /run/secrets/token /run/secrets/key) $(ls /context) >/result
CMD ["cat", "/result"]

FROM dev AS release
RUN false
`

const twoImages = `images:
  - name: NAME-api
    dockerfile:
      context: api
      file: build/Containerfile
      target: dev
      args: {MODE: debug, LEVEL: 1}
      secrets: [{id: token, env: TOKEN}, {id: key, file: key.txt}]
      ssh: [default=id_ed25519]
  - name: NAME:v2
`

func TestBuildWithBuildxAndWithout(t *testing.T) {
	t.Parallel()
	for builder, env := range map[string]string{"buildx": "UNUSED=", "engine": "PATH=/nonexistent"} {
		t.Run(builder, func(t *testing.T) {
			p := newProject(t, "second")
			output(t, p.program("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "id_ed25519"))
			p = p.with(env, "TOKEN=from-env,")
			p.write("devload.yaml", strings.ReplaceAll(twoImages, "NAME", p.name))
			p.write("key.txt", "from-file")
			p.write("api/build/Containerfile", demandingDockerfile)
			p.write("api/.dockerignore", "ignored\nbuild\n")
			p.write("api/ignored", "")
			p.write("api/"+p.name, "")

			built := p.load("build", "--build-arg", "LEVEL=2", "--load", "--nodes", worker()).
				want(t, "loaded", anyLayers)
			wantPodsToPrint(t, theLab.Cluster, p.name+"-api:dev", "debug 2 from-env,from-file "+p.name, worker())
			wantPodsToPrint(t, theLab.Cluster, p.name+":v2", "second", worker())
			p.write("api/ignored", "changed")
			again := p.load("build", p.name+"-api", "--build-arg", "LEVEL=2")
			wantEqual(t, "the ID after an ignored change", again.Images[0].ID, built.Images[0].ID)
			taken := p.load("load", "--nodes", worker()).want(t, "present", 0).Images
			wantEqual(t, "the images that load takes", len(taken), 2)

			p.write("api/build/Containerfile", "FROM busybox:1.37 AS dev\nRUN echo the compiler complains && exit 3\n")
			failed := p.try("build", "-o", "json").
				wantStatus(1, "the compiler complains", "build "+p.name+"-api:dev", "exit code: 3").report()
			wantEqual(t, "the images built beside the broken one", len(failed.Images), 1)
			wantEqual(t, "the code", failed.ErrorCode, "build-failed")
		})
	}
}

func TestBuildNeedsNoCluster(t *testing.T) {
	t.Parallel()
	p := newProject(t, "alone").with("KUBECONFIG=/nonexistent")
	wantEqual(t, "the warnings", p.run("build", "--as", p.name+"-other", "--tag", "v3").stderr, "")
	wantEqual(t, "the output", docker(t, "run", "--rm", "--network=none", p.name+"-other:v3"), "alone")
	entries, err := os.ReadDir(p.dir)
	check(t, err)
	wantEqual(t, "the files in the project", len(entries), 3)
}

func TestLoadTakesTheLastBuildEvenIfItsTagMoved(t *testing.T) {
	t.Parallel()
	p := newProject(t, "mine")
	p.try("load").wantStatus(1, "nothing has been built", "devload build")
	built := p.load("build")
	docker(t, "tag", p.image(), p.name+":kept")
	docker(t, "tag", "busybox:1.37", p.image())
	loaded := p.run("load", "--nodes", worker(), "-o", "json").
		wantStatus(0, "is not what `devload build` last made").report()
	wantEqual(t, "the ID", loaded.Images[0].ID, built.Images[0].ID)
	docker(t, "rmi", p.name+":kept")
	p.try("load").wantStatus(1, "last build is gone", "devload build")
}
