package build

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/build/dockerfile"
)

// Needs returns the images that the target's stage starts from, copies from or mounts, also through other stages.
func (d *Dockerfile) Needs(_ context.Context, options Options) []Need {
	var needs []Need
	for _, name := range imagesNeeded(d.settings(options), d.Inline) {
		needs = append(needs, Need{Name: name, InEngine: true})
	}
	return needs
}

// Read returns what a build with these arguments does on the builder's own platform.
func (d *Dockerfile) Read(args map[string]string) *dockerfile.Reading {
	build := d.settings(Options{Args: args})
	return dockerfile.Read(dockerfileText(build, d.Inline), dockerfile.OptionsOf(build))
}

func imagesReadBy(build engine.Build) []string { return imagesNeeded(build, "") }

// imagesNeeded returns the images that any of the build's platforms needs, sorted.
func imagesNeeded(build engine.Build, inline string) (names []string) {
	text := dockerfileText(build, inline)
	options := dockerfile.OptionsOf(build)
	options.WithTriggers = true
	if len(build.Platforms) == 0 {
		return dockerfile.Read(text, options).Images
	}
	for _, platform := range build.Platforms {
		options.Platform = &platform
		names = append(names, dockerfile.Read(text, options).Images...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// dockerfileText is empty if the file is remote, or missing. The build reports a missing file.
func dockerfileText(build engine.Build, inline string) []byte {
	if inline != "" || engine.IsRemote(build.Context) {
		return []byte(inline)
	}
	text, _ := os.ReadFile(build.Dockerfile)
	return text
}

// renamedBases covers the bases that were built under another name than the Dockerfile uses for them.
// It maps the Dockerfile's name to the built name.
func renamedBases(built map[string]Result) map[string]string {
	renamed := map[string]string{}
	for needed, result := range built {
		if parsed(needed) != parsed(result.Target.Name) {
			renamed[needed] = result.Target.Name
		}
	}
	return renamed
}

// withLinks points the build at the renamed bases, through named contexts.
func withLinks(build engine.Build, built map[string]Result) engine.Build {
	build.Contexts = maps.Clone(build.Contexts)
	for needed, name := range renamedBases(built) {
		for key, place := range build.Contexts {
			if place == dockerfile.ImageScheme+needed {
				build.Contexts[key] = dockerfile.ImageScheme + name
			}
		}
		// podman looks a name up as it is typed, and BuildKit in its shortest form.
		build.Contexts[needed] = dockerfile.ImageScheme + name
		build.Contexts[strings.TrimSuffix(parsed(needed).Short(), ":latest")] = dockerfile.ImageScheme + name
	}
	return build
}
