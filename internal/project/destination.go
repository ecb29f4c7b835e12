package project

import (
	"cmp"
	"context"
	"os"
	"path"
	"regexp"
	"slices"

	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/skaffoldfile"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/image"
)

// These match a key or a flag that says where skaffold deploys to.
var (
	signOfAContext     = regexp.MustCompile(`(?i)kube-?context|--context`)
	signOfADestination = regexp.MustCompile(signOfAContext.String() + `|namespace`)
)

// signOfOwnNamespace matches the key in a devload.yaml, in YAML or JSON, but not in a comment.
var signOfOwnNamespace = regexp.MustCompile(`(?m)^[^#\n]*\bnamespace["']?\s*:`)

// LoadIfItDeploys is Load for a caller that needs only the destination. The result is empty for a project that can
// have none, and for a faulty file that seems to name none.
func LoadIfItDeploys(ctx context.Context, options Options) (*Project, error) {
	if !MayDeploy(options.File) {
		return &Project{}, nil
	}
	read, err := Load(ctx, options)
	if err == nil {
		return read, nil
	}
	text, _ := yamlfile.ReadProjectText(skaffoldFileOf(options.File))
	if signOfADestination.Match(text) || mayHaveOwnNamespace(options.File) {
		return nil, err
	}
	return &Project{}, nil
}

// MayPinContextOf guesses from the text of a faulty skaffold file whether it sends one of these images to a context.
func MayPinContextOf(file string, names []image.Name) bool {
	text, _ := yamlfile.ReadProjectText(skaffoldFileOf(file))
	return signOfAContext.Match(text) && slices.ContainsFunc(names, func(name image.Name) bool {
		return regexp.MustCompile(`\b` + regexp.QuoteMeta(path.Base(name.Repository())) + `\b`).Match(text)
	})
}

// MayDeploy quickly reports whether a project could have a destination. No file means the current folder's project.
func MayDeploy(file string) bool { return MayPinContext(file) || mayHaveOwnNamespace(file) }

// MayPinContext is MayDeploy for the context alone, which only a skaffold file can name.
func MayPinContext(file string) bool { return skaffoldFileOf(file) != "" }

func mayHaveOwnNamespace(file string) bool {
	path, err := settingsFileOf(file)
	if err != nil || !isRegularFile(path) {
		return false
	}
	text, _ := yamlfile.ReadProjectText(path) // A build reports a failure.
	return signOfOwnNamespace.Match(text)
}

// skaffoldFileOf returns the named file if it is a skaffold file. With no name, it looks in the project's folder.
func skaffoldFileOf(named string) string {
	if named == "" {
		here, _ := os.Getwd() // The command reports a failure.
		return skaffoldfile.Find(cmp.Or(findProjectFolder(here), here))
	}
	if !isSkaffoldFile(named) {
		return ""
	}
	return named
}

func isSkaffoldFile(file string) bool {
	if !isRegularFile(file) || IsDockerfile(file) {
		return false
	}
	named, _ := kindOf(file) // A build reports a failure.
	return named == skaffoldKind
}

// Builds reports whether the project has an image of that repository, under whichever tag.
func (p *Project) Builds(name image.Name) bool {
	return name != "" && slices.ContainsFunc(p.Images, func(each spec.Image) bool {
		return parsed(each.Name).Repository() == name.Repository()
	})
}
