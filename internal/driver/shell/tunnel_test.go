//go:build linux

package shell

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"path/filepath"
	"strings"
	"testing"
)

var perl = []string{"perl"}

// serve answers each connection to a socket whose name needs quoting.
func serve(t *testing.T, answer func(net.Conn)) (socket string) {
	t.Helper()
	socket = filepath.Join(t.TempDir(), "-it's $(a)")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			answer(connection)
			_ = connection.Close()
		}
	}()
	return socket
}

func TestTunnelAndScriptsTakeTurnsOnOneConnection(t *testing.T) {
	shell, connections := localShell(t, "sh")
	socket := serve(t, func(connection net.Conn) {
		received := make([]byte, 3<<20)
		_, _ = io.ReadFull(connection, received)
		_, _ = connection.Write(received)
		_, _ = io.Copy(io.Discard, connection)
	})
	for range 2 {
		tunnel, err := shell.Dial(t.Context(), perl, socket)
		if err != nil {
			t.Fatal(err)
		}
		sent, echoed := make([]byte, 3<<20), make([]byte, 3<<20)
		_, _ = rand.Read(sent)
		if _, err := tunnel.Write(sent); err != nil {
			t.Fatal(err)
		}
		if _, err := io.ReadFull(tunnel, echoed); err != nil || !bytes.Equal(echoed, sent) {
			t.Fatalf("the echo differs, or failed: %v", err)
		}
		if got, err := shell.Run(t.Context(), "echo free"); string(got) != "free\n" || err != nil {
			t.Fatalf("a script after the tunnel gave %q, %v", got, err)
		}
		if _, err := tunnel.Write([]byte("late")); err == nil {
			t.Error("the tunnel took data after a script had ended it")
		}
	}
	if *connections != 1 {
		t.Errorf("%d connections, want 1", *connections)
	}
}

func TestTunnelThatEndsSaysWhyAndRunsNothing(t *testing.T) {
	trap := filepath.Join(t.TempDir(), "ran")
	for want, dial := range map[string]struct {
		perl        []string
		socket      string
		connections int
	}{
		"no such file": {perl, trap, 1},
		"was closed":   {perl, serve(t, func(net.Conn) {}), 1},
		"not found":    {[]string{"no-such-perl"}, trap, 2},
	} {
		shell, connections := localShell(t, "sh")
		tunnel, err := shell.Dial(t.Context(), dial.perl, dial.socket)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = tunnel.Write(touch(trap)) // It may have ended already.
		if _, err := tunnel.Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
		_, err = shell.Run(t.Context(), Command("test", "!", "-e", trap))
		if err != nil || *connections != dial.connections {
			t.Errorf("after %q, data ran as a command or the shell is lost: %v, with %d connections",
				want, err, *connections)
		}
	}
}

func touch(path string) []byte { return []byte("\n" + Command("touch", path) + "\n") }
