package build

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/platforms"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/engine"
)

// imageContext starts a named context that is an image.
const imageContext = "docker-image://"

// Needs are the images that the target's stage starts from, copies from or mounts, directly or through other stages.
func (d *Dockerfile) Needs(_ context.Context, options Options) []Need {
	build := d.settings(options)
	names := imagesReadBy(build)
	if d.Inline != "" {
		names = imagesIn([]byte(d.Inline), build)
	}
	var needs []Need
	for _, name := range names {
		needs = append(needs, Need{Name: name, InEngine: true})
	}
	return needs
}

func imagesReadBy(build engine.Build) []string {
	var text []byte
	if !engine.IsRemote(build.Context) {
		text, _ = os.ReadFile(build.Dockerfile) // The build reports a missing file.
	}
	return imagesIn(text, build)
}

// imagesIn takes every image among the named contexts if the Dockerfile cannot be read.
func imagesIn(dockerfile []byte, build engine.Build) []string {
	found := map[string]bool{}
	tree, err := parser.Parse(bytes.NewReader(dockerfile))
	if err != nil {
		unread := stageWalk{contexts: build.Contexts, images: found}
		for name := range build.Contexts {
			unread.visitContext(name)
		}
		return slices.Sorted(maps.Keys(found))
	}
	for _, platform := range (Request{Options: Options{Platforms: build.Platforms}}).platforms() {
		walk := stageWalk{
			stages: readStages(tree, build, platform), contexts: build.Contexts, visited: map[int]bool{}, images: found,
		}
		last := len(walk.stages) - 1
		if build.Target != "" {
			last = walk.stageNamed(build.Target, len(walk.stages))
		}
		walk.visitStage(last)
	}
	return slices.Sorted(maps.Keys(found))
}

// stage is one FROM and what follows it, with the arguments expanded.
type stage struct {
	name    string
	base    string
	sources []string // What it copies from and mounts.
}

// readStages works on the syntax tree. BuildKit's typed instructions would refuse podman's and newer flags.
func readStages(tree *parser.Result, build engine.Build, platform ocispec.Platform) []stage {
	args := arguments{lexer: shell.NewLex(tree.EscapeToken), values: platformArguments(platform)}
	var stages []stage
	for _, instruction := range tree.AST.Children {
		var words []string
		for word := instruction.Next; word != nil; word = word.Next {
			words = append(words, word.Value)
		}
		switch keyword := strings.ToUpper(instruction.Value); {
		case keyword == "FROM" && len(words) == 3:
			stages = append(stages, stage{base: args.expand(words[0]), name: words[2]})
		case keyword == "FROM" && len(words) > 0:
			stages = append(stages, stage{base: args.expand(words[0])})
		case keyword == "ARG" && len(stages) == 0:
			args.declare(words, build.Args)
		case len(stages) > 0:
			current := &stages[len(stages)-1]
			for _, flag := range flagsOf(instruction) {
				current.sources = append(current.sources, args.expand(sourceOf(flag)))
			}
		}
	}
	return stages
}

// flagsOf takes those of a trigger for the stage's own, so that an image which starts from it finds what they name.
func flagsOf(instruction *parser.Node) []string {
	isTrigger := strings.EqualFold(instruction.Value, "ONBUILD")
	if isTrigger && instruction.Next != nil && len(instruction.Next.Children) > 0 {
		return instruction.Next.Children[0].Flags
	}
	return instruction.Flags
}

// sourceOf returns what an instruction's flag reads from. It is empty for any other flag.
func sourceOf(flag string) string {
	name, value, _ := strings.Cut(strings.TrimLeft(flag, "-"), "=")
	switch name {
	case "from":
		return value
	case "mount":
		fields, _ := csv.NewReader(strings.NewReader(value)).Read()
		for _, field := range fields {
			key, source, _ := strings.Cut(field, "=")
			if strings.EqualFold(key, "from") {
				return source
			}
		}
	}
	return ""
}

