package skaffoldfile

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/event"
)

// dependencyKeys say which files dev watches for a custom command or for ko.
type dependencyKeys struct {
	Paths      []string             `yaml:"paths"`
	Ignore     []string             `yaml:"ignore"`
	Command    string               `yaml:"command"`
	Dockerfile dockerfileDependency `yaml:"dockerfile"`
}

type dockerfileDependency struct {
	Path string `yaml:"path"`
}

func (k dependencyKeys) isEmpty() bool { return len(k.Paths)+len(k.Ignore) == 0 && k.Command == "" }

func (a *artifact) dependencies() dependencyKeys {
	switch {
	case a.keys.Ko != nil:
		return a.keys.Ko.Dependencies
	case a.keys.Custom != nil:
		return a.keys.Custom.Dependencies
	}
	return dependencyKeys{}
}

// withDependencies adds the listed files to a builder's own inputs. As in skaffold, ignore does not apply to the files
// of a command or a Dockerfile.
func (a *artifact) withDependencies(ctx context.Context, own build.Inputs) build.Inputs {
	keys := a.dependencies()
	if keys.isEmpty() {
		return own
	}
	ignored := newGlobs(a.context, keys.Ignore)
	if keys.Dockerfile.Path == "" {
		own = without(own, ignored)
	}
	inputs := union(own, a.matching(newGlobs(a.context, keys.Paths), ignored))
	if keys.Command != "" && a.mode == spec.ToDevelop {
		inputs = union(inputs, a.listedBy(ctx, keys.Command))
	}
	return inputs
}

func without(inputs build.Inputs, ignored globs) build.Inputs {
	all := inputs
	inputs.Skips = func(path string, isFolder bool) bool {
		return !hasInTrees(all, path, isFolder) || ignored.covers(path)
	}
	inputs.Rules += fmt.Sprintf("%q", ignored)
	return inputs
}

// matching watches each pattern's folder up to its first wildcard.
func (a *artifact) matching(wanted, ignored globs) build.Inputs {
	inputs := a.atPaths(wanted.roots())
	inputs.Files = slices.DeleteFunc(inputs.Files, ignored.matches)
	inputs.Skips = func(path string, isFolder bool) bool {
		if isFolder && wanted.mayMatchIn(path) {
			return false
		}
		// skaffold walks down from each match, so it asks ignore about no folder above that.
		for ; !ignored.matches(path) && path != filepath.Dir(path); path = filepath.Dir(path) {
			if wanted.matches(path) {
				return false
			}
		}
		return true
	}
	inputs.Rules = fmt.Sprintf("%q %q", wanted, ignored)
	return inputs
}

// listedBy runs a command that prints a JSON list of paths. If that fails, the whole context is watched.
func (a *artifact) listedBy(ctx context.Context, line string) build.Inputs {
	words := strings.Split(line, " ") // skaffold runs it with no shell.
	printed, err := commandRunner(ctx, a.context, a.env)(words[0], words[1:]...)
	var paths []string
	if err == nil {
		err = json.Unmarshal([]byte(printed), &paths)
	}
	if err != nil {
		event.Emit(ctx, event.Event{Kind: event.Waiting, Text: fmt.Sprintf("%s: only the context is watched, "+
			"since the command of its dependencies gave no JSON list of paths: %s", a.place, err)})
		return build.Inputs{Trees: []string{a.context}}
	}
	return a.atPaths(paths)
}

func (a *artifact) atPaths(paths []string) build.Inputs {
	var inputs build.Inputs
	for _, each := range paths {
		path := hostpath.Resolve(a.context, each)
		if hostpath.IsFolder(path) {
			inputs.Trees = append(inputs.Trees, path)
		} else {
			inputs.Files = append(inputs.Files, path)
		}
	}
	return inputs
}

// union returns inputs with the files of both.
func union(first, second build.Inputs) build.Inputs {
	return build.Inputs{
		Files: slices.Concat(first.Files, second.Files),
		Trees: slices.Concat(first.Trees, second.Trees),
		Skips: func(path string, isFolder bool) bool {
			return !hasInTrees(first, path, isFolder) && !hasInTrees(second, path, isFolder)
		},
		Rules:          fmt.Sprintf("%q %q %q %q", first.Trees, first.Rules, second.Trees, second.Rules),
		WrittenByBuild: first.WrittenByBuild || second.WrittenByBuild,
	}
}

func hasInTrees(inputs build.Inputs, path string, isFolder bool) bool {
	isInATree := slices.ContainsFunc(inputs.Trees, func(tree string) bool { return hostpath.IsWithin(tree, path) })
	return isInATree && (inputs.Skips == nil || !inputs.Skips(path, isFolder))
}
