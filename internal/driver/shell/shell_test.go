//go:build unix

package shell

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func localShell(t *testing.T, command ...string) (shell *Shell, connections *int) {
	t.Helper()
	connections = new(int)
	shell = New(Program(command...), func(context.Context, func(Script) ([]byte, error)) error {
		*connections++
		return nil
	})
	t.Cleanup(shell.Close)
	return shell, connections
}

func TestWordsStayText(t *testing.T) {
	shell, connections := localShell(t, "sh")
	rapid.Check(t, func(rt *rapid.T) {
		word := rapid.StringMatching("[-a '\"`$(){};&|<>*\\\\!#~é\t]{0,12}").Draw(rt, "word")
		if got, err := shell.Run(t.Context(), Command("printf", "%s", word)); string(got) != word || err != nil {
			rt.Fatalf("got %q, %v", got, err)
		}
	})
	if *connections != 1 {
		t.Errorf("%d connections, want 1", *connections)
	}
	if _, err := shell.Run(t.Context(), Command("echo", "a\nb")); err == nil {
		t.Error("a line break was accepted")
	}
}

func TestFailureKeepsItsStatusAndMessage(t *testing.T) {
	shell, _ := localShell(t, "sh")
	_, err := shell.Run(t.Context(), "echo why >&2; exit 3")
	if exit, ok := errors.AsType[*ExitError](err); !ok || *exit != (ExitError{3, "why"}) {
		t.Errorf("got %v", err)
	}
}

func TestUnreadInputIsNeverRun(t *testing.T) {
	shell, connections := localShell(t, "sh")
	trap := filepath.Join(t.TempDir(), "ran")
	_, err := shell.Feed(t.Context(), "false", func(to io.Writer) error {
		_, err := io.WriteString(to, strings.Repeat("\n"+string(Command("touch", trap)), 10_000))
		return err
	})
	if err == nil {
		t.Error("the script's failure was lost")
	}
	if got, err := shell.Run(t.Context(), "echo again"); string(got) != "again\n" || *connections != 2 {
		t.Errorf("got %q, %v after %d admissions", got, err, *connections)
	}
	if _, err := os.Stat(trap); err == nil {
		t.Error("input ran as a command")
	}
}

func TestShellThatDoesNotStartSaysWhy(t *testing.T) {
	shell, _ := localShell(t, "sh", "-c", "echo Permission denied >&2; exit 255")
	if _, err := shell.Run(t.Context(), "true"); err == nil || err.Error() != "Permission denied" {
		t.Errorf("got %v", err)
	}
}
