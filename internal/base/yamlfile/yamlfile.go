// Package yamlfile reads YAML and JSON as people save them, with limits, and
// with errors that give the file and line.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/base/problem"
)

// Document is one document of a file.
type Document struct {
	File  string
	Root  *yaml.Node
	Whole *yaml.Node // Root, with the comments around it.
}

// Read returns the documents that are not empty.
func Read(file string, from io.Reader, limit int) ([]Document, error) {
	data, err := io.ReadAll(io.LimitReader(from, int64(limit)+1))
	if err != nil {
		return nil, problem.Config.Errorf("read %s: %w", file, err)
	}
	if len(data) > limit {
		return nil, problem.Config.Errorf("%s is larger than %d MiB, the limit for such a file", file, limit>>20)
	}
	if countEntries(data) > maxEntries {
		return nil, problem.Config.Errorf("%s has more than %d entries, the limit for one file; split it", file, maxEntries)
	}
	// Files that were joined with cat can have a byte-order mark at the start of any line.
	data = separateJSON(bytes.ReplaceAll(data, []byte("\n\ufeff"), []byte("\n")))
	var documents []Document
	var expanded expansion
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, located(file, err)
		}
		if len(node.Content) == 0 || node.Content[0].Tag == "!!null" {
			continue
		}
		document := Document{File: file, Root: node.Content[0], Whole: &node}
		if err := expanded.add(document, document.Root, 0); err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

// Resolve follows an alias.
func Resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// Errorf blames a node's line.
func (d Document) Errorf(node *yaml.Node, format string, args ...any) error {
	return problem.Config.Errorf("%s:%d: %s", d.File, node.Line, fmt.Sprintf(format, args...))
}

var (
	linePrefix  = regexp.MustCompile(`^line (\d+): `)
	syntaxError = regexp.MustCompile(`^(line \d+: )?(found |did not find|could not find|mapping values|block sequence)`)
)

func located(file string, err error) error {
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
