package patchbuild

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/devload/devload/internal/driver/engine"
)

// stage is what the instructions so far have made, those of the stages below it too.
type stage struct {
	variables variables
	// workdir is empty while it is unknown. It is then that of the base image, unless hasWorkdir is set.
	workdir     string
	hasWorkdir  bool
	hasTriggers bool
	tail        []step // Those since the last RUN.
}

func (s *stage) clone() *stage {
	next := *s
	next.variables = s.variables.clone()
	next.tail = slices.Clone(s.tail)
	return &next
}

func (s *stage) copied() (sources []source) {
	for _, each := range s.tail {
		sources = append(sources, each.sources...)
	}
	return sources
}

func (d *dockerfile) follow(s *stage, command instructions.Command) error {
	line := command.Location()[0].Start.Line
	switch command := command.(type) {
	case *instructions.ArgCommand:
		s.variables.declare(command.Args, d.build.Args, d.globals)
	case *instructions.EnvCommand:
		s.variables.set(command.Env)
	case *instructions.OnbuildCommand:
		s.hasTriggers = true
	case *instructions.WorkdirCommand:
		d.followWorkdir(s, command.Path)
	case *instructions.RunCommand:
		return d.followRun(s, command, line)
	case *instructions.AddCommand:
		return d.followAdd(s, command, line)
	case *instructions.CopyCommand:
		return d.followCopy(s, command, line)
	}
	return nil
}

func (d *dockerfile) followWorkdir(s *stage, written string) {
	// The image's config tells the base's working folder only if nothing has replaced it.
	for i, each := range s.tail {
		if len(each.sources) > 0 && !path.IsAbs(each.dest) {
			d.addReaders(each.sources, toUnknownPlace(each.line))
			s.tail[i].sources = nil
		}
	}
	folder, isKnown := s.variables.expand(written)
	switch {
	case isKnown && path.IsAbs(folder):
		s.workdir = path.Clean(folder)
	case isKnown && s.workdir != "":
		s.workdir = path.Join(s.workdir, folder)
	default:
		s.workdir = ""
	}
	s.hasWorkdir = true
	if len(s.tail) > 0 && s.workdir != "" {
		last := &s.tail[len(s.tail)-1]
		last.workdirs = append(slices.Clone(last.workdirs), s.workdir)
	}
}

func toUnknownPlace(line int) string {
	return fmt.Sprintf("is copied on line %d to a place that depends on the base image", line)
}

func (d *dockerfile) followRun(s *stage, run *instructions.RunCommand, line int) error {
	d.addReaders(s.copied(), fmt.Sprintf("is copied before the RUN on line %d", line))
	s.tail = nil
	// Most of a mount's settings do not matter here, so only its source has to be known.
	const unknown = "\x00"
	err := run.Expand(func(word string) (string, error) {
		if expanded, isKnown := s.variables.expand(word); isKnown {
			return expanded, nil
		}
		return unknown, nil
	})
	if err != nil {
		return fmt.Errorf("line %d of its Dockerfile cannot be read: %w", line, err)
	}
	for _, mount := range instructions.GetMounts(run) {
		switch {
		case mount.From != "":
			if err := d.readFrom(mount.From, line); err != nil {
				return err
			}
		case mount.Type == instructions.MountTypeBind:
			d.addReaders(widely([]string{mount.Source}, mount.Source == unknown),
				fmt.Sprintf("is mounted by the RUN on line %d", line))
		}
	}
	return nil
}

func (d *dockerfile) followAdd(s *stage, add *instructions.AddCommand, line int) error {
	words := s.variables.expansion()
	if err := add.Expand(words.expand); err != nil {
		return fmt.Errorf("line %d of its Dockerfile cannot be read: %w", line, err)
	}
	if slices.ContainsFunc(add.SourcePaths, engine.IsRemote) && add.Checksum == "" {
		return fmt.Errorf("the ADD on line %d fetches a URL, and has no --checksum", line)
	}
	d.addReaders(widely(add.SourcePaths, words.isUnsure), fmt.Sprintf("is taken by ADD on line %d, not by COPY", line))
	s.tail = append(s.tail, step{line: line})
	return nil
}

func (d *dockerfile) followCopy(s *stage, command *instructions.CopyCommand, line int) error {
	words := s.variables.expansion()
	if err := command.Expand(words.expand); err != nil {
		return fmt.Errorf("line %d of its Dockerfile cannot be read: %w", line, err)
	}
	s.tail = append(s.tail, step{line: line})
	if command.From != "" {
		return d.readFrom(command.From, line)
	}
	sources := command.SourcePaths
	hasEscape := slices.ContainsFunc(sources, func(each string) bool { return strings.Contains(each, `\`) })
	isUnsure := words.isUnsure || hasEscape
	dest := command.DestPath
	if !path.IsAbs(dest) && s.workdir != "" {
		dest = path.Join(s.workdir, dest)
	}
	switch {
	case isUnsure:
		reason := fmt.Sprintf("may be copied on line %d, which only the build can tell", line)
		d.addReaders(widely(sources, true), reason)
	case command.Parents || len(command.ExcludePatterns) > 0 || len(command.SourceContents) > 0:
		d.addReaders(widely(sources, false),
			fmt.Sprintf("is copied on line %d with --parents, with --exclude or beside a here-document", line))
	case !path.IsAbs(dest) && s.hasWorkdir:
		d.addReaders(widely(sources, false), toUnknownPlace(line))
	default:
		s.tail[len(s.tail)-1] = plainCopy(command, dest, line)
	}
	return nil
}

func plainCopy(command *instructions.CopyCommand, dest string, line int) step {
	plain := step{
		line: line, dest: path.Clean(dest), chown: command.Chown, chmod: command.Chmod,
		written: strings.Join(command.SourcePaths, " ") + " " + command.DestPath,
	}
	for _, each := range command.SourcePaths {
		plain.sources = append(plain.sources, partsOf(each))
	}
	return plain
}

// widely returns sources that cover all that the paths can stand for, whatever their wildcards mean.
func widely(paths []string, isUnsure bool) (sources []source) {
	if isUnsure {
		return []source{everything}
	}
	for _, each := range paths {
		found := source(partsOf(each))
		if strings.Contains(each, "**") || strings.Contains(each, `\`) {
			found = source(partsOf(strings.SplitAfter(each, `\`)[0] + "*")).upToWildcard()
		}
		sources = append(sources, found)
	}
	return sources
}
