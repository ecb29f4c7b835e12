//go:build wine

package windows

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/harness"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

// project is a folder on the Windows machine in which its user runs devload.
type project struct {
	t        *testing.T
	name     string // The unique name of the folder, and so of the image.
	folder   string // A Windows path.
	env      []string
	programs []string // The folders to put on PATH.
	stdin    io.Reader
}

// emptyProject is on another drive than the user's profile, in a path with a space and a letter outside ASCII.
func emptyProject(t *testing.T) *project {
	t.Helper()
	name := harness.Unique("app")
	p := &project{t: t, name: name, folder: `D:\Zoë's projects\` + name}
	harness.Check(t, os.MkdirAll(machine.Path(p.folder), 0o755))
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
	p.write("dependencies", harness.Noise(3<<20))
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
	harness.Check(p.t, writeOnMachine(p.path(name), []byte(content)))
}

// docker runs the lab's own docker command in the project's folder. The Windows machine has none.
func (p *project) docker(args ...string) {
	p.t.Helper()
	cmd := harness.Lab.Engine.Docker(p.t.Context(), args...)
	cmd.Dir = machine.Path(p.folder)
	harness.Check(p.t, process.Run(cmd))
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

// withFake compiles fake/NAME, and returns the same project with NAME.exe on PATH.
func (p *project) withFake(name string) *project {
	p.t.Helper()
	_, err := installFake(p.t.Context(), name)
	harness.Check(p.t, err)
	return p.withPrograms(fakeFolder(name))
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
func (p *project) tryProgram(program string, args ...string) harness.Outcome {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), commandLimit)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := p.command(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	harness.Check(p.t, cmd.Start())
	_ = cmd.Wait() // The caller checks the exit status.
	return harness.Outcome{
		T: p.t, Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode(),
	}
}

// try runs devload, which may fail.
func (p *project) try(args ...string) harness.Outcome {
	p.t.Helper()
	return p.tryProgram(devloadProgram, args...)
}

// run runs devload, which must succeed.
func (p *project) run(args ...string) harness.Outcome {
	p.t.Helper()
	return p.try(args...).WantStatus(0)
}

// load runs a command that must load one image, and returns its JSON.
func (p *project) load(args ...string) harness.Report {
	p.t.Helper()
	result := p.run(append(args, "-o", "json")...)
	report := result.Report()
	if len(report.Images) != 1 || len(report.Images[0].Nodes) == 0 {
		p.t.Fatalf("devload did not report one image on some node:\n%s", result.Stdout)
	}
	return report
}
