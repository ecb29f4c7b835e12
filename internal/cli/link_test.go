//go:build unix

package cli

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// The other tests of the links are in testdata/link.txtar.
func TestRealToolGetsTheSignals(t *testing.T) {
	folder := t.TempDir()
	script := "#!/bin/sh\ntrap 'exit 42' TERM\necho started\nwhile :; do sleep 0.05; done\n"
	if err := os.WriteFile(filepath.Join(folder, "kind"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", folder+":"+os.Getenv("PATH"))
	ends := map[os.Signal]string{syscall.SIGTERM: "exit status 42", syscall.SIGKILL: "signal: killed"}
	for signal, want := range ends {
		command := exec.CommandContext(t.Context(), "devload-main", "kind", "create", "cluster")
		output, err := command.StdoutPipe()
		if err == nil {
			err = command.Start()
		}
		if err != nil {
			t.Fatal(err)
		}
		line, _ := bufio.NewReader(output).ReadString('\n')
		_ = command.Process.Signal(signal)
		_ = command.Wait()
		if got := command.ProcessState.String(); line != "started\n" || got != want {
			t.Errorf("after %q and %s: got %s, want %s", line, signal, got, want)
		}
	}
}
