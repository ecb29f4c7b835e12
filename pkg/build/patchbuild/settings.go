package patchbuild

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/build/dockerfile"
	"github.com/devload/devload/pkg/image"
)

// settings are everything that decides an image, except the files of its context. Each is a digest, since an argument
// may be a secret. Each key names its setting in the message about a change.
type settings map[string]digest.Digest

func (s settings) add(what, format string, values ...any) {
	s[what] = digest.FromString(fmt.Sprintf(format, values...))
}

func (s settings) compare(before settings) error {
	for _, what := range slices.Sorted(maps.Keys(s)) {
		if before[what] != "" && before[what] != s[what] {
			return errors.New(what + " has changed")
		}
	}
	if !maps.Equal(s, before) {
		return errors.New("its settings have changed")
	}
	return nil
}

// checkSettings refuses what asks for more than the files of the context.
func checkSettings(build engine.Build) error {
	switch {
	case engine.IsRemote(build.Context):
		return errors.New("its context is a URL")
	case len(build.Platforms) > 1:
		return errors.New("it is for several platforms")
	case build.ReplacesFrontend():
		return errors.New("its settings replace the Dockerfile's syntax or its context")
	}
	if flag := build.FirstFlag("no-cache", "no-cache-filter", "pull", "squash", "tag"); flag != "" {
		return fmt.Errorf("it is built with the flag %s", flag)
	}
	return nil
}

// readSettings says why no build with these settings can be patched, or else sets j.files.
func (j *Job) readSettings(ctx context.Context) error {
	if j.docker == nil {
		return errNotDocker
	}
	build := j.build
	if err := checkSettings(build); err != nil {
		return err
	}
	text, err := os.ReadFile(build.Dockerfile)
	if err != nil {
		return err
	}
	j.settings = settings{}
	j.settings.add("the Dockerfile", "%s", text)
	j.settings.add("a build argument", "%q %q", build.Args, os.Getenv("SOURCE_DATE_EPOCH"))
	j.settings.add("the target stage", "%q", build.Target)
	j.settings.add("the platform", "%v", build.Platforms)
	j.settings.add("a flag or a named context", "%q %q", build.Flags, build.Contexts)
	j.plan, err = readPlan(text, build, func(name string) (engine.Image, error) {
		stored, err := j.docker.Image(ctx, name)
		j.settings.add("the image "+name, "%s", stored.ID)
		if tagged, _ := image.ParseName(name); err != nil && tagged.Tag() != "" && name != "scratch" {
			j.pulled = append(j.pulled, tagged)
		}
		return stored, err
	})
	if err != nil {
		return err
	}
	ignored, err := j.ignorePatterns()
	if err != nil {
		return err
	}
	j.settings.add(".dockerignore", "%q", ignored)
	if err := j.addNamedContexts(ctx); err != nil {
		return err
	}
	j.files, err = newBuildContext(build.Context, ignored, j.plan.sources)
	return err
}

// ignorePatterns reads the Dockerfile's own ignore file, or else the context's .dockerignore.
func (j *Job) ignorePatterns() ([]string, error) {
	own, shared := j.build.Dockerfile+".dockerignore", filepath.Join(j.build.Context, ".dockerignore")
	// A frontend that runs in a container takes an empty file for a missing one, and the built-in one does not.
	if info, err := os.Stat(own); err == nil && info.Size() == 0 {
		if patterns, _ := dockerfile.ReadIgnoreFile(shared); len(patterns) > 0 {
			return nil, fmt.Errorf("%s is empty, so only the build can tell whether .dockerignore applies; "+
				"remove it, or write a comment in it", filepath.Base(own))
		}
	}
	return dockerfile.ReadIgnoreFile(own, shared)
}

// namedContexts returns the named contexts that are folders, each with all its files.
func (j *Job) namedContexts() (map[string]*buildContext, error) {
	contexts := map[string]*buildContext{}
	for name, place := range j.build.Contexts {
		if engine.IsRemote(place) {
			continue
		}
		ignored, err := dockerfile.ReadIgnoreFile(filepath.Join(place, ".dockerignore"))
		if err != nil {
			return nil, err
		}
		contexts[name], err = newBuildContext(place, ignored, everything)
		if err != nil {
			return nil, err
		}
	}
	return contexts, nil
}

// addNamedContexts makes one setting of all the files in each named context.
// Only the files of the main context are patched.
func (j *Job) addNamedContexts(ctx context.Context) error {
	for name, place := range j.build.Contexts {
		if _, isImage := dockerfile.ImageIn(place); !isImage && engine.IsRemote(place) {
			return fmt.Errorf("its context %s is a URL", name)
		}
	}
	contexts, err := j.namedContexts()
	if err != nil {
		return err
	}
	for name, files := range contexts {
		hash := digest.SHA256.Digester()
		err := files.walk(ctx, root, func(path string, found stamp) error {
			_, err := fmt.Fprintf(hash.Hash(), "%q %v\n", path, found)
			return err
		})
		if err != nil {
			return err
		}
		j.settings["a file of the context "+name] = hash.Digest()
	}
	return nil
}
