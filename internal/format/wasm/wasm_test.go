package wasm

import (
	"bytes"
	"io"
	"testing"
)

func check(binary []byte) (Kind, error) {
	return Check(io.NewSectionReader(bytes.NewReader(binary), 0, int64(len(binary))))
}

// FuzzCheck checks that a valid binary is refused once its last byte is removed.
func FuzzCheck(f *testing.F) {
	f.Add([]byte("\x00asm\x01\x00\x00\x00\x00\x02\x01a"))
	f.Add([]byte("\x00asm\x0d\x00\x01\x00\x01\xff\xff\xff\xff\x7f"))
	f.Fuzz(func(t *testing.T, binary []byte) {
		if _, err := check(binary); err != nil {
			return
		}
		if kind, err := check(binary[:len(binary)-1]); err == nil {
			t.Errorf("%q is a whole %s without its last byte too", binary, kind)
		}
	})
}
