package dockerfile

import (
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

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
	case *instructions.ShellCommand:
		s.hasOtherShell = !slices.Contains([]string{"sh", "ash", "bash", "dash"}, path.Base(command.Shell[0]))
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
	// Only a mount's paths have to be known, so an unknown word elsewhere does not widen the sources.
	const unknown = "\x00"
	err := command.Expand(func(word string) (string, error) {
		if expanded, isKnown := s.variables.expand(word); isKnown {
			return expanded, nil
		}
		return unknown, nil
	})
	step := Step{Kind: Run}
	if !s.hasOtherShell {
		step.Script = scriptOf(command)
	}
	covering := func(written string) Source {
		if written == unknown {
			return Everything
		}
		return wideSource(written)
	}
	for _, mount := range instructions.GetMounts(command) {
		switch {
		case mount.From != "":
			step.FromSources = append(step.FromSources, covering(mount.Source))
		case mount.Type == instructions.MountTypeBind:
			step.Sources = append(step.Sources, covering(mount.Source))
		}
		if mount.Type == instructions.MountTypeCache && mount.Target == unknown {
			step.Caches = append(step.Caches, Everything)
		} else if mount.Type == instructions.MountTypeCache {
			step.Caches = append(step.Caches, Split(s.resolve(mount.Target)))
		}
	}
	return step, err
}

// scriptOf returns nothing if no shell reads the command.
func scriptOf(command *instructions.RunCommand) string {
	if !command.PrependShell {
		return ""
	}
	var lines []string
	if !isOnlyHeredoc(command) {
		lines = slices.Clone(command.CmdLine)
	}
	for _, each := range command.Files {
		lines = append(lines, each.Data)
	}
	if script := strings.Join(lines, "\n"); !strings.HasPrefix(strings.TrimSpace(script), "#!") {
		return script
	}
	return ""
}

// isOnlyHeredoc reports whether the here-document is itself the script, as in RUN <<EOF.
func isOnlyHeredoc(command *instructions.RunCommand) bool {
	return len(command.Files) == 1 && parser.MustParseHeredoc(command.CmdLine[0]) != nil
}

func (s *scope) addStep(command *instructions.AddCommand) (Step, error) {
	words := s.variables.expansion()
	err := command.Expand(words.expand)
	fetches := slices.ContainsFunc(command.SourcePaths, engine.IsRemote)
	step := Step{
		Kind: Add, Chown: command.Chown, Chmod: command.Chmod,
		IsGuess:         words.isUnsure || hasEscape(command.SourcePaths),
		HasExtras:       len(command.ExcludePatterns) > 0 || len(command.SourceContents) > 0 || fetches,
		FetchesUnpinned: fetches && command.Checksum == "",
	}
	return s.withPaths(step, command.SourcesAndDest), err
}

func (s *scope) copyStep(command *instructions.CopyCommand) (Step, error) {
	words := s.variables.expansion()
	err := command.Expand(words.expand)
	step := s.withPaths(Step{
		Kind: Copy, Chown: command.Chown, Chmod: command.Chmod,
		IsGuess:   words.isUnsure || hasEscape(command.SourcePaths),
		HasExtras: command.Parents || len(command.ExcludePatterns) > 0 || len(command.SourceContents) > 0,
	}, command.SourcesAndDest)
	if command.From != "" {
		step.Sources, step.FromSources = nil, step.Sources
	}
	return step, err
}

func hasEscape(paths []string) bool { return strings.Contains(strings.Join(paths, ""), `\`) }

// withPaths fills in the sources and the destination of a COPY or an ADD.
func (s *scope) withPaths(step Step, paths instructions.SourcesAndDest) Step {
	if step.IsGuess {
		step.Sources = Sources{Everything}
		return step
	}
	step.Paths = strings.Join(paths.SourcePaths, " ") + " " + paths.DestPath
	step.Dest = s.resolve(paths.DestPath)
	for _, each := range paths.SourcePaths {
		if !step.HasExtras {
			step.Sources = append(step.Sources, Split(each))
		} else {
			step.Sources = append(step.Sources, wideSource(each))
		}
	}
	return step
}
