package link

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/devload/devload/internal/base/problem"
)

// Installed returns the tools that are on PATH themselves. A link for a missing tool would only mislead `command -v`.
func Installed() []Tool {
	return slices.DeleteFunc(Tools(), func(tool Tool) bool {
		_, isThere := tool.FindReal()
		return !isThere
	})
}

func (t Tool) pathIn(folder string) string {
	if runtime.GOOS == "windows" {
		return filepath.Join(folder, string(t)+".exe")
	}
	return filepath.Join(folder, string(t))
}

// Create makes a link to devload for each tool, or makes none if another file has the name of one of the tools.
func Create(folder string, tools []Tool) (made []string, _ error) {
	for _, tool := range tools {
		path := tool.pathIn(folder)
		if _, err := os.Lstat(path); err == nil && !isDevload(path) {
			return nil, problem.Usage.Errorf("%s exists, and is not a link to devload; "+
				"name another folder, and put it earlier on PATH", path)
		}
	}
	program, err := lastingPath()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(folder, 0o755); err != nil { //nolint:gosec // Other users may run what is in it.
		return nil, fmt.Errorf("%w; name a folder that you can write to", err)
	}
	for _, tool := range tools {
		path := tool.pathIn(folder)
		if err := makeLink(program, path); err != nil {
			return made, fmt.Errorf("%w; name a folder that you can write to", err)
		}
		made = append(made, path)
	}
	return made, nil
}

// lastingPath prefers the name on PATH, since a package manager keeps the program in a folder for each version.
func lastingPath() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("find devload's own program: %w", err)
	}
	onPath, err := exec.LookPath("devload")
	if err == nil && isSameFile(onPath, self) {
		return onPath, nil
	}
	return self, nil
}

func makeLink(program, path string) error {
	if isSameFile(program, path) {
		return nil
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err := os.Symlink(program, path)
	if err != nil && runtime.GOOS == "windows" {
		return os.Link(program, path) // Only administrators and developer mode may make symbolic links.
	}
	return err
}

// Remove removes the tools' links to devload. It spares any other file that has a tool's name.
func Remove(folder string, tools []Tool) (removed, spared []string, _ error) {
	for _, tool := range tools {
		path := tool.pathIn(folder)
		if _, err := os.Lstat(path); err != nil {
			continue
		}
		if !isDevload(path) {
			spared = append(spared, path)
			continue
		}
		if err := os.Remove(path); err != nil {
			return removed, spared, err
		}
		removed = append(removed, path)
	}
	return removed, spared, nil
}

// IsFirstOnPath reports whether typing the tool's name in a shell would start devload.
func (t Tool) IsFirstOnPath() bool {
	found := t.onPath()
	return len(found) > 0 && isDevload(found[0])
}
