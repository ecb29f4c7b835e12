package dockerfile

import (
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/devload/devload/internal/driver/engine"
)

// follow applies an instruction to the scope, and returns its step if it reads or writes files.
func (r *reader) follow(s *scope, each instruction) (step Step, isStep bool) {
	var err error
	switch command := each.command.(type) {
	case *instructions.ArgCommand:
		s.variables.declare(command.Args, r.options.Args, r.globals)
	case *instructions.EnvCommand:
		s.variables.set(command.Env)
	case *instructions.OnbuildCommand:
		s.hasTriggers = true
	case *instructions.WorkdirCommand:
		step = s.workdirStep(command)
	case *instructions.RunCommand:
		step, err = s.runStep(command)
	case *instructions.AddCommand:
		step, err = s.addStep(command)
	case *instructions.CopyCommand:
		step, err = s.copyStep(command)
	}
	node := each.node
	if err != nil {
		r.markUnreadable(node.StartLine, err)
	}
	step.Line, step.EndLine = node.StartLine, node.EndLine
	if r.options.WithTriggers && node.Next != nil && len(node.Next.Children) > 0 {
		node = node.Next.Children[0] // Only ONBUILD has an instruction within it.
	}
	for _, name := range originNames(node) {
		step.From = append(step.From, r.originOf(name))
	}
	return step, step.Kind != ""
}

func (s *scope) workdirStep(command *instructions.WorkdirCommand) Step {
	folder, isKnown := s.variables.expand(command.Path)
	s.workdir = s.resolve(folder)
	if !isKnown || !path.IsAbs(s.workdir) {
		s.workdir = ""
	}
	return Step{Kind: Workdir, Dest: s.workdir}
}

// resolve joins a path to the working folder. The result is empty if the path needs that folder and it is unknown.
func (s *scope) resolve(name string) string {
	switch {
	case path.IsAbs(name):
		return path.Clean(name)
	case s.workdir == "":
		return ""
	}
	return path.Join(s.workdir, name)
}

func (s *scope) runStep(command *instructions.RunCommand) (Step, error) {
	// Only a mount's source has to be known, so an unknown word elsewhere does not widen the sources.
	const unknown = "\x00"
	err := command.Expand(func(word string) (string, error) {
		if expanded, isKnown := s.variables.expand(word); isKnown {
			return expanded, nil
		}
		return unknown, nil
	})
	step := Step{Kind: Run}
	for _, mount := range instructions.GetMounts(command) {
		switch {
		case mount.From != "" || mount.Type != instructions.MountTypeBind:
		case mount.Source == unknown:
			step.Sources = append(step.Sources, Everything)
		default:
			step.Sources = append(step.Sources, wideSource(mount.Source))
		}
	}
	return step, err
}

func (s *scope) addStep(command *instructions.AddCommand) (Step, error) {
	words := s.variables.expansion()
	err := command.Expand(words.expand)
	step := Step{
		Kind: Add, Chown: command.Chown, Chmod: command.Chmod, IsGuess: words.isUnsure,
		HasExtras:       len(command.ExcludePatterns) > 0 || len(command.SourceContents) > 0,
		FetchesUnpinned: slices.ContainsFunc(command.SourcePaths, engine.IsRemote) && command.Checksum == "",
	}
	return s.withPaths(step, command.SourcesAndDest), err
}

func (s *scope) copyStep(command *instructions.CopyCommand) (Step, error) {
	words := s.variables.expansion()
	err := command.Expand(words.expand)
	hasEscape := slices.ContainsFunc(command.SourcePaths, func(each string) bool { return strings.Contains(each, `\`) })
	step := s.withPaths(Step{
		Kind: Copy, Chown: command.Chown, Chmod: command.Chmod, IsGuess: words.isUnsure || hasEscape,
		HasExtras: command.Parents || len(command.ExcludePatterns) > 0 || len(command.SourceContents) > 0,
	}, command.SourcesAndDest)
	if command.From != "" {
		step.Sources, step.FromSources = nil, step.Sources
	}
	return step, err
}

// withPaths fills in the sources and the destination of a COPY or an ADD.
func (s *scope) withPaths(step Step, paths instructions.SourcesAndDest) Step {
	if step.IsGuess {
		step.Sources = Sources{Everything}
		return step
	}
	step.Paths = strings.Join(paths.SourcePaths, " ") + " " + paths.DestPath
	step.Dest = s.resolve(paths.DestPath)
	for _, each := range paths.SourcePaths {
		if step.Kind == Copy && !step.HasExtras {
			step.Sources = append(step.Sources, Split(each))
		} else {
			step.Sources = append(step.Sources, wideSource(each))
		}
	}
	return step
}
