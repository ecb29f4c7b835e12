package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Test is a top-level test of a suite.
type Test struct {
	Dir, Name string
	Slow      bool
}

const slowCall = "harness.Slow("

var testFunction = regexp.MustCompile(
	`(?m)^func (Test\w+)\(t \*testing\.T\) \{\s*(` + regexp.QuoteMeta(slowCall) + `)?`)

// Find lists the tests of the suites below root. It reads their source, so that a suite
// with no wanted test need not be compiled.
func Find(root string) ([]Test, error) {
	files, err := filepath.Glob(filepath.Join(root, "*", "*_test.go"))
	if err != nil {
		return nil, err
	}
	var tests []Test
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		calls := strings.Count(string(source), slowCall)
		for _, match := range testFunction.FindAllStringSubmatch(string(source), -1) {
			test := Test{Dir: filepath.Dir(file), Name: match[1], Slow: match[2] != ""}
			if test.Slow {
				calls--
			}
			tests = append(tests, test)
		}
		if calls > 0 { // No target would run that test.
			return nil, fmt.Errorf("%s: harness.Slow must be the first statement of a top-level test", file)
		}
	}
	return tests, nil
}

// Matching returns the tests that a pattern of `go test -run` selects, whole or in part.
func Matching(tests []Test, pattern string) ([]Test, error) {
	topLevel, err := regexp.Compile(withoutSubtests(pattern))
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(tests), func(test Test) bool { return !topLevel.MatchString(test.Name) }), nil
}

// withoutSubtests cuts each alternative at its first slash. Like Go, it ignores what is within brackets.
func withoutSubtests(pattern string) string {
	var kept strings.Builder
	depth, isSubtest := 0, false
	for _, char := range pattern {
		switch {
		case char == '(' || char == '[':
			depth++
		case char == ')' || char == ']':
			depth--
		case depth == 0 && (char == '/' || char == '|'):
			isSubtest = char == '/'
		}
		if !isSubtest {
			kept.WriteRune(char)
		}
	}
	return kept.String()
}
