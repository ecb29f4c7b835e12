package project

import (
	"context"
	"strings"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/skaffoldfile"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// ownPreload checks the names under `preload:`. The list supplies the lines for errors.
func ownPreload(entries []string, list yamlfile.Document) (names []string, _ error) {
	for i, entry := range entries {
		name := strings.TrimPrefix(strings.TrimSpace(entry), image.RegistryPrefix)
		if _, err := image.ParseName(name); err != nil {
			return nil, list.Errorf(list.Root.Content[i], "%s", err)
		}
		names = append(names, name)
	}
	return names, nil
}

// Preload reads only that key of a project's file, since a load needs nothing else of the project.
// A fault in a file that seems not to have the key is only a warning.
func Preload(ctx context.Context, file string) ([]string, error) {
	path, err := settingsFileOf(file)
	if err != nil || !isRegularFile(path) {
		return nil, err
	}
	documents, err := yamlfile.ReadProjectFile(hostpath.Shorten(path))
	if err == nil && (len(documents) == 0 || skaffoldfile.Recognises(documents[0])) {
		return nil, nil
	}
	var read projectFile
	if err == nil {
		read, err = decodeVersioned[projectFile](documents)
	}
	switch {
	case err == nil && len(read.Images) > 0 && isSkaffoldFile(file):
		return nil, nil // This devload.yaml describes another project than the skaffold file.
	case err == nil:
		return ownPreload(read.Preload, documents[0].Child("preload"))
	case len(documents) > 0 && !documents[0].Child("preload").IsEmpty():
		return nil, err
	}
	event.Warnf(ctx, "nothing is preloaded, since the project's file has a fault: %s", err)
	return nil, nil
}
