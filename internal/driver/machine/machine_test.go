package machine

import (
	"strings"
	"testing"
)

// FuzzInspection holds that no answer of a node panics, or yields a socket that the answer does not hold.
func FuzzInspection(f *testing.F) {
	f.Add("hostname a\nprogram /bin/ctr\nsocket /s\nauthorities\nx")
	f.Fuzz(func(t *testing.T, answer string) {
		socket := parse([]byte(answer)).Socket
		if !strings.Contains(answer, socket) || strings.Contains(socket, "\n") {
			t.Errorf("the answer gives the socket %q", socket)
		}
	})
}
