//go:build conformance

package conformance

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/devload/devload/integration/harness"
)

// moduleFile writes x.wasm, a WASI program that prints the message and returns from _start.
// It is assembled here so that the tests need no compiler.
func moduleFile(t *testing.T, message string) string {
	t.Helper()
	sized := func(data string) string { return string(binary.AppendUvarint(nil, uint64(len(data)))) + data }
	// Memory starts with one iovec, which points at the message after it.
	length := binary.LittleEndian.AppendUint32(nil, uint32(len(message)))
	memory := slices.Concat([]byte{8, 0, 0, 0}, length, []byte(message))
	const printIt = "\x00\x41\x01\x41\x00\x41\x01\x41\x00\x10\x00\x1a\x0b" // fd_write(1, 0, 1, 0)
	module := "\x00asm\x01\x00\x00\x00" +
		"\x01" + sized("\x02\x60\x04\x7f\x7f\x7f\x7f\x01\x7f\x60\x00\x00") + // Types.
		"\x02" + sized("\x01"+sized("wasi_snapshot_preview1")+sized("fd_write")+"\x00\x00") + // Imports.
		"\x03" + sized("\x01\x01") + // Functions.
		"\x05" + sized("\x01\x00\x01") + // One page of memory.
		"\x07" + sized("\x02"+sized("memory")+"\x02\x00"+sized("_start")+"\x00\x01") + // Exports.
		"\x0a" + sized("\x01"+sized(printIt)) + // Code.
		"\x0b" + sized("\x01\x00\x41\x00\x0b"+sized(string(memory))) + // Data.
		"\x00" + sized(sized("padding")+string(make([]byte, 2<<20))) // To the size of a real program.
	path := filepath.Join(t.TempDir(), "x.wasm")
	harness.Check(t, os.WriteFile(path, []byte(module), 0o644))
	return path
}
