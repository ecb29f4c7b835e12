package project

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
)

const skaffoldFileName = "skaffold.yaml"

type skaffoldArtifact struct {
	Image, Context string
	Docker         struct {
		Dockerfile, Target, SSH string
		BuildArgs               map[string]*string `yaml:"buildArgs"`
		Secrets                 []struct{ ID, Src, Env string }
	}
	Ko *struct {
		Main, Dir string
		FromImage string `yaml:"fromImage"`
		Flags     []string
	}
}

func isSkaffold(documents []yamlfile.Document) bool {
	if len(documents) == 0 {
		return false
	}
	return strings.HasPrefix(yamlfile.Child(documents[0].Root, "apiVersion").Value, "skaffold/")
}

// fromSkaffold reads the artifacts of a file and of the local files that it requires. Profiles are not applied.
func fromSkaffold(path string) (*Project, error) {
	project := &Project{}
	if err := project.addSkaffold(path); err != nil {
		return nil, err
	}
	if len(project.Targets) == 0 {
		return nil, problem.Config.Errorf(
			"%s has no build.artifacts; add one, or write a %s with `devload init`", path, FileName)
	}
	return project, nil
}

func (p *Project) addSkaffold(path string) error {
	absolute, err := filepath.Abs(path)
	if err != nil || slices.Contains(p.Files, absolute) {
		return err
	}
	p.Files = append(p.Files, absolute)
	documents, err := readDocuments(path)
	if err != nil {
		return err
	}
	for _, document := range documents {
		if err := p.addDocument(document, base(filepath.Dir(absolute))); err != nil {
			return err
		}
	}
	return nil
}

func (p *Project) addDocument(document yamlfile.Document, folder base) error {
	for _, required := range yamlfile.Child(document.Root, "requires").Content {
		other := yamlfile.Child(required, "path").Value
		if other == "" {
			continue
		}
		if info, err := os.Stat(folder.path(other)); err == nil && info.IsDir() {
			other = filepath.Join(other, skaffoldFileName)
		}
		if err := p.addSkaffold(folder.path(other)); err != nil {
			return err
		}
	}
	for _, entry := range yamlfile.Child(yamlfile.Child(document.Root, "build"), "artifacts").Content {
		if len(p.Targets) == maxImages {
			return document.Errorf(entry, "the project has more than %d images", maxImages)
		}
		if err := p.addArtifact(yamlfile.Document{File: document.File, Root: entry}, folder); err != nil {
			return err
		}
	}
	return nil
}

func (p *Project) addArtifact(entry yamlfile.Document, folder base) error {
	artifact, err := yamlfile.Decode[skaffoldArtifact](entry)
	if err != nil {
		return err
	}
	for _, builder := range []string{"jib", "bazel", "buildpacks"} {
		if yamlfile.Child(entry.Root, builder).Kind != 0 {
			return entry.Errorf(entry.Root, "devload has no %s builder; "+
				"let skaffold build this project, and load the images that it built", builder)
		}
	}
	isCustom := yamlfile.Child(entry.Root, "custom").Kind != 0
	found, err := artifact.image(folder, isCustom)
	if err == nil {
		err = found.target.Check()
	}
	if err != nil {
		return entry.Errorf(entry.Root, "%s", err)
	}
	p.add(found)
	return nil
}

func (a skaffoldArtifact) image(folder base, isCustom bool) (discovered, error) {
	name := WithDefaultTag(a.Image)
	context := folder.path(a.Context)
	if a.Ko != nil {
		builder := &build.Go{Dir: base(context).path(a.Ko.Dir), Package: a.Ko.Main, Flags: a.Ko.Flags}
		if a.Ko.FromImage != "" {
			builder.Base = image.InRegistry(a.Ko.FromImage).From
		}
		return goImage(name, builder), nil
	}
	// A custom command may be devload itself, so the context's files decide how the image is built.
	if isCustom && !mayExist(filepath.Join(context, "Dockerfile")) {
		if programs := goPrograms(context); len(programs) == 1 {
			return goImage(name, programs[0]), nil
		}
	}
	builder, err := a.dockerfile(folder)
	if err != nil {
		return discovered{}, err
	}
	return dockerfileImage(name, builder), nil
}

func (a skaffoldArtifact) dockerfile(folder base) (*build.Dockerfile, error) {
	args, err := a.buildArgs()
	if err != nil {
		return nil, err
	}
	keys := dockerfileKeys{
		Context: a.Context,
		File:    a.Docker.Dockerfile,
		Target:  a.Docker.Target,
		Args:    args,
		SSH:     strings.Fields(a.Docker.SSH),
	}
	for _, secret := range a.Docker.Secrets {
		keys.Secrets = append(keys.Secrets, secretKeys{ID: secret.ID, File: secret.Src, Env: secret.Env})
	}
	return keys.dockerfile(folder)
}

// buildArgs takes an argument that has no value from the environment, as skaffold does.
func (a skaffoldArtifact) buildArgs() (map[string]string, error) {
	args := map[string]string{}
	for key, written := range a.Docker.BuildArgs {
		if written == nil {
			if value, isSet := os.LookupEnv(key); isSet {
				args[key] = value
			}
			continue
		}
		value, err := expandTemplate(*written)
		if err != nil {
			return nil, fmt.Errorf("the build argument %s: %w", key, err)
		}
		args[key] = value
	}
	return args, nil
}

// endless matches the template actions that can repeat without end, in the form that a parsed template prints.
var endless = regexp.MustCompile(`\{\{(range|template) `)

// expandTemplate fills in environment variables, which skaffold writes as {{.NAME}}.
func expandTemplate(text string) (string, error) {
	parsed, err := template.New("").Option("missingkey=error").Parse(text)
	if err != nil {
		return "", err
	}
	if endless.MatchString(parsed.Root.String()) {
		return "", errors.New("devload does not expand range or template; name variables, as in {{.NAME}}")
	}
	environment := map[string]string{}
	for _, entry := range os.Environ() {
		key, value, _ := strings.Cut(entry, "=")
		environment[key] = value
	}
	var expanded strings.Builder
	err = parsed.Execute(&expanded, environment)
	return expanded.String(), err
}
