package project

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/build/dockerfile"
	"github.com/devload/devload/pkg/image"
)

func nameAfter(folder string) string { return image.DefaultName(filepath.Base(folder)) }

func imageOf(name string, builder build.Builder) spec.Image {
	return spec.Image{Target: build.Target{Name: name, Builder: builder}}
}

func readFoundDockerfile(_ context.Context, _ string, options spec.Options) (spec.Project, error) {
	only := imageOf(nameAfter(options.Folder), &build.Dockerfile{Context: options.Folder})
	return spec.Project{Images: []spec.Image{only}}, nil
}

// readNamedSource takes a folder that has no Dockerfile for a Go program, as `ko build FOLDER` does.
func readNamedSource(file, folder, here string) (spec.Project, error) {
	relative := base(here).relative(hostpath.Resolve(here, folder))
	program := spec.GoProgram{Dir: here, Package: relative}
	if file != "" || spec.DockerfileIn(folder) != "" || !spec.IsGoProgram(program.Folder()) {
		return readNamedDockerfile(file, folder)
	}
	only := imageOf(nameAfter(program.Folder()), program.Builder())
	return spec.Project{Images: []spec.Image{only}, Partial: true}, nil
}

// readNamedDockerfile reads its arguments as `docker build -f FILE CONTEXT` does. The file may be empty.
func readNamedDockerfile(file, context string) (spec.Project, error) {
	if file != "" && !IsDockerfile(file) {
		return spec.Project{}, problem.Usage.Errorf(
			"%s is a folder, which only a Dockerfile takes; leave it out, or name an image of %s", context, file)
	}
	file = cmp.Or(file, spec.DockerfileIn(context))
	if file == "" {
		return spec.Project{}, problem.Usage.Errorf(
			"%s has no Dockerfile or Go program; to build another kind of project, change to its folder", context)
	}
	file, err := filepath.Abs(file)
	if err != nil {
		return spec.Project{}, err
	}
	context, err = filepath.Abs(context)
	if err != nil {
		return spec.Project{}, err
	}
	name := nameAfter(filepath.Dir(file))
	if isUtilityFolder(filepath.Dir(file)) {
		name = nameAfter(context)
	}
	variant, _ := dockerfileVariant(filepath.Base(file))
	if variant != "" && !isMode(variant) {
		name = image.DefaultName(variant)
	}
	only := imageOf(name, &build.Dockerfile{Context: context, File: file})
	return spec.Project{Images: []spec.Image{only}, Partial: true}, nil
}

// isUtilityFolder reports whether a folder is named for what it holds, and not for a program.
func isUtilityFolder(folder string) bool {
	return slices.Contains([]string{"docker", ".docker", "build", "deploy", "dockerfiles"}, filepath.Base(folder))
}

var dockerfileName = regexp.MustCompile(`(?i)^(?:(.+)[._-])?(?:docker|container)file(?:[._-](.+))?$`)

// dockerfileVariant returns dev for Dockerfile.dev or dev.Dockerfile, and nothing for a plain Dockerfile.
func dockerfileVariant(name string) (variant string, isOne bool) {
	otherFormats := []string{
		".dockerignore", ".yaml", ".yml", ".json", ".hcl", ".go", ".py", ".js", ".ts", ".rb", ".rs", ".sh", ".md",
		".txt", ".bak", ".orig", ".old", ".swp", ".in", ".j2", ".tmpl", ".template",
	}
	match := dockerfileName.FindStringSubmatch(name)
	if match == nil || strings.HasSuffix(name, "~") || slices.Contains(otherFormats, filepath.Ext(name)) {
		return "", false
	}
	return cmp.Or(match[1], match[2]), true
}

// isMode reports whether a variant names a way to build the folder's program, such as dev, and not another program.
func isMode(variant string) bool {
	return slices.Contains([]string{
		"dev", "devel", "development", "local", "debug", "test", "ci", "staging", "prod", "production", "release",
	}, strings.ToLower(variant))
}

// IsDockerfile decides by a file's name, or by its first instruction if the name is unusual.
func IsDockerfile(path string) bool {
	if _, isOne := dockerfileVariant(filepath.Base(path)); isOne {
		return true
	}
	// Some other files can be read only once, such as a pipe.
	if slices.Contains([]string{".yaml", ".yml", ".json", ".hcl"}, filepath.Ext(path)) || !isRegularFile(path) {
		return false
	}
	text, _ := yamlfile.ReadProjectText(path) // The reader of the other kinds reports a failure.
	return dockerfile.Recognises(text)
}

func isRegularFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func findGoPrograms(folder string) string {
	if len(spec.GoPrograms(folder)) == 0 {
		return ""
	}
	return folder
}

func readGoPrograms(_ context.Context, _ string, options spec.Options) (spec.Project, error) {
	return spec.Project{Images: goImages(options.Folder)}, nil
}

func goImages(folder string) []spec.Image {
	var images []spec.Image
	for _, program := range spec.GoPrograms(folder) {
		images = append(images, imageOf(nameAfter(program.Folder()), program.Builder()))
	}
	return images
}
