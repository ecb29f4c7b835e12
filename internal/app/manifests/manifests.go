// Package manifests finds the images that Kubernetes manifests name.
package manifests

import (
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
	Name  image.Name // Empty if what is typed is no name.
	Place string     // FILE:LINE
}

// Images reads files, folders of .yaml, .yml and .json files, and "-" for stdin.
func Images(paths []string, stdin io.Reader) ([]Use, error) {
	var found finder
	for _, path := range paths {
		var err error
		switch {
		case path != "-":
			err = found.readPath(path)
		case stdin == nil:
			err = problem.Usage.Errorf("there is no standard input to read; " +
				"pipe manifests in, as from `helm template .`")
		default:
			err = found.read("standard input", stdin)
		}
		if err != nil {
			return nil, err
		}
	}
	return found.uses, nil
}

type finder struct {
	uses []Use
	seen map[string]bool
}

func (f *finder) readPath(root string) error {
	if info, err := os.Stat(root); err == nil && info.IsDir() {
		root += string(filepath.Separator) // So that a link to a folder is followed.
	}
	return problem.Config.Default(filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%w; check the manifests' paths", err)
		case path != root && entry.IsDir() && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case entry.IsDir(), path != root && !hasManifestExtension(path):
			return nil
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		return f.read(path, file)
	}))
}

func hasManifestExtension(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

func (f *finder) read(name string, from io.Reader) error {
	documents, err := yamlfile.Read(name, from, yamlfile.MaxSize)
	for _, document := range documents {
		if document.Root.Kind == yaml.ScalarNode {
			return document.Errorf(document.Root, "this is text, not a Kubernetes object; check what produced it")
		}
		f.visit(document, document.Root, false)
	}
	return err
}

// visit takes every key called image, so that custom resources count too, except where such a key is only data.
func (f *finder) visit(document yamlfile.Document, node *yaml.Node, inContainers bool) {
	node = yamlfile.Resolve(node)
	if node.Kind == yaml.SequenceNode {
		for _, element := range node.Content {
			f.visit(document, element, inContainers)
		}
	}
	kind := yamlfile.Child(node, "kind").Value
	if kind == "ConfigMap" || kind == "Secret" || kind == "CustomResourceDefinition" {
		return
	}
	for key, value := range yamlfile.Pairs(node) {
		switch key.Value {
		case "metadata", "status", "selector", "nodeSelector", "labels", "annotations":
		case "image":
			if value.Kind == yaml.MappingNode {
				value = yamlfile.Child(value, "reference") // An image volume.
			}
			f.add(document, value, inContainers)
		default:
			f.visit(document, value, strings.HasSuffix(strings.ToLower(key.Value), "containers"))
		}
	}
}

func (f *finder) add(document yamlfile.Document, value *yaml.Node, isContainer bool) {
	if value.Value == "" || value.Tag == "!!null" || f.seen[value.Value] {
		return
	}
	name, err := image.ParseName(value.Value)
	if err != nil && !isContainer {
		return
	}
	if f.seen == nil {
		f.seen = map[string]bool{}
	}
	f.seen[value.Value] = true
	place := fmt.Sprintf("%s:%d", document.File, value.Line)
	f.uses = append(f.uses, Use{Typed: value.Value, Name: name, Place: place})
}
