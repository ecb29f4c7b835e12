// Package wasm tells WebAssembly's binary forms apart.
package wasm

import (
	"bytes"
	encoding "encoding/binary"
	"errors"
	"io"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Kind is what a binary is.
type Kind string

// The kinds of binary.
const (
	Module    Kind = "module"
	Component Kind = "component"
)

// Platform is that of a binary which names none.
func Platform() ocispec.Platform { return ocispec.Platform{OS: "wasip1", Architecture: "wasm"} }

const magic = "\x00asm"

// ErrNotWasm means that a file is neither kind.
var ErrNotWasm = errors.New("it is neither a WebAssembly module nor a component")

// KindOf reads the header: the magic, a version, and a layer. A component's version may change, so its layer decides.
func KindOf(binary io.Reader) (Kind, error) {
	header := make([]byte, 8)
	if _, err := io.ReadFull(binary, header); err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return "", err
	} else if err == nil && bytes.HasPrefix(header, []byte(magic)) {
		switch {
		case string(header[4:]) == "\x01\x00\x00\x00":
			return Module, nil
		case string(header[6:]) == "\x01\x00":
			return Component, nil
		}
	}
	return "", ErrNotWasm
}

// Check is KindOf for a whole file, which must also end where its last section does.
func Check(binary *io.SectionReader) (Kind, error) {
	kind, err := KindOf(io.NewSectionReader(binary, 0, binary.Size()))
	const maxSections = 1 << 20
	offset := int64(8)
	for range maxSections {
		if err != nil || offset >= binary.Size() {
			break
		}
		var head [6]byte // An ID and a length of up to five bytes.
		n, _ := binary.ReadAt(head[:], offset)
		length, width := encoding.Uvarint(head[1:max(n, 1)])
		if offset += 1 + int64(width) + int64(length); width <= 0 || offset > binary.Size() {
			err = errors.New("it is a truncated WebAssembly binary")
		}
	}
	return kind, err
}
