package manifests

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/pkg/image"
)

// finder walks objects of any kind, so that custom resources count too.
type finder struct {
	Found

	rendered  map[string]bool // The paths that kustomize has read.
	positions map[string]int  // The index of each use, by its typed name.
	mentions  int             // How often an image was named, with repeats and without guesses.
}

// visit takes a node with the key that it stands under.
func (f *finder) visit(part yamlfile.Document, under string) {
	switch part.Root.Kind {
	case yaml.SequenceNode:
		for _, element := range part.Root.Content {
			f.visit(part.At(element), under)
		}
	case yaml.MappingNode:
		f.visitMapping(part, under)
	default:
		if under == "args" || under == "command" {
			flag, value, hasValue := strings.Cut(part.Root.Value, "=")
			if !hasValue {
				flag, value = "", flag
			}
			f.guess(part, flag, value)
		}
	}
}

func (f *finder) visitMapping(mapping yamlfile.Document, under string) {
	text := textsOf(mapping)
	switch {
	case text("kind") == "Secret" || text("kind") == "CustomResourceDefinition":
		return
	case text("kind") == "ConfigMap":
		for key, value := range yamlfile.Pairs(mapping.Child("data").Root) {
			f.guess(mapping.At(value), key.Value, value.Value)
		}
		return
	case under == "env" && text("name") != "":
		f.guess(mapping.Child("value"), text("name"), text("value"))
	case strings.HasSuffix(strings.ToLower(under), "containers"):
		f.add(mapping.Child("image"), text("image"), ofContainer)
		if at, isKnown := f.positions[text("image")]; isKnown {
			f.Uses[at].Container = cmp.Or(f.Uses[at].Container, text("name"))
		}
	default:
		f.visitFields(mapping, text, under)
	}
	for key, value := range yamlfile.Pairs(mapping.Root) {
		switch {
		case slices.Contains(dataKeys, key.Value):
		case value.Kind == yaml.ScalarNode && key.Value != "image" && speaksOfImage(key.Value):
			f.guess(mapping.At(value), "", value.Value)
		default:
			f.visit(mapping.At(value), key.Value)
		}
	}
}

// dataKeys hold only data, so a key called image below them names no image.
var dataKeys = []string{"metadata", "status", "selector", "nodeSelector", "labels", "annotations"}

// visitFields finds an image that is not a container's, whose name may be spread over several fields.
func (f *finder) visitFields(mapping yamlfile.Document, text func(key string) string, under string) {
	tag := cmp.Or(text("tag"), text("imageTag"))
	switch {
	case text("image") != "":
		f.add(mapping.Child("image"), joinName(text("registry"), text("image"), tag), certain)
		versioned := joinName(text("repository"), text("image"), cmp.Or(tag, text("version")))
		f.add(mapping.Child("image"), versioned, guessed)
	case under == "image" && text("reference") != "": // An image volume.
		f.add(mapping.Child("reference"), text("reference"), certain)
	case speaksOfImage(under) && text("repository") != "" && text("name") != "":
		f.add(mapping.Child("name"), joinName(text("repository"), text("name"), tag), guessed)
		f.add(mapping.Child("repository"), joinName(text("registry"), text("repository"), tag), guessed)
	case speaksOfImage(under) && tag != "":
		name := joinName(text("registry"), cmp.Or(text("repository"), text("name")), tag)
		f.add(mapping.Child("tag"), withDigest(name, text("digest")), certain)
	case tag != "" || speaksOfImage(under):
		f.add(mapping.Child("repository"), joinName(text("registry"), text("repository"), tag), guessed)
	}
}

// textsOf returns a function that gives a key's single value, or nothing.
func textsOf(mapping yamlfile.Document) func(key string) string {
	texts := map[string]string{}
	for key, value := range yamlfile.Pairs(mapping.Root) {
		if value.Tag != "!!null" {
			texts[key.Value] = value.Value
		}
	}
	return func(key string) string { return texts[key] }
}

func speaksOfImage(key string) bool { return strings.Contains(strings.ToLower(key), "image") }

func hasTagOrDigest(name string) bool { return image.Name(name).Repository() != name }

// joinName leaves a repository as it is if that is a whole name already.
func joinName(registry, repository, tag string) string {
	if repository == "" || hasTagOrDigest(repository) {
		return repository
	}
	if registry != "" && !strings.HasPrefix(repository, registry+"/") {
		repository = strings.TrimSuffix(registry, "/") + "/" + repository
	}
	return strings.TrimSuffix(repository+":"+tag, ":")
}

func withDigest(name, digest string) string { return strings.TrimSuffix(name+"@"+digest, "@") }

// guess takes a value that has a tag, or whose label speaks of an image. Any single word would pass for a name.
func (f *finder) guess(at yamlfile.Document, label, value string) {
	if hasTagOrDigest(value) || speaksOfImage(label) {
		f.add(at, value, guessed)
	}
}

// certainty is how sure it is that some text names an image.
type certainty int

const (
	guessed     certainty = iota
	certain               // It names an image if it is a valid name.
	ofContainer           // It is a container's image, so even an invalid name counts.
)

// maxNameLength keeps long values away from the costly parser of names.
const maxNameLength = 500

func (f *finder) add(at yamlfile.Document, typed string, how certainty) {
	if typed == "" || how != ofContainer && len(typed) > maxNameLength {
		return
	}
	name, err := image.ParseName(typed)
	if err != nil && how != ofContainer {
		return
	}
	use := Use{Typed: typed, Name: name, Place: at.Place(at.Root), IsGuess: how == guessed}
	if !use.IsGuess {
		f.mentions++
	}
	if f.positions == nil {
		f.positions = map[string]int{}
	}
	position, isKnown := f.positions[typed]
	switch {
	case !isKnown:
		f.positions[typed] = len(f.Uses)
		f.Uses = append(f.Uses, use)
	case f.Uses[position].IsGuess && !use.IsGuess:
		f.Uses[position] = use
	}
}
