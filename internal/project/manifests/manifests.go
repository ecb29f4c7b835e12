// Package manifests finds the images that Kubernetes manifests name.
package manifests

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/pkg/image"
)

// Use is the first place that names an image.
type Use struct {
	Typed string
	Name  image.Name // Empty if Typed is not a valid name.
	Place string     // FILE:LINE
	// Container is the name of the container that has the image, if one does.
	Container string
	// IsGuess is true if the text only looks like an image's name, such as a variable's value for an operator.
	IsGuess bool
}

// Found is what some manifests hold.
type Found struct {
	Uses []Use
	// WithoutImages are the files that name no image.
	WithoutImages []string
}

// Read takes files, folders of .yaml, .yml and .json files, and "-" for stdin. It renders kustomize's folders.
func Read(ctx context.Context, paths []string, stdin io.Reader) (Found, error) {
	var f finder
	for _, path := range paths {
		var err error
		switch {
		case path != "-":
			err = f.readPath(ctx, path)
		case stdin == nil:
			err = problem.Usage.Errorf("there is no standard input to read; " +
				"pipe manifests in, as in `helm template . | devload load --from-manifests -`")
		default:
			err = f.read("standard input", stdin)
		}
		if err != nil {
			return Found{}, err
		}
	}
	return f.Found, nil
}

func (f *finder) readPath(ctx context.Context, root string) error {
	if isKustomization(root) {
		return f.enter(ctx, filepath.Dir(root), false) // It may be there only because a wildcard has matched it.
	}
	info, err := os.Stat(root)
	if err == nil && info.IsDir() {
		root += string(filepath.Separator) // So that a link to a folder is followed.
	}
	return problem.Config.Default(filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%w; check --from-manifests", err)
		case path != root && entry.IsDir() && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case path != root && f.rendered[path] && entry.IsDir():
			return fs.SkipDir
		case path != root && f.rendered[path]:
			return nil
		case entry.IsDir():
			return f.enter(ctx, filepath.Clean(path), path == root)
		case path != root && !hasManifestExtension(path):
			return nil
		}
		return f.readFile(path)
	}))
}

func hasManifestExtension(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

func (f *finder) readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return f.read(path, file)
}

func (f *finder) read(name string, from io.Reader) error {
	documents, err := yamlfile.Read(name, from, yamlfile.MaxSize)
	before := f.mentions
	for _, document := range documents {
		if document.Root.Kind == yaml.ScalarNode {
			return document.Errorf(document.Root, "this is text, not a Kubernetes object; check what produced it")
		}
		f.visit(document, "")
	}
	if f.mentions == before {
		f.WithoutImages = append(f.WithoutImages, name)
	}
	return err
}
