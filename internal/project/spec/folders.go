package spec

import (
	"errors"
	gobuild "go/build"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/format/koconfig"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/build/dockerfile"
)

// MayExist reports whether a path exists or cannot be examined. Reading such a path then reports why.
func MayExist(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// FirstFile returns the path of the first of the files that the folder has, or nothing.
func FirstFile(folder string, names ...string) string {
	for _, name := range names {
		path := filepath.Join(folder, name)
		if MayExist(path) && !hostpath.IsFolder(path) {
			return path
		}
	}
	return ""
}

// DockerfileIn looks for the names that Docker and podman take by default.
func DockerfileIn(folder string) string { return FirstFile(folder, dockerfile.Names...) }

// KoFileIn returns the path of the folder's settings for ko, or nothing.
func KoFileIn(folder string) string {
	return FirstFile(folder, koconfig.FileName, koconfig.OtherFileName)
}

// GoProgram is a main package.
type GoProgram struct {
	Dir     string
	Package string // Relative to Dir.
}

// GoPrograms finds the main package in the folder, or else the main packages under cmd. It adds any in .ko.yaml.
func GoPrograms(folder string) []GoProgram {
	packages := []string{"."}
	if !IsGoProgram(folder) {
		commands, _ := os.ReadDir(filepath.Join(folder, "cmd")) // The folder need not exist.
		for _, command := range commands {
			packages = append(packages, "./cmd/"+command.Name())
		}
	}
	koSettings, _ := koconfig.Read(folder, func(string) string { return "" }) // A build reports a failure.
	for _, listed := range koSettings.Builds {
		relative, err := filepath.Rel(folder, listed.Folder)
		if err == nil && relative != "." {
			packages = append(packages, "./"+filepath.ToSlash(relative))
		}
	}
	var programs []GoProgram
	for _, each := range packages {
		program := GoProgram{Dir: folder, Package: each}
		if !slices.Contains(programs, program) && IsGoProgram(program.Folder()) {
			programs = append(programs, program)
		}
	}
	return programs
}

// IsGoProgram reports whether the folder has a main package for Linux.
func IsGoProgram(folder string) bool {
	forNodes := gobuild.Default
	forNodes.GOOS = "linux"
	found, err := forNodes.ImportDir(folder, 0)
	return err == nil && found.IsCommand()
}

// Folder returns the package's folder.
func (p GoProgram) Folder() string { return filepath.Join(p.Dir, p.Package) }

// Builder returns the ko builder if the program has ko's files, and otherwise the Go builder.
func (p GoProgram) Builder() build.Builder {
	if KoFileIn(p.Dir) != "" || hostpath.IsFolder(filepath.Join(p.Folder(), "kodata")) {
		return &build.Ko{Dir: p.Dir, Package: p.Package}
	}
	return &build.Go{Dir: p.Dir, Package: p.Package}
}
