package devload_test

import (
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path/filepath"
	"testing"

	"github.com/devload/devload"
	"github.com/devload/devload/pkg/image"
)

// codesIn returns the string constants of a file, by name.
func codesIn(t *testing.T, file string) map[string]string {
	t.Helper()
	parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	codes := map[string]string{}
	ast.Inspect(parsed, func(node ast.Node) bool {
		spec, isValue := node.(*ast.ValueSpec)
		if !isValue || fmt.Sprint(spec.Type) != "Code" || len(spec.Values) == 0 {
			return true
		}
		if literal, isLiteral := spec.Values[0].(*ast.BasicLit); isLiteral {
			codes[spec.Names[0].Name] = literal.Value
		}
		return true
	})
	return codes
}

func TestEveryCodeIsExported(t *testing.T) {
	files, err := filepath.Glob("internal/base/problem/*.go")
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]string{}
	for _, file := range files {
		for name, value := range codesIn(t, file) {
			want["Code"+name] = value
		}
	}
	if got := codesIn(t, "codes.go"); len(want) == 0 || !maps.Equal(got, want) {
		t.Errorf("codes.go has\n%v\nwant\n%v", got, want)
	}
}

func TestCodeOf(t *testing.T) {
	_, fromPkg := image.Open(t.Context(), image.Options{}, image.Source{From: "-"})
	for want, err := range map[devload.Code]error{
		"":                      nil,
		devload.CodeFailed:      errors.New("another program's"),
		devload.CodeUsage:       fmt.Errorf("wrapped: %w", fromPkg),
		devload.CodeInterrupted: context.Canceled,
		devload.CodeTimeout:     context.DeadlineExceeded,
	} {
		if got := devload.CodeOf(err); got != want {
			t.Errorf("%v has the code %q, want %q", err, got, want)
		}
	}
}
