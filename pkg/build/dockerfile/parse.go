package dockerfile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

var standardSyntax = regexp.MustCompile(`^(docker\.io/)?docker/dockerfile(-upstream)?(:|@|$)`)

// section is the text of one stage, with nothing expanded yet.
type section struct {
	name, base   string
	line         int
	instructions []instruction
}

// instruction keeps the syntax tree beside BuildKit's typed command, which is nil if BuildKit refuses the line.
// Stage names and origins come from the tree, so that a flag that only podman knows does not hide them.
type instruction struct {
	node    *parser.Node
	command any
}

// parse splits the text into sections and declares the arguments before the first of them.
// It reports whether the text has the syntax of a Dockerfile at all.
func (r *reader) parse(text []byte) bool {
	if syntax, _, _, isSet := parser.DetectSyntax(text); isSet && !standardSyntax.MatchString(syntax) {
		r.markIncomplete(fmt.Errorf("its Dockerfile has the syntax %s", syntax))
	}
	tree, err := parser.Parse(bytes.NewReader(text))
	if err != nil {
		r.markIncomplete(fmt.Errorf("its Dockerfile cannot be read: %w", err))
		return false
	}
	r.globals = automaticArguments(shell.NewLex(tree.EscapeToken), r.options)
	for _, node := range tree.AST.Children {
		command, err := instructions.ParseInstruction(node)
		if err != nil {
			r.markUnreadable(node.StartLine, err)
			command = nil
		}
		arg, isArg := command.(*instructions.ArgCommand)
		switch {
		case strings.EqualFold(node.Value, "FROM") && node.Next != nil:
			r.sections = append(r.sections, sectionAt(node))
		case len(r.sections) > 0:
			current := &r.sections[len(r.sections)-1]
			current.instructions = append(current.instructions, instruction{node: node, command: command})
		case isArg:
			r.globals.declare(arg.Args, r.options.Args, variables{})
		default:
			r.markUnreadable(node.StartLine, errors.New("it comes before the first FROM"))
		}
	}
	return true
}

// Recognises reports whether a text starts as a Dockerfile must.
func Recognises(text []byte) bool {
	tree, err := parser.Parse(bytes.NewReader(text))
	return err == nil && slices.Contains([]string{"FROM", "ARG"}, strings.ToUpper(tree.AST.Children[0].Value))
}

// sectionAt reads FROM BASE [AS NAME].
func sectionAt(from *parser.Node) section {
	started := section{base: from.Next.Value, line: from.StartLine}
	if as := from.Next.Next; as != nil && as.Next != nil {
		started.name = strings.ToLower(as.Next.Value)
	}
	return started
}

// originNames returns the values of an instruction's --from, and of the from key in each of its mounts.
func originNames(node *parser.Node) (names []string) {
	for _, flag := range node.Flags {
		var origin string
		switch name, value, _ := strings.Cut(strings.TrimLeft(flag, "-"), "="); name {
		case "from":
			origin = value
		case "mount":
			origin = mountOrigin(value)
		}
		if origin != "" {
			names = append(names, origin)
		}
	}
	return names
}

func mountOrigin(mount string) (origin string) {
	fields, _ := csv.NewReader(strings.NewReader(mount)).Read() // BuildKit's own parsing reports a bad mount.
	for _, field := range fields {
		if key, value, _ := strings.Cut(field, "="); strings.EqualFold(key, "from") {
			origin = value
		}
	}
	return origin
}
