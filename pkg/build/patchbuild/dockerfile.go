package patchbuild

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/image"
)

var standardSyntax = regexp.MustCompile(`^(docker\.io/)?docker/dockerfile(-upstream)?(:|@|$)`)

// dockerfile is read one stage at a time, and only as far as the target needs.
type dockerfile struct {
	stages  []instructions.Stage
	build   engine.Build
	lexer   *shell.Lex
	globals variables
	// inEngine looks an image up. Each that the build reads is looked up, so that a change to it shows.
	inEngine func(name string) (engine.Image, bool)

	read    map[int]*stage // Nil while a stage is being read.
	readers []reader
}

func readPlan(text []byte, build engine.Build, inEngine func(string) (engine.Image, bool)) (plan, error) {
	if syntax, _, _, isSet := parser.DetectSyntax(text); isSet && !standardSyntax.MatchString(syntax) {
		return plan{}, fmt.Errorf("its Dockerfile has the syntax %s", syntax)
	}
	tree, err := parser.Parse(bytes.NewReader(text))
	if err != nil {
		return plan{}, fmt.Errorf("its Dockerfile cannot be read: %w", err)
	}
	stages, globals, err := instructions.Parse(tree.AST, nil)
	if err != nil {
		return plan{}, fmt.Errorf("its Dockerfile cannot be read: %w", err)
	}
	d := &dockerfile{
		stages: stages, build: build, lexer: shell.NewLex(tree.EscapeToken), inEngine: inEngine, read: map[int]*stage{},
	}
	d.globals = automaticArguments(d.lexer, build)
	for _, each := range globals {
		d.globals.declare(each.Args, build.Args, variables{})
	}
	target := len(stages) - 1
	if build.Target != "" {
		target = d.stageNamed(build.Target, len(stages))
	}
	final, err := d.stage(target)
	if err != nil {
		return plan{}, err
	}
	return plan{tail: final.tail, readers: d.readers}, nil
}

// stageNamed looks among the first stages, and returns -1 if none has the name.
func (d *dockerfile) stageNamed(name string, among int) int {
	for i, each := range slices.Backward(d.stages[:among]) {
		if strings.EqualFold(each.Name, name) {
			return i
		}
	}
	return -1
}

func (d *dockerfile) stage(index int) (*stage, error) {
	found, hasBegun := d.read[index]
	if index < 0 || index >= len(d.stages) || hasBegun && found == nil {
		return nil, errors.New("its Dockerfile names a stage that it cannot have")
	}
	if hasBegun {
		return found, nil
	}
	d.read[index] = nil
	written := d.stages[index]
	if place, isReplaced := d.namedContext(written.Name); isReplaced {
		replacement, err := d.onImage(place)
		d.read[index] = replacement
		return replacement, err
	}
	current, err := d.start(index)
	if err != nil {
		return nil, err
	}
	for _, command := range written.Commands {
		if err := d.follow(current, command); err != nil {
			return nil, err
		}
	}
	d.read[index] = current
	return current, nil
}

// start returns a stage as its FROM leaves it.
func (d *dockerfile) start(index int) (*stage, error) {
	name, isKnown := d.globals.expand(d.stages[index].BaseName)
	if !isKnown {
		return nil, fmt.Errorf("only the build can tell the base on line %d", d.stages[index].Location[0].Start.Line)
	}
	at := d.stageNamed(name, index)
	if at < 0 {
		return d.onImage(d.placeOf(name))
	}
	parent, err := d.stage(at)
	if err != nil {
		return nil, err
	}
	if parent.hasTriggers {
		return nil, fmt.Errorf("stage %s has ONBUILD instructions", name)
	}
	return parent.clone(), nil
}

const imageScheme = "docker-image://"

func imageIn(place string) (name string, isImage bool) { return strings.CutPrefix(place, imageScheme) }

func (d *dockerfile) namedContext(name string) (place string, exists bool) {
	wanted, err := image.ParseName(name)
	for key, place := range d.build.Contexts {
		if each, _ := image.ParseName(key); key == name || err == nil && each == wanted {
			return place, true
		}
	}
	return "", false
}

// placeOf tells what a name stands for that is no stage's: a named context, or else an image.
func (d *dockerfile) placeOf(name string) string {
	if place, exists := d.namedContext(name); exists {
		return place
	}
	return imageScheme + name
}

func (d *dockerfile) onImage(place string) (*stage, error) {
	name, isImage := imageIn(place)
	if !isImage || name == "scratch" {
		return &stage{variables: newVariables(d.lexer, nil), workdir: "/"}, nil
	}
	stored, isInEngine := d.inEngine(name)
	if !isInEngine {
		unknown := newVariables(d.lexer, nil)
		unknown.isPartial = true
		return &stage{variables: unknown}, nil
	}
	if len(stored.OnBuild) > 0 {
		return nil, fmt.Errorf("its base %s has ONBUILD instructions", name)
	}
	return &stage{variables: newVariables(d.lexer, stored.Env), workdir: "/" + stored.WorkingDir}, nil
}

// readFrom notes that an instruction reads a stage or an image. What was copied into a stage can then have any effect.
func (d *dockerfile) readFrom(name string, line int) error {
	index, err := strconv.Atoi(name)
	if err != nil {
		index = d.stageNamed(name, len(d.stages))
	}
	if err != nil && index < 0 {
		if reference, isImage := imageIn(d.placeOf(name)); isImage {
			d.inEngine(reference)
		}
		return nil
	}
	other, err := d.stage(index)
	if err != nil {
		return err
	}
	d.addReaders(other.copied(), fmt.Sprintf("is copied into stage %s, which line %d reads", name, line))
	return nil
}

func (d *dockerfile) addReaders(sources []source, what string) {
	for _, each := range sources {
		d.readers = append(d.readers, reader{source: each, what: what})
	}
}
