package project

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/workload/forward"
)

// addSettings adds the settings of a devload.yaml that lists no images.
// If two forwards want the same local port, devload.yaml wins.
func addSettings(to *spec.Project, settings spec.Project) {
	to.Preload = settings.Preload
	to.Files = append(to.Files, settings.Files...)
	isReplaced := func(rule forward.Rule) bool { return forward.CheckFree(rule, settings.Forwards) != nil }
	to.Forwards = slices.Concat(settings.Forwards, slices.DeleteFunc(to.Forwards, isReplaced))
}

// addSettingsBeside adds the settings of the devload.yaml that goes with another tool's file, which the user named.
func addSettingsBeside(ctx context.Context, to *spec.Project, named *kind, file string) error {
	path, err := settingsFileOf(file)
	if err != nil || !isRegularFile(path) || slices.Contains(to.Files, path) {
		return err
	}
	settings, err := readOwnFile(ctx, hostpath.Shorten(path), spec.Options{Folder: filepath.Dir(path)})
	switch {
	case err != nil:
		to.Warnings = append(to.Warnings, fmt.Sprintf("the settings of %s do not apply: %s", FileName, err))
	case len(settings.Images) == 0:
		addSettings(to, settings)
	case named.isList() && len(settings.Preload)+len(settings.Forwards) > 0:
		to.Warnings = append(to.Warnings, fmt.Sprintf(
			"`preload:` and `forward:` of %s do not apply to %s, since it lists images of its own", FileName, file))
	}
	return nil
}

// settingsFileOf returns the file whose `preload:` and `forward:` apply to a named file. The name may be empty.
func settingsFileOf(file string) (string, error) {
	path, err := Home(file)
	if isSkaffoldFile(file) {
		path = filepath.Join(filepath.Dir(path), FileName)
	}
	return path, err
}
