package image

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/format/ociarchive"
)

// foreignError describes a file that devload cannot read as an image: what it is, and what to do about it.
type foreignError struct{ what, fix string }

func (e foreignError) Error() string { return "it is " + e.what + "; " + e.fix }

const saveAnImage = "load an archive that `docker save` wrote, or an OCI layout"

func compressedWith(name, command string) foreignError {
	return foreignError{
		what: "compressed with " + name + ", and devload reads only gzip and zstd",
		fix:  "unpack it on the way, as in `" + command + " FILE | devload load -`",
	}
}

func packedAs(name, command string) foreignError {
	return foreignError{
		what: "a " + name + " archive, and devload reads only tar",
		fix:  "unpack it with `" + command + " FILE`, and load the archive or the layout that it holds",
	}
}

// signature is the first bytes of a format.
type signature struct {
	magic  string
	format foreignError
}

// foreignPackings are the compressions and archives that may hold an image, but that devload cannot unpack.
var foreignPackings = []signature{
	{"\xfd7zXZ\x00", compressedWith("xz", "xz -dc")},
	{"\x5d\x00\x00", compressedWith("lzma", "xz -dc")},
	{"BZh", compressedWith("bzip2", "bzip2 -dc")},
	{"\x04\x22\x4d\x18", compressedWith("lz4", "lz4 -dc")},
	{"\x02\x21\x4c\x18", compressedWith("lz4", "lz4 -dc")},
	{"LZIP", compressedWith("lzip", "lzip -dc")},
	{"\x89LZO", compressedWith("lzop", "lzop -dc")},
	{"\x1f\x9d", compressedWith("compress", "gzip -dc")},
	{"PK\x03\x04", packedAs("zip", "unzip")},
	{"7z\xbc\xaf\x27\x1c", packedAs("7z", "7z x")},
	{"Rar!\x1a\x07", packedAs("rar", "unrar x")},
}

var otherFormats = []signature{
	{"\x7fELF", foreignError{"a program", "build an image that holds it, and load that"}},
	{"\x00asm", foreignError{"a wasm binary, which devload reads only from a plain file", "give that file's path"}},
	{"\xff\xfe", foreignError{
		"UTF-16 text, as Windows PowerShell's > writes", "save the image with `docker save -o FILE`",
	}},
	{"hsqs", foreignError{"a squashfs file system", saveAnImage}},
	{"QFI\xfb", foreignError{"a virtual machine's disk", saveAnImage}},
}

func formatAmong(signatures []signature, start []byte) (foreignError, bool) {
	for _, each := range signatures {
		if bytes.HasPrefix(start, []byte(each.magic)) {
			return each.format, true
		}
	}
	return foreignError{}, false
}

// identify recognises a file that is not a tar archive by its first bytes.
func identify(start []byte) foreignError {
	if format, known := formatAmong(foreignPackings, start); known {
		return format
	}
	if format, known := formatAmong(otherFormats, start); known {
		return format
	}
	switch {
	case ociarchive.CompressionOf(start) != ociarchive.Uncompressed:
		return foreignError{"compressed twice", "unpack it once, and load the result"}
	case isText(start):
		return foreignError{
			what: "text, not a tar archive",
			fix:  saveAnImage + "; for Kubernetes manifests, use `devload load --from-manifests`",
		}
	}
	return foreignError{"not a tar archive, nor in any format that devload knows", saveAnImage}
}

func isText(start []byte) bool {
	// The last character may have been cut in two.
	whole := start[:max(0, len(start)-utf8.UTFMax)]
	return !bytes.ContainsRune(start, 0) && !strings.ContainsRune(string(whole), utf8.RuneError)
}

// firstBlock returns the start of a stream, up to the size of a tar header.
func firstBlock(stream io.Reader) []byte {
	start := make([]byte, tarBlock)
	n, _ := io.ReadFull(stream, start) // A failure shows again when the rest is read.
	return start[:n]
}

// mentionFile adds a note to the engine's failure to find an image, if a file or folder has the same name.
// The user may have meant the file, and should learn why it was not loaded.
func mentionFile(source string, engineErr error) error {
	code := problem.CodeOf(engineErr)
	if code != problem.ImageNotFound && code != problem.EngineUnreachable {
		return engineErr
	}
	info, err := os.Stat(source)
	if err != nil {
		return engineErr
	}
	return code.Errorf("cannot load %s: %w\nas the name of an image: %w", source, whyNoImage(source, info), engineErr)
}

func whyNoImage(path string, info os.FileInfo) error {
	if info.IsDir() {
		return foreignError{
			what: "a folder with no oci-layout file",
			fix:  "if it is a project, run `devload build` in it; if it is an unpacked archive, write ./" + path,
		}
	}
	if info.Size() == 0 {
		return foreignError{"an empty file", "save the image again"}
	}
	opened, err := openRegular(anywhere{}, path)
	if err != nil {
		return fmt.Errorf("%w; check its permissions", err)
	}
	defer opened.Close()
	return identify(firstBlock(opened))
}
