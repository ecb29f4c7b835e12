package manifests

import (
	"context"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/spec"
)

// Kind is the form of a Set.
type Kind string

// These are the kinds, as messages name them.
const (
	Chart         Kind = "chart"
	Kustomization Kind = "kustomization"
	Plain         Kind = "manifests"
)

// Set is the manifests that one command applies. Its paths are absolute.
type Set struct {
	Kind   Kind
	Folder string
	Stage  Stage
	// Reads are the files and folders that the command reads, and does not write.
	Reads []string

	// Release, Values and HasDependencies are for a chart. Values is its file for development, if it has one.
	Release, Values string
	HasDependencies bool
	// IsPart is true of a kustomization that another includes. Missing are the files that it names in vain.
	IsPart  bool
	Missing []string
	// Files are the plain manifests.
	Files []string
}

// Contents are what applying a Set would make.
type Contents struct {
	Containers []Container
	Namespaces map[string]string // The file of each Namespace object, by its name.
	HasCRDs    bool
	// Unrendered, if set, is why the files were read as they are, so that the contents may be incomplete.
	Unrendered error
}

// Container is one use of an image in a Set.
type Container struct {
	Use
	// Original is the image's name before kustomize replaced it, if it did.
	Original string
	// Labels are the words under which the image stands: the names of its container and workload, or a values key.
	Labels []string
	// Workload is KIND/NAME. It is empty if the set was not rendered, since a prefix may be missing.
	Workload  string
	Namespace string // Empty means the command's.
	// IsPlaceholder is true of the nginx that `helm create` writes.
	IsPlaceholder bool
}

const (
	// searchDepth reaches services/shop/api/k8s/overlays/dev.
	searchDepth = 6
	// renderTimeout bounds the fetch of a remote base.
	renderTimeout = 30 * time.Second
)

// notDeployed are folders whose manifests are samples, copies or someone else's.
var notDeployed = []string{
	"vendor", "node_modules", "third_party", "testdata", "test", "tests", "e2e", "examples", "example", "samples",
	"docs", "dist", "target", "bundle",
}

// Sets finds the charts, kustomizations and plain manifests in a folder and below it. It runs no program.
func Sets(root string) []Set {
	var sets []Set
	var loose []string
	_ = filepath.WalkDir(root+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		path = filepath.Clean(path)
		below := stepsBelow(root, path)
		switch {
		case err != nil: // What cannot be read cannot be deployed.
		case !entry.IsDir() && hasManifestExtension(path):
			loose = append(loose, path)
		case !entry.IsDir():
		case path != root && isPassedOver(entry.Name()) || len(below) > searchDepth:
			return fs.SkipDir
		case spec.FirstFile(path, "Chart.yaml") != "":
			sets = append(sets, chartIn(path)...)
			return fs.SkipDir
		default:
			sets = append(sets, kustomizationIn(path)...)
		}
		return nil //nolint:nilerr // See above.
	})
	markParts(sets)
	sets = append(sets, plainSets(root, loose, sets)...)
	for i, each := range sets {
		sets[i].Stage = stageOf(stepsBelow(root, each.Folder))
	}
	return sets
}

func isPassedOver(folder string) bool {
	isHidden := strings.HasPrefix(folder, ".") && !slices.Contains([]string{".helm", ".k8s"}, folder)
	return isHidden || slices.Contains(notDeployed, folder)
}

// stepsBelow returns the names that lead from a folder to a path in it.
func stepsBelow(folder, path string) []string {
	relative, err := filepath.Rel(folder, path)
	if err != nil || relative == "." {
		return nil
	}
	return strings.Split(relative, string(filepath.Separator))
}

// Render has helm or kustomize render the set, if they can. It applies nothing.
func (s Set) Render(ctx context.Context) Contents {
	ctx, cancel := context.WithTimeout(ctx, renderTimeout)
	defer cancel()
	switch s.Kind {
	case Chart:
		return s.renderChart(ctx)
	case Kustomization:
		return s.renderKustomization(ctx)
	default:
		var contents Contents
		for _, file := range s.Files {
			contents.addFile(file)
		}
		return contents
	}
}

// groupsOfTools are those of files that look like objects, but that no API server takes.
var groupsOfTools = []string{"skaffold", "kind.x-k8s.io", "k3d.io", "ctlptl.dev", "backstage.io"}

// objectsIn returns nothing for a file that holds anything but objects for a cluster.
func objectsIn(file string) []yamlfile.Document {
	documents, err := yamlfile.ReadProjectFile(file)
	isOther := func(document yamlfile.Document) bool {
		text := textsOf(document)
		group, _, _ := strings.Cut(text("apiVersion"), "/")
		isNamed := text("kind") == "List" || !document.Child("metadata").IsEmpty()
		return group == "" || text("kind") == "" || slices.Contains(groupsOfTools, group) || !isNamed
	}
	if err != nil || slices.ContainsFunc(documents, isOther) {
		return nil
	}
	return documents
}

func (c *Contents) addFile(file string) {
	for _, object := range objectsIn(file) {
		c.add(object)
	}
}

func (c *Contents) addOutput(name string, from io.Reader) error {
	documents, err := yamlfile.Read(name, from, yamlfile.MaxSize)
	for _, object := range documents {
		c.add(object)
	}
	return err
}

func (c *Contents) add(object yamlfile.Document) {
	kind, metadata := textsOf(object)("kind"), textsOf(object.Child("metadata"))
	switch kind {
	case "List":
		for _, item := range object.Child("items").Root.Content {
			c.add(object.At(item))
		}
		return
	case "Namespace":
		if c.Namespaces == nil {
			c.Namespaces = map[string]string{}
		}
		c.Namespaces[metadata("name")] = object.File
	case "CustomResourceDefinition":
		c.HasCRDs = true
	}
	var f finder
	f.visit(object, "")
	uses := slices.DeleteFunc(f.Uses, func(use Use) bool { return use.IsGuess || use.Name == "" })
	for _, use := range uses {
		labels := []string{use.Container}
		if len(uses) == 1 {
			labels = append(labels, metadata("name")) // Otherwise this could be a sidecar.
		}
		c.Containers = append(c.Containers, Container{
			Use: use, Labels: labels, Namespace: metadata("namespace"),
			Workload: strings.ToLower(kind) + "/" + metadata("name"),
		})
	}
}
