//go:build wine

package windows

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

// project is a folder on the Windows machine in which its user runs devload.
type project struct {
	t        *testing.T
	name     string // Of the folder, and so of the image. No other test has it.
	folder   string // A Windows path.
	env      []string
	programs []string // The folders to put on PATH.
	stdin    io.Reader
}

// emptyProject is on another drive than the user's profile, in a path with a space and a letter outside ASCII.
func emptyProject(t *testing.T) *project {
	t.Helper()
	name := unique("app")
	p := &project{t: t, name: name, folder: `D:\Zoë's projects\` + name}
	check(t, os.MkdirAll(machine.Path(p.folder), 0o755))
	return p
}

// newProject has three layers: busybox, dependencies that no node has seen, and the message that it prints.
func newProject(t *testing.T, message string) *project {
	t.Helper()
	p := emptyProject(t)
	p.write("Dockerfile", crlf(
		"FROM "+lab.BaseImage,
		"COPY dependencies /",
		"COPY message.txt /",
		`CMD ["cat", "/message.txt"]`,
	))
	dependencies := make([]byte, 3<<20)
	_, _ = rand.Read(dependencies) // It never fails.
	p.write("dependencies", string(dependencies))
	p.write("message.txt", message)
	return p
}

// crlf ends each line as Windows' editors do.
func crlf(lines ...string) string { return strings.Join(lines, "\r\n") + "\r\n" }

func (p *project) image() string { return p.name + ":dev" }

// path returns the Windows path of a file in the project.
func (p *project) path(name string) string { return p.folder + `\` + name }

func (p *project) write(name, content string) {
	p.t.Helper()
	check(p.t, writeOnMachine(p.path(name), []byte(content)))
}

// docker runs the lab's own docker command in the project's folder. The Windows machine has none.
func (p *project) docker(args ...string) {
	p.t.Helper()
	cmd := theLab.Engine.Docker(p.t.Context(), args...)
	cmd.Dir = machine.Path(p.folder)
	check(p.t, process.Run(cmd))
}

// with returns the same project with more environment variables.
func (p *project) with(env ...string) *project {
	changed := *p
	changed.env = slices.Concat(p.env, env)
	return &changed
}

// withPrograms returns the same project with one more folder on PATH.
func (p *project) withPrograms(folder string) *project {
	changed := *p
	changed.programs = append(slices.Clone(p.programs), folder)
	return &changed
}

// withStandIn compiles standin/NAME, and returns the same project with NAME.exe on PATH.
func (p *project) withStandIn(name string) *project {
	p.t.Helper()
	_, err := installStandIn(p.t.Context(), name)
	check(p.t, err)
	return p.withPrograms(standInFolder(name))
}

func (p *project) reading(stdin io.Reader) *project {
	changed := *p
	changed.stdin = stdin
	return &changed
}

// command prepares any Windows program as this user would run it.
func (p *project) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := machine.Command(ctx, p.folder, program, args...)
	cmd.Env = append(cmd.Env, "WINEPATH="+strings.Join(p.programs, ";"))
	cmd.Env = append(cmd.Env, p.env...)
	cmd.Stdin = p.stdin
	return cmd
}

// commandLimit makes a hang fail one test, and leaves a busy machine time to compile Go's runtime.
const commandLimit = 10 * time.Minute

// tryProgram runs a Windows program to its end, whatever its exit status.
func (p *project) tryProgram(program string, args ...string) outcome {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), commandLimit)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := p.command(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	check(p.t, cmd.Start())
	_ = cmd.Wait() // The status tells.
	return outcome{t: p.t, stdout: stdout.String(), stderr: stderr.String(), status: cmd.ProcessState.ExitCode()}
}

// try runs devload, which may fail.
func (p *project) try(args ...string) outcome {
	p.t.Helper()
	return p.tryProgram(devloadProgram, args...)
}

// run runs devload, which must succeed.
func (p *project) run(args ...string) outcome {
	p.t.Helper()
	return p.try(args...).wantStatus(0)
}

// load runs a command that loads one image, and returns what it reports of that.
func (p *project) load(args ...string) loadedImage {
	p.t.Helper()
	result := p.run(append(args, "-o", "json")...)
	images := decode[struct{ Images []loadedImage }](result).Images
	if len(images) != 1 || len(images[0].Nodes) == 0 {
		p.t.Fatalf("devload did not report one image on some node:\n%s", result.stdout)
	}
	return images[0]
}
