//go:build linux

package harness

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/devload/devload/integration/lab"
)

// Project is a folder in which a user runs devload, with a cache and configuration of their own.
type Project struct {
	T     *testing.T
	Dir   string
	Name  string // The unique name of the folder, and so of the image.
	Env   []string
	stdin io.Reader
	Adopt func(*exec.Cmd) *exec.Cmd // Makes another user run the commands.
}

// Unique returns a name that no other test has.
func Unique(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

// EmptyProject makes a project with no files.
func EmptyProject(t *testing.T) *Project {
	t.Helper()
	home := t.TempDir()
	p := &Project{
		T:    t,
		Name: Unique(projectPrefix()),
		Env:  []string{"XDG_CACHE_HOME=" + home + "/cache", "XDG_CONFIG_HOME=" + home + "/config", goCache()},
	}
	p.Dir = filepath.Join(home, p.Name)
	Check(t, os.Mkdir(p.Dir, 0o755))
	return p
}

// goCache keeps the go command on the machine's cache, which XDG_CACHE_HOME would move too.
var goCache = sync.OnceValue(func() string {
	// Tests that need go will say so.
	folder, _ := exec.CommandContext(context.Background(), "go", "env", "GOCACHE").Output()
	return "GOCACHE=" + strings.TrimSpace(string(folder))
})

// Image is the name of the project's image.
func (p *Project) Image() string { return p.Name + ":dev" }

// FullName is the name of the project's image on a node.
func (p *Project) FullName() string { return "docker.io/library/" + p.Image() }

// Path returns the path of a file of the project.
func (p *Project) Path(name string) string { return filepath.Join(p.Dir, name) }

// Write writes a file of the project.
func (p *Project) Write(name, content string) {
	p.T.Helper()
	WriteFile(p.T, p.Path(name), content)
}

// With returns the same project with more environment variables.
func (p *Project) With(env ...string) *Project {
	changed := *p
	changed.Env = slices.Concat(p.Env, env)
	return &changed
}

// In returns the same project for a subtest.
func (p *Project) In(t *testing.T) *Project {
	t.Helper()
	changed := *p
	changed.T = t
	return &changed
}

// Reading returns the same project with standard input for its commands.
func (p *Project) Reading(stdin io.Reader) *Project {
	changed := *p
	changed.stdin = stdin
	return &changed
}

// Program prepares any program as this user would run it.
func (p *Project) Program(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.T.Context(), name, args...)
	if p.Adopt != nil {
		cmd = p.Adopt(cmd)
	}
	cmd.Dir, cmd.Stdin, cmd.Env = p.Dir, p.stdin, append(cmd.Environ(), p.Env...)
	return cmd
}

// Command prepares a command of devload.
func (p *Project) Command(args ...string) *exec.Cmd {
	return p.Program(os.Getenv(lab.BinaryVariable), args...)
}

// Try runs devload, which may fail.
func (p *Project) Try(args ...string) Outcome {
	p.T.Helper()
	return p.Start(p.Command(args...))()
}

// Start returns the function that waits for the command.
func (p *Project) Start(cmd *exec.Cmd) (wait func() Outcome) {
	p.T.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	Check(p.T, cmd.Start())
	return func() Outcome {
		_ = cmd.Wait() // The caller checks the exit status.
		noteImages(p.T)
		return Outcome{p.T, stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	}
}

// Run runs devload, which must succeed.
func (p *Project) Run(args ...string) Outcome {
	p.T.Helper()
	return p.Try(args...).WantStatus(0)
}

// Load runs a command that loads, and returns its JSON.
func (p *Project) Load(args ...string) Report {
	p.T.Helper()
	return p.Run(append(args, "-o", "json")...).Report()
}

// Edit replaces text that the file must contain.
func (p *Project) Edit(file, old, replacement string) {
	p.T.Helper()
	text := ReadFile(p.T, p.Path(file))
	WantText(p.T, text, old)
	p.Write(file, strings.ReplaceAll(text, old, replacement))
}

// InNamespace gives the user a kubeconfig of their own, whose context has that namespace.
func (p *Project) InNamespace(namespace string) *Project {
	p.T.Helper()
	WriteFile(p.T, p.Kubeconfig(), ReadFile(p.T, Lab.Cluster.Kubeconfig))
	p = p.With("KUBECONFIG=" + p.Kubeconfig())
	p.Shell("kubectl config set-context --current --namespace " + namespace).WantStatus(0)
	return p
}

// Kubeconfig is the path for a kubeconfig of the user's own.
func (p *Project) Kubeconfig() string { return p.Path("../kubeconfig") }

// SaveByRename writes as many editors do.
func (p *Project) SaveByRename(name, content string) {
	p.T.Helper()
	p.Write(name+"~", content)
	Check(p.T, os.Rename(p.Path(name+"~"), p.Path(name)))
}

// WriteAll writes files in which NAME stands for the project's name, which no other test has.
func (p *Project) WriteAll(files map[string]string) *Project {
	p.T.Helper()
	for name, content := range files {
		p.Write(name, strings.ReplaceAll(content, "NAME", p.Name))
	}
	return p
}

// Linked puts devload first on PATH under the names of these tools, and changes nothing else.
func (p *Project) Linked(tools ...string) *Project {
	p.T.Helper()
	folder := p.T.TempDir()
	p.Run(append([]string{"link", folder}, tools...)...)
	return p.With("PATH=" + folder + ":" + os.Getenv("PATH"))
}

// Refused runs a load that must fail with a code.
func (p *Project) Refused(code string, args ...string) Outcome {
	p.T.Helper()
	failed := p.Try(append(args, "-o", "json")...).WantStatus(1)
	if got := failed.Report().ErrorCode; got != code {
		p.T.Errorf("the code is %q, want %q\n%s", got, code, failed.Stderr)
	}
	return failed
}

// The tests of this file are about the edits that BuildKit misses by itself.

// WriteAtFixedTime writes a file as unpacking a reproducible archive does.
func (p *Project) WriteAtFixedTime(name, content string) {
	p.T.Helper()
	p.Write(name, content)
	fixed := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	Check(p.T, os.Chtimes(p.Path(name), fixed, fixed))
}

// Installed puts devload on the PATH of the programs that the user runs.
func (p *Project) Installed() *Project {
	p.T.Helper()
	folder, path := p.T.TempDir(), os.Getenv("PATH")
	Check(p.T, os.Symlink(os.Getenv(lab.BinaryVariable), filepath.Join(folder, "devload")))
	for _, entry := range p.Env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			path = value
		}
	}
	return p.With("PATH=" + folder + ":" + path)
}

// Shell runs a line in bash, which stops at the first failure.
func (p *Project) Shell(line string) Outcome {
	p.T.Helper()
	return p.Start(p.Program("bash", "-eo", "pipefail", "-c", line))()
}

// WithPrograms returns the project with only these scripts and the given PATH.
func (p *Project) WithPrograms(path string, scripts map[string]string) *Project {
	p.T.Helper()
	folder := Unique("bin")
	for name, script := range scripts {
		p.Write("script", "#!/bin/sh\n"+script)
		Output(p.T, p.Program("install", "-D", "script", folder+"/"+name))
	}
	return p.With("PATH=" + p.Path(folder) + ":" + path)
}
