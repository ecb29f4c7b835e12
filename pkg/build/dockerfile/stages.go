package dockerfile

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/image"
)

const scratch = "scratch"

// reader fills a Reading. It reads one stage at a time, and only the stages that the target needs.
type reader struct {
	*Reading
	options  Options
	sections []section
	globals  variables

	stages  map[int]*Stage // By the index of the section. The value is nil while the stage is being read.
	scopes  map[*Stage]scope
	configs map[string]*engine.Image
}

// scope is what a stage's instructions so far hand on to the next one, and to a stage that starts from this one.
type scope struct {
	variables variables
	// workdir is absolute if it is known. It is "." for the working folder of a base image that is not at hand,
	// and empty after a WORKDIR that cannot be resolved.
	workdir     string
	hasTriggers bool
	// hasOtherShell is true after a SHELL that is not known to take a POSIX shell's language.
	hasOtherShell bool
}

func newReader(options Options) *reader {
	return &reader{
		Reading: &Reading{}, options: options,
		stages: map[int]*Stage{}, scopes: map[*Stage]scope{}, configs: map[string]*engine.Image{},
	}
}

func (r *reader) markIncomplete(reason error) {
	if r.Incomplete == nil {
		r.Incomplete = reason
	}
}

func (r *reader) markUnreadable(line int, err error) {
	r.markIncomplete(fmt.Errorf("line %d of its Dockerfile cannot be read: %w", line, err))
}

func (r *reader) targetIndex() int {
	if r.options.Target == "" {
		return len(r.sections) - 1
	}
	return indexOf(r.sections, r.options.Target)
}

// indexOf returns -1 if no section has the name. If several have it, the last one wins, as in BuildKit.
func indexOf(sections []section, name string) int {
	for i, each := range slices.Backward(sections) {
		if each.name != "" && strings.EqualFold(each.name, name) {
			return i
		}
	}
	return -1
}

// stageAt returns nil for a stage that does not exist, or that needs itself.
func (r *reader) stageAt(index int) *Stage {
	stage, hasBegun := r.stages[index]
	if index < 0 || index >= len(r.sections) || hasBegun && stage == nil {
		r.markIncomplete(errors.New("its Dockerfile names a stage that it cannot have"))
		return nil
	}
	if !hasBegun {
		r.stages[index] = nil
		stage = r.readStage(index)
		r.stages[index] = stage
		r.Stages = append(r.Stages, stage)
	}
	return stage
}

func (r *reader) readStage(index int) *Stage {
	text := r.sections[index]
	stage := &Stage{Name: text.name, Line: text.line}
	if _, isReplaced := r.contextNamed(text.name); isReplaced {
		stage.Base, text.instructions = r.outside(text.name), nil
	} else {
		stage.Base = r.baseOf(index)
	}
	current := r.scopeOn(stage.Base)
	for _, each := range text.instructions {
		if step, isStep := r.follow(&current, each); isStep {
			stage.Steps = append(stage.Steps, step)
		}
	}
	r.scopes[stage] = current
	return stage
}

// baseOf resolves a FROM, which can name only an earlier stage.
func (r *reader) baseOf(index int) Origin {
	name, isKnown := r.globals.expand(r.sections[index].base)
	if !isKnown {
		r.markIncomplete(fmt.Errorf("only the build can tell the base on line %d", r.sections[index].line))
	}
	if parent := indexOf(r.sections[:index], name); parent >= 0 {
		return Origin{Name: name, Stage: r.stageAt(parent)}
	}
	return r.outside(name)
}

// originOf resolves a --from or a mount, which can name any stage, also by its number.
func (r *reader) originOf(written string) Origin {
	name, _ := r.globals.expand(written) // BuildKit refuses a variable here, but podman expands it.
	if index, err := strconv.Atoi(name); err == nil {
		return Origin{Name: name, Stage: r.stageAt(index)}
	}
	if index := indexOf(r.sections, name); index >= 0 {
		return Origin{Name: name, Stage: r.stageAt(index)}
	}
	return r.outside(name)
}

// outside resolves a name that is not a stage: a named context, or else an image.
func (r *reader) outside(name string) Origin {
	needed, isImage := name, true
	key, exists := r.contextNamed(name)
	if exists {
		r.Contexts = append(r.Contexts, key)
		needed, isImage = ImageIn(r.options.Contexts[key])
	}
	if !isImage || needed == "" || needed == scratch {
		return Origin{Name: name, Context: key}
	}
	if !slices.Contains(r.Images, needed) {
		r.Images = append(r.Images, needed)
		if r.options.Inspect != nil {
			if stored, err := r.options.Inspect(needed); err == nil {
				r.configs[needed] = &stored
			}
		}
	}
	return Origin{Name: name, Image: needed, Context: key}
}

// contextNamed returns the key of the named context that replaces a stage or an image. Any spelling of an image's
// name matches, but nothing replaces scratch.
func (r *reader) contextNamed(name string) (key string, exists bool) {
	if name == "" || name == scratch {
		return "", false
	}
	if _, exists := r.options.Contexts[name]; exists {
		return name, true
	}
	for key := range r.options.Contexts {
		candidate, _ := image.ParseName(key)
		if wanted, err := image.ParseName(name); err == nil && candidate == wanted {
			return key, true
		}
	}
	return "", false
}

// scopeOn returns the scope in which a stage starts.
func (r *reader) scopeOn(base Origin) scope {
	lexer, config := r.globals.lexer, r.configs[base.Image]
	switch {
	case base.Stage != nil:
		inherited := r.scopes[base.Stage]
		if inherited.hasTriggers {
			r.markIncomplete(fmt.Errorf("stage %s has ONBUILD instructions", base.Name))
		}
		inherited.variables, inherited.hasTriggers = inherited.variables.clone(), false
		return inherited
	case base.Image == "":
		return scope{variables: newVariables(lexer, nil), workdir: "/"}
	case config == nil:
		unknown := newVariables(lexer, nil)
		unknown.isPartial = true
		return scope{variables: unknown, workdir: "."}
	}
	if len(config.OnBuild) > 0 {
		r.markIncomplete(fmt.Errorf("its base %s has ONBUILD instructions", base.Image))
	}
	return scope{variables: newVariables(lexer, config.Env), workdir: "/" + config.WorkingDir}
}
