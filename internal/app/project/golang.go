package project

import (
	gobuild "go/build"
	"os"
	"path/filepath"

	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
)

// goPrograms finds the main package in the folder, or else those under its cmd.
func goPrograms(folder string) (targets []build.Target) {
	forNodes := gobuild.Default
	forNodes.GOOS = "linux"
	add := func(path string) {
		if found, err := forNodes.ImportDir(filepath.Join(folder, path), 0); err == nil && found.IsCommand() {
			targets = append(targets, build.Target{Name: image.DefaultName(filepath.Base(found.Dir)), Go: &build.Go{Dir: folder, Package: path}})
		}
	}
	if add("."); len(targets) == 0 {
		commands, _ := os.ReadDir(filepath.Join(folder, "cmd")) // There need be none.
		for _, command := range commands {
			add("./cmd/" + command.Name())
		}
	}
	return targets
}
