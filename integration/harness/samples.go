//go:build linux

package harness

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/internal/testkit/imagetest"
)

// BuildRepeating builds the tag from new layers, of which one is empty and one comes twice.
func (p *Project) BuildRepeating(tag, message string) (image string) {
	p.T.Helper()
	p.Write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY message.txt /\nWORKDIR /tmp\n"+
		"COPY Dockerfile /message.txt\nCOPY message.txt /\nCMD [\"cat\", \"/message.txt\"]\n")
	p.Say(message)
	p.Run("build", "--tag", tag)
	return p.Name + ":" + tag
}

// ExportOn exports an image on a node, which fails if a blob is missing.
func ExportOn(t *testing.T, node, name string) error {
	t.Helper()
	return process.Run(Lab.Cluster.OnNode(t.Context(), node, "ctr", "-n", "k8s.io", "images", "export", "--local",
		"/dev/null", name))
}

// AfterADelta loads the project as a delta. The node can then run the image, but lacks a blob to export it.
func AfterADelta(p *Project, node string) {
	p.T.Helper()
	p.Load("build", "--load", "--nodes", node)
	p.Say("two")
	p.Load("build", "--load", "--nodes", node).WantDeltas(p.T, 1)
	if ExportOn(p.T, node, p.FullName()) == nil {
		p.T.Fatal("the node can export the image already")
	}
}

// DemandingDockerfile needs build arguments, secrets, an SSH agent and a target. See [TwoImages].
const DemandingDockerfile = `FROM busybox:1.37 AS dev
ARG MODE
ARG LEVEL
COPY . /context
RUN --mount=type=secret,id=token --mount=type=secret,id=key --mount=type=ssh,required \
    test -S "$SSH_AUTH_SOCK" && echo $MODE $LEVEL $(cat /run/secrets/token /run/secrets/key) $(ls /context) >/result
CMD ["cat", "/result"]

FROM dev AS release
RUN false
`

// TwoImages is a devload.yaml that supplies all that [DemandingDockerfile] needs, and has a second, plain image.
const TwoImages = `images:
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

// WriteSources fills a folder with enough files for a delta to pay.
func (p *Project) WriteSources(folder string) {
	for i := range 400 {
		p.Write(fmt.Sprintf("%s/package%d/file%d", folder, i/20, i), strings.Repeat(rand.Text(), 2)+Noise(128))
	}
}

// Noise returns random bytes, which no compression shrinks.
func Noise(size int) string {
	random := make([]byte, size)
	_, _ = rand.Read(random) // It never fails.
	return string(random)
}

// NewLargeProject has its message in one layer with many other files, as `COPY . /app` gives.
func NewLargeProject(t *testing.T, message string) *Project {
	t.Helper()
	p := EmptyProject(t)
	p.Write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY . /\nCMD [\"cat\", \"/message.txt\"]\n")
	p.WriteSources("sources")
	p.Say(message)
	return p
}

// StartedCommand is the line of a Dockerfile whose container prints "started" and keeps running.
const StartedCommand = `CMD ["sh", "-c", "echo started; sleep 600"]`

// BuildFrom builds an image of busybox and these lines of a Dockerfile, and returns its name.
func (p *Project) BuildFrom(suffix, lines string, flags ...string) string {
	p.T.Helper()
	name := p.Name + "-" + suffix + ":dev"
	p.Write("Dockerfile", fmt.Sprintf("FROM %s\nLABEL name=%s\n%s\n", lab.BaseImage, name, lines))
	p.Run(append([]string{"build", "--as", name}, flags...)...)
	return name
}

// NewFamily lists the child first, so that the file's order cannot be what makes it work.
func NewFamily(t *testing.T) *Project {
	t.Helper()
	return EmptyProject(t).WriteAll(map[string]string{
		"devload.yaml": `version: "1"
