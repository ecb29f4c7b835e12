package project

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
)

// settingsPassedOver warns of each image that is built by itself, though the project in the folder has settings for it.
func settingsPassedOver(ctx context.Context, images []spec.Image, folder string) (warnings []string) {
	if folder == "" {
		return nil
	}
	usual, err := loadFolder(ctx, folder, Options{})
	if err != nil {
		return nil // The build does not depend on the folder's project.
	}
	for _, own := range images {
		for _, each := range usual.Images {
			settings := settingsOf(each)
			if settings != "" && settings != settingsOf(own) && sourceOf(each) == sourceOf(own) {
				warnings = append(warnings, fmt.Sprintf(
					"%s is built without the settings at %s; `devload build %s` in %s uses them",
					own.Name, settings, each.Name, folder))
			}
		}
	}
	return warnings
}

// settingsOf returns the place of an image's settings, or nothing if the image has none.
func settingsOf(image spec.Image) string {
	ko, isKo := image.Builder.(*build.Ko)
	if isKo && image.Place == "" {
		return spec.KoFileIn(ko.Dir)
	}
	return image.Place
}

// sourceOf is an image's Dockerfile, or the folder of its Go program. It is empty for any other builder.
func sourceOf(image spec.Image) string {
	plain, _ := spec.Unwrap(image.Builder)
	switch builder := plain.(type) {
	case *build.Go:
		return filepath.Join(builder.Dir, builder.Package)
	case *build.Ko:
		return filepath.Join(builder.Dir, builder.Package)
	}
	return dockerfileOf(image)
}
