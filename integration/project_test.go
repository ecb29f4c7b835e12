//go:build integration

package integration

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/devload/devload/integration/lab"
)

// project is a folder in which a user runs devload, with a cache and configuration of their own.
type project struct {
	t     *testing.T
	dir   string
	name  string // Of the folder, and so of the image. No other test has it.
	env   []string
	stdin io.Reader
	adopt func(*exec.Cmd) *exec.Cmd // Makes another user run the commands.
}

func unique(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

func emptyProject(t *testing.T) *project {
	t.Helper()
	home := t.TempDir()
	p := &project{
		t:    t,
		name: unique(projectPrefix()),
		env:  []string{"XDG_CACHE_HOME=" + home + "/cache", "XDG_CONFIG_HOME=" + home + "/config", goCache()},
	}
	p.dir = filepath.Join(home, p.name)
	check(t, os.Mkdir(p.dir, 0o755))
	return p
}

// goCache keeps the go command on the machine's cache, which XDG_CACHE_HOME would move too.
var goCache = sync.OnceValue(func() string {
	// Tests that need go will say so.
	folder, _ := exec.CommandContext(context.Background(), "go", "env", "GOCACHE").Output()
	return "GOCACHE=" + strings.TrimSpace(string(folder))
})

func exampleProject(t *testing.T, example string) *project {
	t.Helper()
	p := emptyProject(t)
	check(t, os.CopyFS(p.dir, os.DirFS(filepath.Join("..", "examples", example))))
	return p
}

// newProject has three layers: busybox, dependencies that no node has seen, and the message that it prints.
func newProject(t *testing.T, message string) *project {
	t.Helper()
	p := emptyProject(t)
	p.write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY dependencies /\nCOPY message.txt /\n"+
		"CMD [\"cat\", \"/message.txt\"]\n")
	p.dependOn(dependenciesSize)
	p.say(message)
	return p
}

const dependenciesSize = 300_000

func (p *project) dependOn(size int) { p.write("dependencies", noise(size)) }

func (p *project) say(message string)      { p.write("message.txt", message+"\n") }
func (p *project) image() string           { return p.name + ":dev" }
func (p *project) fullName() string        { return "docker.io/library/" + p.image() }
func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

func (p *project) write(name, content string) {
	p.t.Helper()
	writeFile(p.t, p.path(name), content)
}

// with returns the same project with more environment variables.
func (p *project) with(env ...string) *project {
	changed := *p
	changed.env = slices.Concat(p.env, env)
	return &changed
}

// in returns the same project for a subtest.
func (p *project) in(t *testing.T) *project {
	t.Helper()
	changed := *p
	changed.t = t
	return &changed
}

func (p *project) reading(stdin io.Reader) *project {
	changed := *p
	changed.stdin = stdin
	return &changed
}

// program prepares any program as this user would run it.
func (p *project) program(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.t.Context(), name, args...)
	if p.adopt != nil {
		cmd = p.adopt(cmd)
	}
	cmd.Dir, cmd.Stdin, cmd.Env = p.dir, p.stdin, append(cmd.Environ(), p.env...)
	return cmd
}

func (p *project) command(args ...string) *exec.Cmd {
	return p.program(os.Getenv(lab.BinaryVariable), args...)
}

type outcome struct {
	t              *testing.T
	stdout, stderr string
	status         int
}

func (p *project) try(args ...string) outcome {
	p.t.Helper()
	return p.start(p.command(args...))()
}

// start returns the function that waits for the command.
func (p *project) start(cmd *exec.Cmd) (wait func() outcome) {
	p.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	check(p.t, cmd.Start())
	return func() outcome {
		_ = cmd.Wait() // The status tells.
		noteImages(p.t)
		return outcome{p.t, stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	}
}

func (p *project) run(args ...string) outcome {
	p.t.Helper()
	return p.try(args...).wantStatus(0)
}

// load runs a command that loads, and returns its JSON.
func (p *project) load(args ...string) report {
	p.t.Helper()
	return p.run(append(args, "-o", "json")...).report()
}

func (o outcome) wantStatus(status int, messages ...string) outcome {
	o.t.Helper()
	if o.status != status {
		o.t.Fatalf("exit status %d, want %d\n%s%s", o.status, status, o.stdout, o.stderr)
	}
	wantText(o.t, o.stderr, messages...)
	return o
}

func decode[Document any](o outcome) (document Document) {
	o.t.Helper()
	if err := json.Unmarshal([]byte(o.stdout), &document); err != nil {
		o.t.Fatalf("the output is not one JSON document: %v\n%s%s", err, o.stdout, o.stderr)
	}
	return document
}

func (o outcome) report() report {
	o.t.Helper()
	return decode[report](o)
}

// report spells out the JSON contract, apart from the code that prints it.
type report struct {
	Cluster struct{ Type, Name, Context string }
	Images  []struct {
		Name, ID, Ref string
		Nodes         []nodeReport
	}
	Error, ErrorCode string
}

type nodeReport struct {
	Name, Status, ID, Reason, Error, Pod string
	BytesSent, BytesToSend               int64
	LayersSent, LayersPatched            int
}

// want checks every image on every node.
func (r report) want(t *testing.T, status string, layersSent int) report {
	t.Helper()
	if len(r.Images) == 0 || len(r.Images[0].Nodes) == 0 {
		t.Fatalf("the report is empty: %+v", r)
	}
	for _, image := range r.Images {
		for _, node := range image.Nodes {
			sentOtherwise := node.LayersSent != layersSent || (node.BytesSent == 0) != (layersSent == 0)
			if node.Status != status || layersSent != anyLayers && sentOtherwise {
				t.Errorf("%s: %+v, want %s with %d layers sent", image.Name, node, status, layersSent)
			}
		}
	}
	return r
}

// anyLayers is for a first load, since another test may have brought the base layer.
const anyLayers = -1
