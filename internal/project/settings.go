package project

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/workload/forward"
)

// addSettings adds the settings of a devload.yaml that lists no images.
// If both files have a namespace, or two forwards want the same local port, devload.yaml wins.
func addSettings(to *spec.Project, settings spec.Project) {
	to.Preload, to.Deploy = settings.Preload, settings.Deploy
	if len(settings.Destination.Namespaces) > 0 {
		to.Destination.Namespaces = settings.Destination.Namespaces
	}
	to.Warnings = append(to.Warnings, settings.Warnings...)
	to.Files = append(to.Files, settings.Files...)
	isReplaced := func(rule forward.Rule) bool { return forward.CheckFree(rule, settings.Forwards) != nil }
	to.Forwards = slices.Concat(settings.Forwards, slices.DeleteFunc(to.Forwards, isReplaced))
}

// settingsIn names the keys, besides the images, that a devload.yaml has set.
func settingsIn(read spec.Project) (keys []string) {
	for key, isSet := range map[string]bool{
		"`deploy:`":    read.Deploy != nil,
		"`forward:`":   len(read.Forwards) > 0,
		"`namespace:`": len(read.Destination.Namespaces) > 0,
		"`preload:`":   len(read.Preload) > 0,
	} {
		if isSet {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// addSettingsBeside adds the settings of the devload.yaml that goes with another tool's file, which the user named.
func addSettingsBeside(ctx context.Context, to *spec.Project, named *kind, options Options) error {
	file := options.File
	path, err := settingsFileOf(file)
	if err != nil || !isRegularFile(path) || slices.Contains(to.Files, path) {
		return err
	}
	settings, err := readOwnFile(ctx, hostpath.Shorten(path), options.forReader(filepath.Dir(path)))
	switch {
	case err != nil:
		to.Warnings = append(to.Warnings, fmt.Sprintf("the settings of %s do not apply: %s", FileName, err))
	case len(settings.Images) == 0:
		addSettings(to, settings)
	case len(settingsIn(settings)) > 0 && (named.isList() || options.Purpose == spec.ToDevelop):
		to.Warnings = append(to.Warnings, fmt.Sprintf(
			"the settings of %s (%s) do not apply to %s, since it lists images of its own",
			FileName, strings.Join(settingsIn(settings), ", "), cmp.Or(file, options.Context)))
	}
	return nil
}

// settingsFileOf returns the file whose settings apply to a named file. The name may be empty.
func settingsFileOf(file string) (string, error) {
	path, err := Home(file)
	if isSkaffoldFile(file) {
		path = filepath.Join(filepath.Dir(path), FileName)
	}
	return path, err
}
