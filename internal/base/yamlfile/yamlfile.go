// Package yamlfile reads YAML and JSON as people save them, with limits, and
// with errors that give the file and line.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/devload/devload/internal/base/problem"
)

// Document is one document of a file.
type Document struct {
	File  string
	Root  *yaml.Node
	Whole *yaml.Node // Root, with the comments around it.
}

// Read returns the documents that are not empty. limit is in bytes.
func Read(file string, from io.Reader, limit int) ([]Document, error) {
	text, err := readText(file, from, limit)
	if err != nil {
		return nil, err
	}
	if countEntries(text) > maxEntries {
		return nil, problem.Config.Errorf("%s has more than %d entries, the limit for one file; split it",
			file, maxEntries)
	}
	nextDocument := parse(text)
	var documents []Document
	var expanded expansion
	for {
		whole, err := nextDocument()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, withPlace(file, err)
		}
		if len(whole.Content) == 0 || whole.Content[0].Tag == "!!null" {
			continue
		}
		document := Document{File: file, Root: whole.Content[0], Whole: whole}
		if err := expanded.add(document, document.Root, 0); err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

// ReadProjectFile is Read for a file that describes a project.
func ReadProjectFile(path string) ([]Document, error) {
	text, err := ReadProjectText(path)
	if err != nil {
		return nil, err
	}
	return Read(path, bytes.NewReader(text), len(text))
}

// ReadProjectText returns such a file as UTF-8, whatever its format.
func ReadProjectText(path string) ([]byte, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, problem.Config.Errorf("%w; check the path", err)
	}
	defer opened.Close()
	return readText(path, opened, MaxProjectSize)
}

// readText returns UTF-8. The file may also be UTF-16 with a byte-order mark, as Windows PowerShell writes it.
func readText(file string, from io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(from, int64(limit)+1))
	if err != nil {
		return nil, problem.Config.Errorf("read %s: %w", file, err)
	}
	if len(data) > limit {
		return nil, problem.Config.Errorf("%s is larger than %d MiB, the limit for such a file", file, limit>>20)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, problem.Config.Errorf("read %s: %w", file, err)
	}
	// Files that were joined with cat can have a byte-order mark at the start of any line.
	return bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")), nil
}

// parse returns a function that gives one document at each call, and then io.EOF.
func parse(text []byte) func() (*yaml.Node, error) {
	if isJSON(text) {
		return newJSONParser(text).document
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	return func() (*yaml.Node, error) {
		whole := &yaml.Node{}
		return whole, decoder.Decode(whole)
	}
}

// Resolve follows an alias.
func Resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// Errorf returns an error that starts with a node's file and line.
func (d Document) Errorf(node *yaml.Node, format string, args ...any) error {
	return problem.Config.Errorf("%s: %s", d.Place(node), fmt.Sprintf(format, args...))
}

// Place is FILE:LINE.
func (d Document) Place(node *yaml.Node) string { return fmt.Sprintf("%s:%d", d.File, node.Line) }

var (
	linePrefix  = regexp.MustCompile(`^line (\d+): `)
	syntaxError = regexp.MustCompile(
		`^(line \d+: )?(found |did not find|could not find|mapping values|block sequence)`)
)

// withPlace rewrites the YAML library's error as FILE:LINE: TEXT.
func withPlace(file string, err error) error {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	if mismatch, ok := errors.AsType[*yaml.TypeError](err); ok {
		text = mismatch.Errors[0]
	}
	if syntaxError.MatchString(text) {
		if !linePrefix.MatchString(text) {
			text = "line 1: " + text // The parser leaves out only that number.
		}
		text += "; check the indentation, and look for a tab or a no-break space"
	}
	if match := linePrefix.FindStringSubmatch(text); match != nil {
		return problem.Config.Errorf("%s:%s: %s", file, match[1], text[len(match[0]):])
	}
	return problem.Config.Errorf("%s: %s", file, text)
}
