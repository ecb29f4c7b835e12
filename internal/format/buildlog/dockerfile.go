package buildlog

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

// dockerfileError is a failure to build a Dockerfile.
type dockerfileError struct {
	error
	name string
	text []byte
}

func (e dockerfileError) Unwrap() error { return e.error }

// InDockerfile lets Run find the line of the step that has failed, which only buildx prints.
// It returns nil for nil.
func InDockerfile(err error, path string) error {
	if err == nil {
		return nil
	}
	text, readErr := os.ReadFile(path)
	if readErr != nil { // It is in a remote context.
		return err
	}
	return dockerfileError{error: err, name: filepath.Base(path), text: text}
}

var variable = regexp.MustCompile(`\$(?:\w+|\{[^}]*\})`)

// lineOf finds the instruction of a step, whose name has the variables expanded. It returns 0 unless just one fits.
func (e dockerfileError) lineOf(name string) int {
	parsed, err := parser.Parse(bytes.NewReader(e.text))
	if err != nil {
		return 0
	}
	instruction := stepNumber.ReplaceAllString(name, "")
	var lines []int
	for _, each := range parsed.AST.Children {
		written := strings.Join(strings.Fields(each.Original), " ")
		literals := variable.Split(written, -1)
		for i, literal := range literals {
			literals[i] = regexp.QuoteMeta(literal)
		}
		if fits, _ := regexp.MatchString(`(?i)^`+strings.Join(literals, ".*")+`$`, instruction); fits {
			lines = append(lines, each.StartLine)
		}
	}
	if len(lines) != 1 {
		return 0
	}
	return lines[0]
}
