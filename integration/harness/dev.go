//go:build linux

package harness

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"
)

// DevLoop is a running `devload dev`.
type DevLoop struct {
	t    *testing.T
	Cmd  *exec.Cmd
	Log  string // The file of both its streams.
	Keys io.Writer
	Seen int
}

// Dev starts `devload dev`.
func (p *Project) Dev(flags ...string) *DevLoop {
	p.T.Helper()
	return p.Follow(p.Command(append([]string{"dev"}, flags...)...))
}

// Follow starts any command that runs `devload dev`.
func (p *Project) Follow(cmd *exec.Cmd) *DevLoop {
	p.T.Helper()
	log, err := os.Create(filepath.Join(p.T.TempDir(), "log"))
	Check(p.T, err)
	defer log.Close()
	d := &DevLoop{t: p.T, Cmd: cmd, Log: log.Name()}
	d.Cmd.Stdout, d.Cmd.Stderr = log, log
	d.Keys, err = d.Cmd.StdinPipe()
	Check(p.T, err)
	Check(p.T, d.Cmd.Start())
	p.T.Cleanup(func() { _ = d.Cmd.Wait() }) // The test's context has ended it.
	return d
}

// Await reads on to the next match, and returns its groups.
func (d *DevLoop) Await(pattern string) []string {
	d.t.Helper()
	wanted := regexp.MustCompile("(?m)" + pattern)
	for deadline := time.Now().Add(90 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		unread := ReadFile(d.t, d.Log)[d.Seen:]
		if at := wanted.FindStringIndex(unread); at != nil {
			d.Seen += at[1]
			return wanted.FindStringSubmatch(unread)
		}
	}
	d.t.Fatalf("no %q after byte %d of:\n%s", pattern, d.Seen, ReadFile(d.t, d.Log))
	return nil
}

// AwaitAll reads on past the next match of each pattern, in whatever order they come.
func (d *DevLoop) AwaitAll(patterns ...string) {
	d.t.Helper()
	start, end := d.Seen, d.Seen
	for _, pattern := range patterns {
		d.Seen = start
		d.Await(pattern)
		end = max(end, d.Seen)
	}
	d.Seen = end
}

// Interrupt presses Ctrl-C, and checks the exit status.
func (d *DevLoop) Interrupt() {
	d.t.Helper()
	Check(d.t, d.Cmd.Process.Signal(os.Interrupt))
	_ = d.Cmd.Wait() // The caller checks the exit status.
	WantEqual(d.t, "the status after Ctrl-C", d.Cmd.ProcessState.ExitCode(), 130)
}
