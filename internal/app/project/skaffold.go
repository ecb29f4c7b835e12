package project

import (
	"cmp"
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
	return len(documents) > 0 && strings.HasPrefix(yamlfile.Child(documents[0].Root, "apiVersion").Value, "skaffold/")
}

// fromSkaffold reads the artifacts of a file and of the local files that it requires. Profiles are not applied.
func fromSkaffold(path string) (*Project, error) {
	project := &Project{}
	if err := project.addSkaffold(path); err != nil {
		return nil, err
	}
	if len(project.Targets) == 0 {
		return nil, problem.Config.Errorf("%s has no build.artifacts; add one, or write a %s with `devload init`", path, FileName)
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
			return entry.Errorf(entry.Root, "devload has no %s builder; let skaffold build this project, and use `devload load --from-build`", builder)
		}
	}
	target, context := build.Target{Name: WithDefaultTag(artifact.Image)}, folder.path(artifact.Context)
	switch programs := goPrograms(context); {
	case artifact.Ko != nil:
		target.Go = &build.Go{Dir: base(context).path(artifact.Ko.Dir), Package: artifact.Ko.Main, Flags: artifact.Ko.Flags}
		if artifact.Ko.FromImage != "" {
			target.Go.Base = "registry://" + artifact.Ko.FromImage
		}
	case yamlfile.Child(entry.Root, "custom").Kind != 0 && !mayExist(filepath.Join(context, "Dockerfile")) && len(programs) == 1:
		target.Go = programs[0].Go
	default:
		target.Dockerfile, err = artifact.dockerfile(folder)
	}
	if err = cmp.Or(err, target.Check()); err != nil {
		return entry.Errorf(entry.Root, "%s", err)
	}
	p.Targets = append(p.Targets, target)
	return nil
}

func (a skaffoldArtifact) dockerfile(folder base) (*build.Dockerfile, error) {
	keys := dockerfileKeys{Context: a.Context, File: a.Docker.Dockerfile, Target: a.Docker.Target, SSH: strings.Fields(a.Docker.SSH)}
	for _, secret := range a.Docker.Secrets {
		keys.Secrets = append(keys.Secrets, secretKeys{ID: secret.ID, File: secret.Src, Env: secret.Env})
	}
	for key, written := range a.Docker.BuildArgs {
		value, set := os.LookupEnv(key)
		if written != nil {
			var err error
			if value, err = expandTemplate(*written); err != nil {
				return nil, fmt.Errorf("the build argument %s: %w", key, err)
			}
		}
		if keys.Args == nil {
			keys.Args = map[string]string{}
		}
		if set || written != nil {
			keys.Args[key] = value
		}
	}
	return keys.builder(folder)
}

// endless finds the actions that can repeat without end, as a parsed template spells them.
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
