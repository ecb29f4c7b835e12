package dockerfile

import (
	"cmp"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

// variables are a stage's arguments and environment, as far as they can be known without building.
type variables struct {
	lexer  *shell.Lex
	values map[string]variable
	// isPartial is true if the base image is not at hand, and so may set other variables.
	isPartial bool
}

type variable struct {
	value    string
	isEnv    bool
	isUnsure bool // The value is a guess.
}

func newVariables(lexer *shell.Lex, env []string) variables {
	v := variables{lexer: lexer, values: map[string]variable{}}
	for _, each := range env {
		key, value, _ := strings.Cut(each, "=")
		v.values[key] = variable{value: value, isEnv: true}
	}
	return v
}

// automaticArguments returns the arguments that BuildKit declares before the first line.
func automaticArguments(lexer *shell.Lex, options Options) variables {
	v := newVariables(lexer, nil)
	// Only the builder knows its own platform, which is also the target's if the build names none.
	builder := platforms.Platform{OS: "linux", Architecture: runtime.GOARCH}
	v.setPlatform("BUILD", builder, true)
	v.setPlatform("TARGET", *cmp.Or(options.Platform, &builder), options.Platform == nil)
	v.values["TARGETSTAGE"] = variable{value: options.Target, isUnsure: options.Target == ""}
	for key := range v.values {
		if value, isGiven := options.Args[key]; isGiven {
			v.values[key] = variable{value: value}
		}
	}
	return v
}

func (v variables) setPlatform(prefix string, platform platforms.Platform, isUnsure bool) {
	for suffix, value := range map[string]string{
		"PLATFORM": platforms.Format(platform),
		"OS":       platform.OS, "ARCH": platform.Architecture, "VARIANT": platform.Variant,
	} {
		v.values[prefix+suffix] = variable{value: value, isUnsure: isUnsure}
	}
}

func (v variables) clone() variables {
	v.values = maps.Clone(v.values)
	return v
}

// declare follows an ARG. An argument with no value takes it from outer, the arguments before the first FROM.
func (v variables) declare(args []instructions.KeyValuePairOptional, given map[string]string, outer variables) {
	for _, arg := range args {
		declared, isSet := outer.values[arg.Key]
		if value, isGiven := given[arg.Key]; isGiven {
			declared, isSet = variable{value: value}, true
		} else if arg.Value != nil {
			value, isKnown := v.expand(*arg.Value)
			declared, isSet = variable{value: value, isUnsure: !isKnown}, true
		}
		// BuildKit's releases differ in whether an ARG hides an earlier ENV.
		if earlier := v.values[arg.Key]; earlier.isEnv && earlier.value != declared.value {
			declared.isUnsure = true
		}
		if isSet {
			v.values[arg.Key] = declared
		}
	}
}

// set follows an ENV, all of whose values see the variables as they were before it.
func (v variables) set(pairs instructions.KeyValuePairs) {
	before := v.clone()
	for _, pair := range pairs {
		key, _ := before.expand(pair.Key)
		value, isKnown := before.expand(pair.Value)
		v.values[key] = variable{value: value, isEnv: true, isUnsure: !isKnown}
	}
}

// expand returns its best guess if the word is not known.
func (v variables) expand(word string) (_ string, isKnown bool) {
	words := v.expansion()
	expanded, err := words.expand(word)
	return expanded, err == nil && !words.isUnsure
}

// expansion expands the words of one instruction, and notes whether it had to guess.
type expansion struct {
	variables variables
	isUnsure  bool
}

func (v variables) expansion() *expansion { return &expansion{variables: v} }

func (e *expansion) expand(word string) (string, error) {
	expanded, _, err := e.variables.lexer.ProcessWord(word, e)
	return expanded, err
}

// Get implements shell.EnvGetter.
func (e *expansion) Get(key string) (string, bool) {
	found, isSet := e.variables.values[key]
	e.isUnsure = e.isUnsure || found.isUnsure || !isSet && e.variables.isPartial
	return found.value, isSet
}

// Keys implements shell.EnvGetter.
func (e *expansion) Keys() []string { return slices.Collect(maps.Keys(e.variables.values)) }
