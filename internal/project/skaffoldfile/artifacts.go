package skaffoldfile

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
)

type buildKeys struct {
	Hooks     hookKeys  `yaml:"hooks"`
	Platforms []string  `yaml:"platforms"`
	Local     localKeys `yaml:"local"`
}

type localKeys struct {
	Concurrency *int `yaml:"concurrency"`
	Push        bool `yaml:"push"`
}

type artifactKeys struct {
	Image     string   `yaml:"image"`
	Context   string   `yaml:"context"`
	Platforms []string `yaml:"platforms"`
	Hooks     hookKeys `yaml:"hooks"`
	Requires  []struct {
		Image string `yaml:"image"`
		Alias string `yaml:"alias"`
	} `yaml:"requires"`
	Docker dockerKeys  `yaml:"docker"`
	Kaniko *kanikoKeys `yaml:"kaniko"`
	Ko     *koKeys     `yaml:"ko"`
	Custom *customKeys `yaml:"custom"`
}

func (r *reader) addBuild(own config) error {
	section := own.Child("build")
	keys, err := yamlfile.Decode[buildKeys](section)
	if err != nil {
		return err
	}
	entries, err := section.Child("artifacts").Entries("artifacts")
	if err != nil {
		return err
	}
	warnings := keys.warnings(section)
	shared := r.newHooks(keys.Hooks, section, own)
	for _, entry := range entries {
		if len(r.project.Images) == spec.MaxImages {
			return entry.Errorf(entry.Root, "the project has more than %d images", spec.MaxImages)
		}
		found, err := r.readArtifact(entry, own)
		if err != nil {
			return err
		}
		found.Warnings = append(found.Warnings, warnings...)
		if len(found.Platforms) == 0 {
			found.Platforms = keys.Platforms
		}
		if !shared.isEmpty() {
			found.Hooks = shared
		}
		r.limitJobs(keys.Local.Concurrency, found)
		r.project.Images = append(r.project.Images, found)
	}
	return nil
}

// limitJobs applies the file's concurrency. skaffold's default, one build at a time, applies only to an artifact
// with hooks or a custom command, since these may rely on it.
func (r *reader) limitJobs(written *int, found spec.Image) {
	builder, isArtifact := found.Builder.(*artifact)
	limit := 0
	switch {
	case written != nil:
		limit = *written
	case isArtifact && (builder.keys.Custom != nil || !builder.hooks.isEmpty()):
		limit = 1
	}
	if limit > 0 && (r.project.Jobs == 0 || limit < r.project.Jobs) {
		r.project.Jobs = limit
	}
}

// imageName is the name under which devload builds an artifact.
func imageName(written string) string {
	importPath, isImportPath := strings.CutPrefix(written, koScheme)
	if isImportPath {
		written = strings.ToLower(importPath)
	}
	return spec.WithDefaultTag(written)
}

func (r *reader) readArtifact(entry yamlfile.Document, own config) (spec.Image, error) {
	keys, err := yamlfile.Decode[artifactKeys](entry)
	if err != nil {
		return spec.Image{}, err
	}
	if keys.Image == "" {
		return spec.Image{}, entry.Errorf(entry.Root, "this artifact has no name; add one, as in `image: api`")
	}
	builder := &artifact{
		keys:    keys,
		entry:   entry,
		place:   entry.Place(entry.Root),
		name:    imageName(keys.Image),
		context: hostpath.Expand(own.folder, keys.Context),
		workDir: r.options.Folder,
		mode:    r.mode(),
		env:     r.env,
		hooks:   r.newHooks(keys.Hooks, entry, own),
	}
	found := spec.Image{
		Target:    build.Target{Name: builder.name, Builder: builder},
		Labels:    []string{keys.Image},
		Place:     builder.place,
		Platforms: keys.Platforms,
		Warnings:  notHonoured[artifactKeys](entry),
	}
	found.Sync, found.SyncWarnings = syncOf(entry.Child("sync"))
	if r.options.Purpose == spec.ToDevelop {
		found.Mappings = mappingsOf(found.Sync, builder.context, entry.Place(entry.Child("sync").Root))
	}
	if err := found.Check(); err != nil {
		return spec.Image{}, entry.Errorf(entry.Root, "%s", err)
	}
	for _, foreign := range foreignBuilders {
		if entry.Child(foreign).Root.Kind != 0 {
			found.Builder = spec.Refusal{Why: entry.Errorf(entry.Root, "devload has no %s builder; "+
				"let skaffold build this project, and use `devload load --from-build`", foreign)}
		}
	}
	found.Warnings = append(found.Warnings, builder.fallBackToFolderOf(own.File)...)
	return found, nil
}

// foreignBuilders includes the spellings of skaffold's older versions.
var foreignBuilders = []string{"bazel", "buildpack", "buildpacks", "jib", "jibGradle", "jibMaven"}

// fallBackToFolderOf serves a file that was named from another folder, and whose paths make sense only from its own.
func (a *artifact) fallBackToFolderOf(file string) (warnings []string) {
	folder, err := filepath.Abs(filepath.Dir(file))
	if err != nil {
		return nil
	}
	moved := *a
	moved.context = hostpath.Expand(folder, a.keys.Context)
	if moved.context == a.context || a.hasSources() || !moved.hasSources() {
		return nil
	}
	warning := fmt.Sprintf("%s: skaffold would take the context %s, which has nothing to build, so devload takes %s",
		a.place, a.context, moved.context)
	a.context = moved.context
	return []string{warning}
}

func (a *artifact) hasSources() bool {
	switch {
	case !hostpath.IsFolder(a.context):
		return false
	case a.keys.Ko != nil:
		dir := filepath.Join(a.context, a.keys.Ko.Dir)
		return spec.MayExist(filepath.Join(dir, "go.mod")) || len(spec.GoPrograms(dir)) > 0
	case a.keys.Custom != nil:
		return !a.keys.Custom.isDevload() || spec.DockerfileIn(a.context) != "" || len(spec.GoPrograms(a.context)) > 0
	case a.keys.Kaniko != nil:
		context := filepath.Join(a.context, a.keys.Kaniko.ContextSubPath)
		return spec.MayExist(hostpath.Resolve(context, cmp.Or(a.keys.Kaniko.Dockerfile, "Dockerfile")))
	}
	return spec.MayExist(hostpath.Resolve(a.context, cmp.Or(a.findDockerfile(a.keys.Docker.Dockerfile), "Dockerfile")))
}

// checkRequires refuses an artifact that requires an image which the project lacks, since its base would be blank.
func (r *reader) checkRequires() {
	known := map[string]bool{}
	for _, each := range r.project.Images {
		known[each.Name] = true
	}
	for i, each := range r.project.Images {
		builder, isArtifact := each.Builder.(*artifact)
		if !isArtifact {
			continue
		}
		for _, required := range builder.keys.Requires {
			if !known[imageName(required.Image)] {
				r.project.Images[i].Builder = spec.Refusal{Why: cmp.Or(r.project.Unread, builder.errorf(
					"it requires %s, which no config that was read has; require that config too", required.Image))}
			}
		}
	}
}