images:
  - {name: NAME-child, dockerfile: {context: child}}
  - {name: NAME-base, dockerfile: {context: base}}`,
		"base/Dockerfile":  "FROM busybox:1.37\nCOPY text /\n",
		"base/text":        "one",
		"child/Dockerfile": "ARG TAG=dev\nFROM NAME-base:$TAG\nCMD [\"cat\", \"/text\"]\n",
	})
}

// PatchBuildMark is in the output of a patch build, before the number of files.
const PatchBuildMark = "as a patch build of"

// WantPatchBuild runs `devload build --patch`, which must make a patch build of that many files.
func (p *Project) WantPatchBuild(files string, flags ...string) {
	p.T.Helper()
	built := p.Run(append([]string{"build", "--patch"}, flags...)...)
	WantText(p.T, built.Stdout+built.Stderr, PatchBuildMark+" "+files)
}

// ExampleProject is a copy of a folder of examples/.
func ExampleProject(t *testing.T, example string) *Project {
	t.Helper()
	p := EmptyProject(t)
	Check(t, os.CopyFS(p.Dir, os.DirFS(InCheckout("examples/"+example))))
	return p
}

// NewProject has three layers: busybox, dependencies that no node has seen, and the message that it prints.
func NewProject(t *testing.T, message string) *Project {
	t.Helper()
	p := EmptyProject(t)
	p.Write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY dependencies /\nCOPY message.txt /\n"+
		"CMD [\"cat\", \"/message.txt\"]\n")
	p.DependOn(DependenciesSize)
	p.Say(message)
	return p
}

// DependenciesSize is the size of the middle layer of [NewProject].
const DependenciesSize = 300_000

// DependOn replaces the project's dependencies with random bytes.
func (p *Project) DependOn(size int) { p.Write("dependencies", Noise(size)) }

// Say sets the message that the image prints.
func (p *Project) Say(message string) { p.Write("message.txt", message+"\n") }

// FreshArchive writes an image that no node has, for tests that start no pod, and returns the file's name.
func (p *Project) FreshArchive() string {
	name := Unique("image") + ".tar"
	p.Write(name, string(imagetest.Archive(p.FullName(), name).Tar()))
	return name
}

// NewVersionProject prints a file that a RUN has read, a file that a patch build can change, and the mode of a folder.
func NewVersionProject(t *testing.T) *Project {
	t.Helper()
	p := EmptyProject(t)
	p.Write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY version /\nRUN cp /version /built\nCOPY www /www\n"+
		`CMD ["sh", "-c", "cat /built /www/sub/page; stat -c %a /www/sub"]`+"\n")
	p.WriteAtFixedTime("version", "1 ")
	p.WriteAtFixedTime("www/sub/page", "a ")
	return p
}

// NewService is a project whose container prints its message and stays, unless the message starts with "fatal".
func NewService(t *testing.T) *Project {
	t.Helper()
	p := EmptyProject(t)
	// Without the label, tests with the same message would share an image, and the later load would derive an ID.
	p.Write("Dockerfile", "FROM "+lab.BaseImage+"\nLABEL project="+p.Name+"\nCOPY message.txt /\n"+
		`CMD ["sh", "-c", "cat /message.txt; grep -q ^fatal /message.txt && exit 3; exec sleep 86400"]`+"\n")
	return p
}

// Greet gives an example a message that no node has seen, and returns it.
func (p *Project) Greet() string {
	message := Unique("hello")
	p.Write("messages/hello.txt", message+"\n")
	return message
}

// SkaffoldConfig has the keys of the skaffold examples that the tests replay.
type SkaffoldConfig struct {
	Build struct {
		Artifacts []struct {
			Image  string
			Custom struct {
				BuildCommand string `yaml:"buildCommand"`
			}
		}
	}
	Manifests struct {
		RawYAML []string `yaml:"rawYaml"`
		Hooks   struct {
			After []struct{ Host struct{ Command []string } }
		}
	}
}