// arguments are those that are declared before the first FROM.
type arguments struct {
	lexer  *shell.Lex
	values []string // Each is KEY=VALUE, and a later one wins.
}

func platformArguments(target ocispec.Platform) []string {
	var values []string
	for prefix, platform := range map[string]ocispec.Platform{"TARGET": target, "BUILD": defaultPlatform()} {
		values = append(values, prefix+"PLATFORM="+platforms.Format(platform), prefix+"OS="+platform.OS,
			prefix+"ARCH="+platform.Architecture, prefix+"VARIANT="+platform.Variant)
	}
	return values
}

func (a *arguments) declare(words []string, given map[string]string) {
	for _, word := range words {
		key, written, hasDefault := strings.Cut(word, "=")
		value, isGiven := given[key]
		switch {
		case isGiven:
			a.values = append(a.values, key+"="+value)
		case hasDefault:
			a.values = append(a.values, key+"="+a.expand(written))
		}
	}
}

func (a *arguments) expand(word string) string {
	expanded, _, _ := a.lexer.ProcessWord(word, shell.EnvsFromSlice(a.values)) // The build reports a bad word.
	return expanded
}

// stageWalk collects the images that a stage reaches.
type stageWalk struct {
	stages   []stage
	contexts map[string]string
	visited  map[int]bool
	images   map[string]bool
}

// stageNamed looks among the first stages, and returns -1 if none has the name. As in BuildKit, the last one wins.
func (w stageWalk) stageNamed(name string, among int) int {
	for i, each := range slices.Backward(w.stages[:among]) {
		if strings.EqualFold(each.name, name) {
			return i
		}
	}
	return -1
}

func (w stageWalk) visitStage(index int) {
	if index < 0 || index >= len(w.stages) || w.visited[index] {
		return
	}
	w.visited[index] = true
	current := w.stages[index]
	if w.visitContext(current.name) {
		return
	}
	w.visit(current.base, index)
	for _, source := range current.sources {
		number, err := strconv.Atoi(source)
		if err == nil {
			w.visitStage(number)
		} else {
			w.visit(source, len(w.stages))
		}
	}
}

// visit follows a name, which may be that of one of the first stages, of a named context, or of an image.
func (w stageWalk) visit(name string, stagesInReach int) {
	if isScratch(name) {
		return
	}
	index := w.stageNamed(name, stagesInReach)
	if index >= 0 {
		w.visitStage(index)
	} else if !w.visitContext(name) {
		w.images[name] = true
	}
}

// visitContext reports whether a named context takes the place of the stage or the image of that name.
func (w stageWalk) visitContext(name string) bool {
	for key, place := range w.contexts {
		if cmp.Or(string(parsed(key)), key) != cmp.Or(string(parsed(name)), name) {
			continue
		}
		reference, isImage := strings.CutPrefix(place, imageContext)
		if isImage {
			w.images[reference] = true
		}
		return true
	}
	return false
}

// renamedBases maps the name by which a Dockerfile knows each base to the other one that it was built under.
func renamedBases(built map[string]Result) map[string]string {
	renamed := map[string]string{}
	for needed, result := range built {
		if parsed(needed) != parsed(result.Target.Name) {
			renamed[needed] = result.Target.Name
		}
	}
	return renamed
}

// withLinks points the build at the renamed bases, through named contexts.
func withLinks(build engine.Build, built map[string]Result) engine.Build {
	build.Contexts = maps.Clone(build.Contexts)
	for needed, name := range renamedBases(built) {
		for key, place := range build.Contexts {
			if place == imageContext+needed {
				build.Contexts[key] = imageContext + name
			}
		}
		// podman looks a name up as it is typed, and BuildKit in its shortest form.
		build.Contexts[needed] = imageContext + name
		build.Contexts[strings.TrimSuffix(parsed(needed).Short(), ":latest")] = imageContext + name
	}
	return build
}
