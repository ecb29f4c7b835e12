//go:build linux

package projects

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// FirstMark is what a project shows before any edit.
const FirstMark = "unedited"

// Copy is a project in a folder of its own.
type Copy struct {
	Dir  string
	Mark string // What the program shows once it is built.

	project *Project
}

// Write copies the project into dir, which must have none of its files.
func (p *Project) Write(dir string) (*Copy, error) {
	return p.At(dir), os.CopyFS(dir, os.DirFS(filepath.Join(p.part, "project")))
}

// At returns the copy that was written into dir earlier. It expects [FirstMark].
func (p *Project) At(dir string) *Copy { return &Copy{Dir: dir, Mark: FirstMark, project: p} }

// Edit changes one line, so that the program shows mark. A mark is letters, digits and hyphens.
func (c *Copy) Edit(mark string) error {
	if err := c.Replace(c.project.EditedFile, strconv.Quote(c.Mark), strconv.Quote(mark)); err != nil {
		return err
	}
	c.Mark = mark
	return nil
}

// Replace changes a text that occurs exactly once in a file of the project.
func (c *Copy) Replace(name, old, replacement string) error {
	file := filepath.Join(c.Dir, name)
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if count := strings.Count(string(text), old); count != 1 {
		return fmt.Errorf("%s has %q %d times, want once", file, old, count)
	}
	return os.WriteFile(file, []byte(strings.Replace(string(text), old, replacement, 1)), 0o644)
}

// AddDependency writes the manifest and the lock file that also have [Kind.Spare].
func (c *Copy) AddDependency() error {
	added := filepath.Join(c.project.part, "added")
	files, err := os.ReadDir(added)
	if err != nil {
		return err
	}
	for _, file := range files {
		text, readErr := os.ReadFile(filepath.Join(added, file.Name()))
		err = errors.Join(err, readErr, os.WriteFile(filepath.Join(c.Dir, file.Name()), text, 0o644))
	}
	return err
}
