package machine

import (
	"strings"
	"testing"
)

// FuzzInspection checks that no output from a node causes a panic, or yields a socket that the output does not contain.
func FuzzInspection(f *testing.F) {
	f.Add("hostname a\nprogram /bin/ctr\nsocket /s\nauthorities\nx")
	f.Fuzz(func(t *testing.T, answer string) {
		socket := parse([]byte(answer)).Socket
		if !strings.Contains(answer, socket) || strings.Contains(socket, "\n") {
			t.Errorf("the answer gives the socket %q", socket)
		}
	})
}
