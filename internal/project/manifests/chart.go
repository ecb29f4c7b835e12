package manifests

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/driver/buildtool"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/image"
)

const (
	longestRelease = 53
	// anyNamespace is given to helm, so that a namespace which the chart itself names stands out.
	anyNamespace = "namespace-of-the-release"
	// placeholder is the image of a chart that `helm create` has made.
	placeholder = "nginx:1.16.0"
)

var notInARelease = regexp.MustCompile(`[^a-z0-9]+`)

// firstDocument is empty if the file cannot be read. The set's own tool reports that.
func firstDocument(file string) yamlfile.Document {
	documents, _ := yamlfile.ReadProjectFile(file)
	if len(documents) == 0 {
		return yamlfile.Document{File: file, Root: &yaml.Node{}}
	}
	return documents[0]
}

// chartIn returns the folder's chart, unless that only serves other charts.
func chartIn(folder string) []Set {
	described := firstDocument(filepath.Join(folder, "Chart.yaml"))
	text := textsOf(described)
	if text("type") == "library" {
		return nil
	}
	// A name that any project's chart could have would make two projects upgrade each other's release.
	release := strings.ToLower(text("name"))
	for above := folder; isGeneric(release) && above != filepath.Dir(above); above = filepath.Dir(above) {
		release = strings.ToLower(filepath.Base(above))
	}
	release = notInARelease.ReplaceAllString(release, "-")
	set := Set{
		Kind: Chart, Folder: folder, Reads: []string{folder},
		Release:         cmp.Or(strings.Trim(release[:min(len(release), longestRelease)], "-"), "app"),
		HasDependencies: len(described.Child("dependencies").Root.Content) > 0,
	}
	entries, _ := os.ReadDir(folder) // Its Chart.yaml has just been found.
	for _, entry := range entries {
		name := entry.Name()
		if strings.Contains(name, "values") && hasManifestExtension(name) && SoundsLikeDevelopment(name) {
			set.Values = cmp.Or(set.Values, filepath.Join(folder, name))
		}
	}
	// Helm writes a lock file and the dependencies into the chart. A chart beside a Dockerfile shares its folder.
	if set.HasDependencies || spec.DockerfileIn(folder) != "" {
		set.Reads = set.ownParts()
	}
	return []Set{set}
}

// ownParts are the parts of a chart that people edit.
func (s Set) ownParts() (paths []string) {
	for _, name := range []string{"Chart.yaml", "values.yaml", filepath.Base(s.Values), "templates", "crds"} {
		if name != "." && spec.MayExist(filepath.Join(s.Folder, name)) {
			paths = append(paths, filepath.Join(s.Folder, name))
		}
	}
	subcharts, _ := os.ReadDir(filepath.Join(s.Folder, "charts")) // The folder need not exist.
	for _, each := range subcharts {
		if each.IsDir() { // Helm fetches only archives.
			paths = append(paths, filepath.Join(s.Folder, "charts", each.Name()))
		}
	}
	return paths
}

func isGeneric(name string) bool {
	return slices.Contains(usualFolders, name) ||
		slices.Contains([]string{"", "app", "chart", "charts", "helm", ".helm", "helm-chart"}, name)
}

func (s Set) renderChart(ctx context.Context) Contents {
	ofValues := s.containersInValues()
	var rendered bytes.Buffer
	cmd := buildtool.Command(ctx, "helm", "template", s.Release, ".", "--skip-tests", "--namespace", anyNamespace)
	if s.Values != "" {
		cmd.Args = append(cmd.Args, "--values", "./"+filepath.Base(s.Values))
	}
	cmd.Dir, cmd.Stdout = s.Folder, &rendered
	var contents Contents
	err := buildtool.Run(cmd, io.Discard)
	if err == nil {
		err = contents.addOutput("helm's output", &rendered)
	}
	if err != nil {
		return Contents{Containers: ofValues, Unrendered: err}
	}
	for i := range contents.Containers {
		each := &contents.Containers[i]
		if each.Namespace == anyNamespace {
			each.Namespace = ""
		}
		for _, value := range ofValues {
			if value.Name == each.Name {
				each.Labels, each.IsPlaceholder = append(each.Labels, value.Labels...), value.IsPlaceholder
			}
		}
	}
	return contents
}

// containersInValues reads the images by the custom of charts, in which a missing tag means the chart's appVersion.
func (s Set) containersInValues() (containers []Container) {
	values := map[string]any{}
	for _, file := range []string{filepath.Join(s.Folder, "values.yaml"), s.Values} {
		if file != "" {
			mergeValues(values, firstDocument(file).Root)
		}
	}
	appVersion := textsOf(firstDocument(filepath.Join(s.Folder, "Chart.yaml")))("appVersion")
	namespace := cmp.Or(textAt(values, "namespaceOverride"), textAt(values, "namespace"))
	var visit func(mapping map[string]any, label string, isTop bool)
	visit = func(mapping map[string]any, label string, isTop bool) {
		typed := imageIn(mapping, appVersion)
		if name, err := image.ParseName(typed); err == nil {
			containers = append(containers, Container{
				Use: Use{Typed: typed, Name: name}, Labels: []string{label}, Namespace: namespace,
				IsPlaceholder: isTop && typed == placeholder && textAt(mapping, "image") == "",
			})
		}
		for _, key := range slices.Sorted(maps.Keys(mapping)) {
			if below, isMapping := mapping[key].(map[string]any); isMapping && key != "image" {
				visit(below, key, false)
			}
		}
	}
	visit(values, s.Release, true)
	return containers
}

// mergeValues merges as Helm does. It keeps each single value as text, so that the tag 1.10 does not become 1.1.
func mergeValues(into map[string]any, mapping *yaml.Node) {
	for key, value := range yamlfile.Pairs(mapping) {
		switch {
		case value.Tag == "!!null":
			delete(into, key.Value)
		case value.Kind == yaml.MappingNode:
			below, isMapping := into[key.Value].(map[string]any)
			if !isMapping {
				below = map[string]any{}
			}
			mergeValues(below, value)
			into[key.Value] = below
		default:
			into[key.Value] = value.Value
		}
	}
}

func textAt(mapping map[string]any, key string) string {
	text, _ := mapping[key].(string)
	return text
}

// imageIn returns the image under a mapping's key "image", or nothing.
func imageIn(mapping map[string]any, appVersion string) string {
	parts, isSpread := mapping["image"].(map[string]any)
	if !isSpread {
		return joinName("", textAt(mapping, "image"), cmp.Or(textAt(mapping, "tag"), textAt(mapping, "imageTag")))
	}
	repository := cmp.Or(textAt(parts, "repository"), textAt(parts, "name"))
	return joinName(textAt(parts, "registry"), repository, cmp.Or(textAt(parts, "tag"), appVersion))
}
