package manifests

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/image"
)

// kustomizationIn returns the folder's kustomization, if it has one that can be applied.
func kustomizationIn(folder string) []Set {
	file := spec.FirstFile(folder, kustomizationNames...)
	if file == "" || textsOf(firstDocument(file))("kind") == "Component" {
		return nil
	}
	set := Set{Kind: Kustomization, Folder: folder}
	set.addReads(file)
	return []Set{set}
}

// addReads adds a kustomization's file, and every file that it leads to.
func (s *Set) addReads(file string) {
	if slices.Contains(s.Reads, file) {
		return
	}
	s.Reads = append(s.Reads, file)
	if !isKustomization(file) {
		return
	}
	document := firstDocument(file)
	for _, path := range resourcesOf(document) {
		if hasManifestExtension(path) && !spec.MayExist(path) {
			s.Missing = append(s.Missing, path)
		}
	}
	// A dozen keys can hold a path, so every value that leads to a file counts.
	var visit func(node *yaml.Node)
	visit = func(node *yaml.Node) {
		for _, child := range node.Content {
			visit(child)
		}
		_, afterKey, _ := strings.Cut(node.Value, "=") // A generator's file may be KEY=FILE.
		for _, written := range []string{node.Value, afterKey} {
			if found := fileAt(filepath.Join(filepath.Dir(file), written)); found != "" {
				s.addReads(found)
			}
		}
	}
	visit(document.Root)
}

// fileAt returns the file that kustomize reads for a path, or nothing.
func fileAt(path string) string {
	if hostpath.IsFolder(path) {
		return spec.FirstFile(path, kustomizationNames...)
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	return path
}

// resourcesOf returns the local files and folders whose objects a kustomization takes.
func resourcesOf(document yamlfile.Document) (paths []string) {
	for _, key := range []string{"resources", "bases", "components"} {
		for _, entry := range document.Child(key).Root.Content {
			if written := document.At(entry).Root.Value; !strings.Contains(written, "://") {
				paths = append(paths, hostpath.Resolve(filepath.Dir(document.File), written))
			}
		}
	}
	return paths
}

func markParts(sets []Set) {
	for i, each := range sets {
		sets[i].IsPart = each.Kind == Kustomization && slices.ContainsFunc(sets, func(other Set) bool {
			return other.Folder != each.Folder && slices.Contains(other.Reads, each.Reads[0])
		})
	}
}

func (s Set) renderKustomization(ctx context.Context) Contents {
	written := readAsWritten(s.Reads[0], nil)
	if len(s.Missing) > 0 {
		written.Unrendered = fmt.Errorf("%s does not exist", hostpath.Shorten(s.Missing[0]))
		return written
	}
	var contents Contents
	rendered, err := render(ctx, s.Folder)
	if err == nil {
		err = contents.addOutput("kustomize's output", rendered)
	}
	if err != nil {
		written.Unrendered = err
		return written
	}
	for i, each := range contents.Containers {
		for _, other := range written.Containers {
			if other.Name == each.Name {
				contents.Containers[i].Original = other.Original
			}
		}
	}
	return contents
}

// readAsWritten follows a kustomization's resources, and applies only its `images` and its `namespace`.
// above holds the files that have led here.
func readAsWritten(file string, above []string) (contents Contents) {
	if file == "" || slices.Contains(above, file) {
		return contents
	}
	if !isKustomization(file) {
		contents.addFile(file)
		return contents
	}
	document := firstDocument(file)
	contents.Namespaces = map[string]string{}
	for _, path := range resourcesOf(document) {
		part := readAsWritten(fileAt(path), append(above, file))
		contents.Containers = append(contents.Containers, part.Containers...)
		contents.HasCRDs = contents.HasCRDs || part.HasCRDs
		maps.Copy(contents.Namespaces, part.Namespaces)
	}
	namespace := textsOf(document)("namespace")
	if namespace != "" && len(contents.Namespaces) > 0 {
		contents.Namespaces = map[string]string{namespace: file} // kustomize renames the object.
	}
	for i := range contents.Containers {
		each := &contents.Containers[i]
		each.Namespace, each.Workload = cmp.Or(namespace, each.Namespace), ""
		for _, entry := range document.Child("images").Root.Content {
			each.replaceImage(textsOf(document.At(entry)))
		}
	}
	return contents
}

// replaceImage applies one entry of a kustomization's `images`.
func (c *Container) replaceImage(entry func(key string) string) {
	repository := spec.Repository(c.Typed)
	if repository != spec.Repository(entry("name")) {
		return
	}
	typed := cmp.Or(entry("newName"), repository) + strings.TrimPrefix(c.Typed, repository)
	if entry("newTag") != "" {
		typed = spec.WithTag(typed, entry("newTag"))
	}
	typed = withDigest(typed, entry("digest"))
	if name, err := image.ParseName(typed); err == nil {
		c.Original, c.Typed, c.Name = cmp.Or(c.Original, c.Typed), typed, name
	}
}
