// Package wasm distinguishes WebAssembly modules from components.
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

// Platform returns the platform to assume for a binary that names none.
func Platform() ocispec.Platform { return ocispec.Platform{OS: "wasip1", Architecture: "wasm"} }

// A binary starts with the magic, and then two bytes each for its version and its layer.
const (
	magic                 = "\x00asm"
	headerSize            = 8
	moduleVersionAndLayer = "\x01\x00\x00\x00"
	componentLayer        = "\x01\x00"
)

// ErrNotWasm means that a file is neither kind.
var ErrNotWasm = errors.New("it is neither a WebAssembly module nor a component")

// KindOf reads the header. A component's version may still change, so only its layer is compared.
func KindOf(binary io.Reader) (Kind, error) {
	header := make([]byte, headerSize)
	_, err := io.ReadFull(binary, header)
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "", ErrNotWasm
	case err != nil:
		return "", err
	case !bytes.HasPrefix(header, []byte(magic)):
		return "", ErrNotWasm
	case bytes.HasSuffix(header, []byte(moduleVersionAndLayer)):
		return Module, nil
	case bytes.HasSuffix(header, []byte(componentLayer)):
		return Component, nil
	}
	return "", ErrNotWasm
}

// Check is like KindOf, but also fails if the file is truncated.
func Check(binary *io.SectionReader) (Kind, error) {
	kind, err := KindOf(io.NewSectionReader(binary, 0, binary.Size()))
	if err != nil {
		return kind, err
	}
	const maxSections = 1 << 20 // This bounds the work on a file of countless empty sections.
	offset := int64(headerSize)
	for range maxSections {
		if offset >= binary.Size() {
			break
		}
		end, ok := sectionEnd(binary, offset)
		if !ok || end > binary.Size() {
			return kind, errors.New("it is a truncated WebAssembly binary")
		}
		offset = end
	}
	return kind, nil
}

// sectionEnd reads the head of a section, which is one byte of ID and a length of up to five bytes.
func sectionEnd(binary io.ReaderAt, start int64) (end int64, ok bool) {
	const idSize, maxLengthSize = 1, 5
	head := make([]byte, idSize+maxLengthSize)
	n, _ := binary.ReadAt(head, start) // The head of the last section may be shorter than the longest.
	if n < idSize {
		return 0, false
	}
	length, lengthSize := encoding.Uvarint(head[idSize:n])
	if lengthSize <= 0 {
		return 0, false
	}
	return start + idSize + int64(lengthSize) + int64(length), true
}
