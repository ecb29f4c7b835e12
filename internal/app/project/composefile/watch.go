package composefile

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/devload/devload/internal/app/project/spec"
)

// syncOf reads develop.watch. A path with any other action than sync is rolled out, which rebuilds and restarts.
func syncOf(service types.ServiceConfig, place string) (_ *spec.Sync, warnings []string) {
	if service.Develop == nil {
		return nil, nil
	}
	rules := &spec.Sync{}
	var rolledOut []string
	for _, trigger := range service.Develop.Watch {
		folder, err := relativeToContext(service.Build.Context, trigger.Path)
		switch {
		case err != nil:
			warnings = append(warnings, fmt.Sprintf("%s: %s is not watched, since it is outside the build's context",
				place, trigger.Path))
		case trigger.Action == types.WatchActionSync:
			rules.Patterns = append(rules.Patterns, patternsOf(folder, trigger)...)
			rules.Places = append(rules.Places, placeOf(folder, trigger))
		default:
			// A rule for the whole context is a fallback, and would otherwise undo every sync.
			if folder != "." || len(trigger.Include) > 0 {
				rolledOut = append(rolledOut, included(folder, trigger)...)
			}
		}
		if trigger.Action == types.WatchActionSyncExec {
			warnings = append(warnings, fmt.Sprintf(
				"%s: devload runs no command after a sync, so it rolls %s out instead", place, folder))
		}
	}
	if rules.Patterns == nil {
		return nil, warnings
	}
	for _, pattern := range rolledOut {
		rules.Patterns = append(rules.Patterns, "!"+pattern)
	}
	if err := rules.Check(); err != nil {
		return nil, append(warnings, fmt.Sprintf("%s: this service is not synced: %s", place, err))
	}
	return rules, warnings
}

// relativeToContext follows links, as Compose has done for the watched path.
func relativeToContext(context, watched string) (string, error) {
	resolved, err := filepath.EvalSymlinks(context)
	for _, folder := range []string{context, resolved} {
		relative, _ := filepath.Rel(folder, watched)
		if filepath.IsLocal(relative) {
			return filepath.ToSlash(relative), nil
		}
	}
	if relative, _ := filepath.Rel(watched, context); err == nil && filepath.IsLocal(relative) {
		return ".", nil
	}
	return "", fmt.Errorf("%s is not in %s", watched, context)
}

func placeOf(folder string, trigger types.Trigger) spec.SyncPlace {
	if folder == "." {
		return spec.SyncPlace{Pattern: everythingIn(folder), Dest: trigger.Target}
	}
	return spec.SyncPlace{Pattern: folder, Strip: folder, Dest: trigger.Target}
}

func everythingIn(folder string) string {
	if folder == "." {
		return "**"
	}
	return folder
}

func included(folder string, trigger types.Trigger) (patterns []string) {
	for _, each := range trigger.Include {
		patterns = append(patterns, path.Join(folder, each))
	}
	if patterns == nil {
		return []string{everythingIn(folder)}
	}
	return patterns
}

func patternsOf(folder string, trigger types.Trigger) []string {
	var ignored []string
	for _, each := range trigger.Ignore {
		ignored = append(ignored, "!"+path.Join(folder, each))
	}
	return slices.Concat(included(folder, trigger), ignored)
}
