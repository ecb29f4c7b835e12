package krustlet_test

import (
	"io"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/integration/krustlet"
)

func TestOnlyAReturnFromStartSucceeds(t *testing.T) {
	// It imports proc_exit and exports one function, whose code is still to come.
	const module = "\x00asm\x01\x00\x00\x00" + "\x01\x08\x02\x60\x01\x7f\x00\x60\x00\x00" +
		"\x02\x24\x01\x16wasi_snapshot_preview1\x09proc_exit\x00\x00" +
		"\x03\x02\x01\x01" + "\x07\x0a\x01\x06_start\x00\x01"
	const returns, exitsWithZero = "\x0a\x04\x01\x02\x00\x0b", "\x0a\x08\x01\x06\x00\x41\x00\x10\x00\x0b"
	for _, c := range []struct{ name, module, failure string }{
		{"return", module + returns, ""},
		{"exit with 0", module + exitsWithZero, "unable to run module"},
		{"no _start", strings.Replace(module, "_start", "_other", 1) + returns, "does not export _start"},
		{"component", "\x00asm\x0d\x00\x01\x00", "unable to create module"},
	} {
		err := krustlet.Run(t.Context(), []byte(c.module), corev1.Container{}, io.Discard)
		if (err == nil) != (c.failure == "") || err != nil && !strings.Contains(err.Error(), c.failure) {
			t.Errorf("%s: got %v, want %q", c.name, err, c.failure)
		}
	}
}
