package style

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const moduleRoot = "../../.."

// TestHeadersHideNoStep holds the rule that the header of an if or a switch may only define a value that it tests.
// Anything else there is a step of the function that a reader easily overlooks.
func TestHeadersHideNoStep(t *testing.T) {
	paths := goFilesUnder(t, moduleRoot)
	if len(paths) == 0 {
		t.Fatal("no Go file was found")
	}
	for _, path := range paths {
		source, err := os.ReadFile(filepath.Join(moduleRoot, path))
		if err != nil {
			t.Fatal(err)
		}
		for _, line := range linesWithHiddenSteps(t, path, string(source)) {
			t.Errorf("%s:%d: this header does more than define a value that it tests; "+
				"move its first statement to a line of its own", path, line)
		}
	}
}

// goFilesUnder lists Go files whatever their build tags. It skips the folders that the go command skips.
func goFilesUnder(t *testing.T, root string) []string {
	t.Helper()
	var paths []string
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && isIgnoredFolder(entry.Name()):
			return fs.SkipDir
		case !entry.IsDir() && strings.HasSuffix(path, ".go"):
			paths = append(paths, path)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

func isIgnoredFolder(name string) bool {
	return name == "testdata" || name == "vendor" || strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_")
}

func linesWithHiddenSteps(t *testing.T, path, source string) []int {
	t.Helper()
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, path, source, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	var lines []int
	for node := range ast.Preorder(file) {
		first, tests := headerOf(node)
		if first != nil && !definesTestedName(first, tests) {
			lines = append(lines, positions.Position(first.Pos()).Line)
		}
	}
	return lines
}

// headerOf returns the init statement of an if or a switch, and the expressions that choose its branch.
// For any other node it returns nothing.
func headerOf(node ast.Node) (first ast.Stmt, tests []ast.Node) {
	switch statement := node.(type) {
	case *ast.IfStmt:
		return statement.Init, []ast.Node{statement.Cond}
	case *ast.TypeSwitchStmt:
		return statement.Init, []ast.Node{typeSwitchSubject(statement)}
	case *ast.SwitchStmt:
		return statement.Init, tagAndCases(statement)
	}
	return nil, nil
}

// typeSwitchSubject returns the x.(type), without the variable that the switch may declare for it.
func typeSwitchSubject(statement *ast.TypeSwitchStmt) ast.Node {
	if definition, ok := statement.Assign.(*ast.AssignStmt); ok {
		return definition.Rhs[0]
	}
	return statement.Assign
}

func tagAndCases(statement *ast.SwitchStmt) []ast.Node {
	var tests []ast.Node
	if statement.Tag != nil {
		tests = append(tests, statement.Tag)
	}
	for _, each := range statement.Body.List {
		if clause, ok := each.(*ast.CaseClause); ok {
			for _, expression := range clause.List {
				tests = append(tests, expression)
			}
		}
	}
	return tests
}

func definesTestedName(first ast.Stmt, tests []ast.Node) bool {
	definition, ok := first.(*ast.AssignStmt)
	if !ok || definition.Tok != token.DEFINE {
		return false
	}
	var tested []string
	for _, test := range tests {
		tested = append(tested, namesIn(test)...)
	}
	return slices.ContainsFunc(definition.Lhs, func(defined ast.Expr) bool {
		name, ok := defined.(*ast.Ident)
		return ok && name.Name != "_" && slices.Contains(tested, name.Name)
	})
}

// namesIn lists the identifiers of an expression. It leaves out fields and methods, since p.err is no use of err.
func namesIn(expression ast.Node) []string {
	var names []string
	ast.Inspect(expression, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.SelectorExpr:
			names = append(names, namesIn(node.X)...)
			return false
		case *ast.Ident:
			names = append(names, node.Name)
		}
		return true
	})
	return names
}
