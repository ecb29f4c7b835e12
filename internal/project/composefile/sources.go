package composefile

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/spec"
)

// sources are the project's files as they are written. Compose's library has no limits and keeps no lines,
// so devload reads each file first.
type sources struct {
	env       types.Mapping
	paths     []string
	documents []yamlfile.Document
	// unset holds a variable that is not set, by the value that names it.
	unset map[string]string
}

// add reads a file, and the files that it includes or extends. Their paths start at the folder.
func (s *sources) add(path, folder string) error {
	absolute, err := filepath.Abs(path)
	if err != nil || slices.Contains(s.paths, absolute) {
		return err
	}
	s.paths = append(s.paths, absolute)
	documents, err := yamlfile.ReadProjectFile(hostpath.Shorten(path))
	if err != nil {
		return err
	}
	for _, document := range documents {
		if document.Root.Kind != yaml.MappingNode {
			return document.Errorf(document.Root, "the file must be keys with values")
		}
		if err := document.CheckKeys(); err != nil {
			return err
		}
		s.documents = append(s.documents, document)
		if err := s.addReferred(document, folder); err != nil {
			return err
		}
	}
	return nil
}

func (s *sources) addReferred(document yamlfile.Document, folder string) error {
	for _, node := range referredFiles(document) {
		written, _ := s.substitute(node.Value, s.env.Resolve) // The library reports a bad value.
		path := hostpath.Expand(folder, written)
		if !spec.MayExist(path) {
			return document.Errorf(node, "there is no file %s; check the path, which must be a local one", path)
		}
		if err := s.add(path, filepath.Dir(path)); err != nil {
			return err
		}
	}
	return nil
}

// referredFiles are the values that name another compose file.
func referredFiles(document yamlfile.Document) []*yaml.Node {
	var nodes []*yaml.Node
	for _, entry := range document.Child("include").Root.Content {
		path := document.At(entry).Child("path").Root
		nodes = append(nodes, yamlfile.Resolve(entry), path)
		nodes = append(nodes, path.Content...)
	}
	for _, service := range yamlfile.Pairs(document.Child("services").Root) {
		nodes = append(nodes, document.At(service).Child("extends", "file").Root)
	}
	return slices.DeleteFunc(nodes, func(node *yaml.Node) bool { return node.Kind != yaml.ScalarNode })
}

// substitute calls the library's substitution, and records a variable that is not set. The library would only log it.
func (s *sources) substitute(value string, lookup template.Mapping) (string, error) {
	replace := func(reference string, lookup template.Mapping, config *template.Config) (string, error) {
		replaced, isSet, err := template.DefaultReplacementAppliedFunc(reference, lookup, config)
		if err == nil && !isSet {
			s.unset[value] = reference
		}
		return replaced, err
	}
	return template.SubstituteWithOptions(
		value, lookup, template.WithoutLogging, template.WithReplacementFunction(replace))
}

// unsetWarnings warns of the variables that leave a blank in a build or in its image's name.
func (s *sources) unsetWarnings(model *types.Project) (warnings []string) {
	for _, document := range s.documents {
		for name, service := range yamlfile.Pairs(document.Child("services").Root) {
			warnings = append(warnings, s.unsetIn(document.At(service).Child("build"))...)
			if model.Services[name.Value].Build != nil {
				warnings = append(warnings, s.unsetIn(document.At(service).Child("image"))...)
			}
		}
	}
	return warnings
}

func (s *sources) unsetIn(part yamlfile.Document) (warnings []string) {
	reference, isUnset := s.unset[part.Root.Value]
	if isUnset {
		warnings = append(warnings, fmt.Sprintf(
			"%s: %s is not set, so it is left blank; export it, or put it in .env", part.Place(part.Root), reference))
	}
	for _, child := range part.Root.Content {
		warnings = append(warnings, s.unsetIn(part.At(child))...)
	}
	return warnings
}

// locate returns the place of the deepest key on a path. If two files have it, the later file wins, as its value does.
func (s *sources) locate(path ...string) (place string) {
	deepest := 0
	for _, document := range s.documents {
		depth, line := follow(document.Root, path)
		if depth > 0 && depth >= deepest {
			deepest, place = depth, document.Place(line)
		}
	}
	return place
}

// follow goes down a path of keys as far as it exists. It returns how many keys it found, and the last of them.
func follow(node *yaml.Node, path []string) (depth int, last *yaml.Node) {
	for _, step := range path {
		var next *yaml.Node
		for key, value := range yamlfile.Pairs(node) {
			if key.Value == step {
				last, next = key, value
			}
		}
		if next == nil {
			break
		}
		node = next
		depth++
	}
	return depth, last
}

var (
	// keyPath matches how the library names a key, such as services.web.build or 'services[web].build'.
	keyPath = regexp.MustCompile(`\b(services|secrets|configs|networks|volumes|include)([.\[][\w.\[\]-]+| must)`)
	// extendedService matches how it names a service whose extends has failed.
	extendedService = regexp.MustCompile(`cannot extend service "([^"]+)"`)
	validatedFile   = regexp.MustCompile(`^validating .*?: `)
)

// withPlace puts the file and the line before one of the library's errors.
func (s *sources) withPlace(err error) error {
	text := strings.Join(strings.Fields(validatedFile.ReplaceAllString(err.Error(), "")), " ")
	// The library names some keys twice.
	if key, rest, _ := strings.Cut(text, " "); strings.HasPrefix(rest, key+" ") {
		text = rest
	}
	isSeparator := func(r rune) bool { return strings.ContainsRune(".[] ", r) }
	path := strings.FieldsFunc(keyPath.FindString(text), isSeparator)
	match := extendedService.FindStringSubmatch(text)
	if match != nil {
		path = []string{"services", match[1], "extends"}
	}
	place := s.locate(path...)
	if place == "" {
		place = s.paths[0]
	}
	return problem.Config.Errorf("%s: %s", place, text)
}

// extended lists a service and then the services that it extends, nearest first.
func (s *sources) extended(service string) []string {
	names := []string{service}
	for i := 0; i < len(names); i++ {
		for _, document := range s.documents {
			extends := document.Child("services", names[i], "extends")
			for _, base := range []string{extends.Root.Value, extends.Child("service").Root.Value} {
				if base != "" && !slices.Contains(names, base) {
					names = append(names, base)
				}
			}
		}
	}
	return names
}
