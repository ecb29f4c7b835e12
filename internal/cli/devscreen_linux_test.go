package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	pty "github.com/containerd/console"
	"github.com/hinshun/vt10x"
	"golang.org/x/sys/unix"

	"github.com/devload/devload/internal/cli/terminal"
	"github.com/devload/devload/pkg/event"
)

// window is a terminal emulator in which a shell script runs scripted-dev, with job control.
type window struct {
	t      *testing.T
	master pty.Console
	tty    *os.File
	events *json.Encoder

	mu  sync.Mutex
	raw []byte
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openWindow runs the script. dash, unlike bash, leaves the terminal's mode as a job has left it.
func openWindow(t *testing.T, script string, variables ...string) *window {
	t.Helper()
	t.Parallel()
	master, path, err := pty.NewPty()
	check(t, err)
	check(t, master.Resize(pty.WinSize{Height: 16, Width: 80}))
	tty, err := os.OpenFile(path, os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	scripted, events, err := os.Pipe()
	check(t, err)
	defer scripted.Close()
	shell := exec.CommandContext(t.Context(), "sh", "-mc", script+"\nexec sleep 60")
	shell.Stdin, shell.Stdout, shell.Stderr, shell.ExtraFiles = tty, tty, tty, []*os.File{scripted}
	shell.Env = append(append(os.Environ(), "TERM=xterm", "NO_COLOR="), variables...)
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	check(t, shell.Start())
	w := &window{t: t, master: master, tty: tty, events: json.NewEncoder(events)}
	var reading sync.WaitGroup
	reading.Go(func() { _, _ = io.Copy(w, master) })
	t.Cleanup(func() {
		_ = shell.Wait() // The test's context has ended it, and its job ends with the events.
		_, _ = events.Close(), tty.Close()
		reading.Wait()
		_ = master.Close()
	})
	return w
}

func (w *window) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.raw = append(w.raw, p...)
	return len(p), nil
}

func (w *window) written() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return string(w.raw)
}

// text is what the screen shows.
func (w *window) text() string {
	screen := vt10x.New(vt10x.WithSize(80, 16))
	_, _ = io.WriteString(screen, w.written())
	var lines []string
	for line := range strings.Lines(screen.String()) {
		lines = append(lines, strings.TrimRight(line, " \n"))
	}
	return strings.Trim(strings.Join(lines, "\n"), "\n")
}

func (w *window) emit(events ...event.Event) {
	for _, e := range events {
		check(w.t, w.events.Encode(e))
	}
}

func (w *window) press(keys string) {
	_, err := io.WriteString(w.master, keys)
	check(w.t, err)
}

// await waits until the whole screen matches a pattern.
func (w *window) await(pattern string) {
	w.t.Helper()
	wanted := regexp.MustCompile(`(?s)^` + pattern + `$`)
	for deadline := time.Now().Add(20 * time.Second); !wanted.MatchString(w.text()); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatalf("the screen is\n%s\nwant\n%s", w.text(), pattern)
		}
	}
}

func (w *window) wantLineEditing(want bool) {
	w.t.Helper()
	mode, err := unix.IoctlGetTermios(int(w.tty.Fd()), unix.TCGETS)
	check(w.t, err)
	if echoes, edits := mode.Lflag&unix.ECHO != 0, mode.Lflag&unix.ICANON != 0; echoes != want || edits != want {
		w.t.Errorf("the terminal echoes: %t, and edits lines: %t; want %t", echoes, edits, want)
	}
}

const apiIsReady = "> api  ready\n↑↓ choose  r rebuild api  m mute api  Enter rebuild all  Ctrl-C stop"

func TestRowsStandBelowTheLogs(t *testing.T) {
	w := openWindow(t, "scripted-dev; echo ended")
	w.emit(status(api, event.StateReady), status(web, event.StateStarting))
	for i := range 30 {
		w.emit(podLine(api, "api-a", fmt.Sprint("\x1b[2J\x1b[Hline ", i)))
	}
	w.await(`api.1     \| line 18\n(api.1     \| line \d+\n){11}\n> api      ready\n  website  starting +\d+s\n↑↓.*`)
	w.await(`.*starting +[1-9]\d*s\n.*`)

	w.press("m")
	w.await(`.*> api      ready     \(muted\)\n.*m unmute api .*`)
	w.emit(podLine(api, "api-a", "hidden"), event.Event{Kind: event.PodNews, Image: api, Pod: "api-a", Text: "crashed"},
		status(web, event.StateReady))
	w.await(`.*line 29\npod api-a: crashed\n\n.*website  ready\n.*`)
	w.press("\x1b[Br\r")
	w.await(`.*crashed\nasked for "` + web + `"\nasked for ""\n\n  api [^\n]*\n> website .*`)

	before := w.written()
	time.Sleep(700 * time.Millisecond)
	wantText(t, "what was drawn at rest", strings.TrimPrefix(w.written(), before), "")

	w.press("\x03")
	w.await(`.*asked for ""\nended`)
	w.wantLineEditing(true)
}

func TestRowsFollowTheWindowsWidth(t *testing.T) {
	w := openWindow(t, "scripted-dev", "NO_COLOR=1")
	w.emit(podLine(web, "web-a", "\x1b[31mred"),
		event.Event{Kind: event.Status, Image: api, State: event.StateFailed, Text: strings.Repeat("界", 60)})
	w.await(`web-a \| red\n\n> api  failed    界{30}…\n↑↓ choose .*`)
	check(t, w.master.Resize(pty.WinSize{Height: 16, Width: 35}))
	w.await(`web-a \| red\n\n> api  failed    界{8}…\n↑↓  r rebuild  m mute  Enter all`)
	if colour := regexp.MustCompile(`\x1b\[[0-9;]*m`).FindString(w.written()); colour != "" {
		t.Errorf("NO_COLOR lets %q through", colour)
	}
}

func TestAPipeOrADumbTerminalGetsPlainLines(t *testing.T) {
	for _, script := range []string{"scripted-dev | cat", "TERM=dumb scripted-dev"} {
		t.Run(script, func(t *testing.T) {
			w := openWindow(t, script)
			w.emit(status(api, event.StateBuilding), event.Event{Kind: event.BuildStarted, Image: "api:dev"},
				podLine(api, "api-a", "one"))
			w.await(`api-a \| one`)
			w.press("\r")
			w.await(`api-a \| one\n\nasked for ""`)
			if strings.Contains(w.written(), "\x1b") {
				t.Errorf("it printed %q", w.written())
			}
		})
	}
}

func TestCtrlZAndTheBackgroundLeaveTheTerminalToTheShell(t *testing.T) {
	w := openWindow(t, `scripted-dev; echo stopped; read a; bg >/dev/null; read a; echo "got $a"; fg >/dev/null`)
	w.emit(status(api, event.StateReady))
	w.await(apiIsReady)
	w.wantLineEditing(false)
	w.press("\x1a")
	w.await(`(\s*\[1\][^\n]*\n)?stopped`)
	w.wantLineEditing(true)
	w.press("\r")
	w.emit(podLine(api, "api-a", "behind"))
	w.await(`.*api.1 \| behind`)
	w.wantLineEditing(true)
	w.press("rm\r")
	w.await(`.*behind\nrm\ngot rm\n\n` + apiIsReady)
	w.wantLineEditing(false)
}

func TestAPasswordPromptGetsTheTerminal(t *testing.T) {
	w := openWindow(t, "scripted-dev")
	w.emit(status(api, event.StateReady))
	w.await(apiIsReady)
	ask := func(prompt string) {
		t.Helper()
		fmt.Fprint(w.tty, prompt)
		w.press("rm\r")
		time.Sleep(200 * time.Millisecond) // devload has its chance to take the password.
		if left, err := unix.IoctlGetInt(int(w.tty.Fd()), unix.TIOCINQ); left != len("rm\n") {
			t.Fatalf("%d bytes of the password are left: %v", left, err)
		}
		_, err := w.tty.Read(make([]byte, 100))
		check(t, err)
	}

	w.emit(event.Event{Kind: event.Prompt, Node: "a"})
	w.await(``)
	w.wantLineEditing(true)
	ask("announced: ")
	w.emit(event.Event{Kind: event.Step, Node: "a"})
	w.await("announced: rm\n\n" + apiIsReady)

	// This is what sudo does in a project's command, of which no event warns.
	mode, err := unix.IoctlGetTermios(int(w.tty.Fd()), unix.TCGETS)
	check(t, err)
	silent := *mode
	silent.Lflag &^= unix.ECHO | unix.ECHONL
	check(t, unix.IoctlSetTermios(int(w.tty.Fd()), unix.TCSETS, &silent))
	ask("unannounced:")
	w.await("announced: rm\nunannounced:")
	fmt.Fprintln(w.tty)
	check(t, unix.IoctlSetTermios(int(w.tty.Fd()), unix.TCSETS, mode))
	w.await("announced: rm\nunannounced:\n\n" + apiIsReady)
}

// A prompt that Ctrl-C ends puts back the mode that it found, which may be after the rows have closed.
func TestTheLastCloseRestoresTheTerminalAgain(t *testing.T) {
	w := openWindow(t, "")
	footer := terminal.NewFooter(terminal.Options{
		Screen: w.tty, Keys: w.tty, Copy: io.Discard, Lines: boardOf().lines,
	})
	if footer == nil {
		t.Skip("TERM is dumb")
	}
	footer.Lend(false)
	w.wantLineEditing(false)
	found, err := unix.IoctlGetTermios(int(w.tty.Fd()), unix.TCGETS)
	check(t, err)
	footer.Close()
	check(t, unix.IoctlSetTermios(int(w.tty.Fd()), unix.TCSETS, found))
	footer.Close()
	w.wantLineEditing(true)
}
