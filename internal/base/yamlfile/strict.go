package yamlfile

import (
	"reflect"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	"go.yaml.in/yaml/v3"
)

// Decode fills a struct, and passes over keys that it has no field for.
// A number or a boolean may be in quotes.
func Decode[Target any](document Document) (target Target, err error) {
	if document.IsEmpty() {
		return target, nil
	}
	if err := document.checkMappings(document.Root); err != nil {
		return target, err
	}
	unquote(document.Root, reflect.TypeFor[Target]())
	if err := document.Root.Decode(&target); err != nil {
		return target, withPlace(document.File, err)
	}
	return target, nil
}

// unquote takes the quotes off the values that are to fill a number or a boolean. The library has no such setting.
func unquote(node *yaml.Node, shape reflect.Type) {
	node = Resolve(node)
	if shape.Implements(reflect.TypeFor[yaml.Unmarshaler]()) {
		return
	}
	switch shape.Kind() {
	case reflect.Pointer:
		unquote(node, shape.Elem())
	case reflect.Int, reflect.Bool:
		if node.Tag == "!!str" {
			node.Tag, node.Style = "", 0
			node.Tag = node.ShortTag()
		}
	case reflect.Slice:
		for _, element := range node.Content {
			unquote(element, shape.Elem())
		}
	case reflect.Struct:
		keys, fields := keysOf(shape)
		for i, key := range keys {
			unquote(Child(node, key), fields[i])
		}
	default:
	}
}

// UnknownKeys returns the keys of a mapping that a struct has no field for.
func UnknownKeys[Target any](mapping *yaml.Node) []*yaml.Node {
	known, _ := keysOf(reflect.TypeFor[Target]())
	var unknown []*yaml.Node
	for key := range Pairs(mapping) {
		if !slices.Contains(known, key.Value) {
			unknown = append(unknown, key)
		}
	}
	return unknown
}

// DecodeStrict is Decode for devload's own files, where an unknown key is a
// mistake. Keys that start with x- are free, as a place for anchors.
func DecodeStrict[Target any](document Document) (target Target, err error) {
	if err := document.checkShape(document.Root, reflect.TypeFor[Target](), "the file"); err != nil {
		return target, err
	}
	return Decode[Target](document)
}

// checkShape refuses unknown keys, and values of the wrong kind. The library's KnownFields cannot leave the x- keys
// free, as docs/building.md promises, and its messages name Go's types where a user needs the keys.
func (d Document) checkShape(node *yaml.Node, shape reflect.Type, place string) error {
	node = Resolve(node)
	if shape.Kind() == reflect.Pointer {
		shape = shape.Elem()
	}
	if reflect.PointerTo(shape).Implements(reflect.TypeFor[yaml.Unmarshaler]()) {
		return nil // It checks itself.
	}
	kind, description := yaml.ScalarNode, "a single value"
	switch shape.Kind() {
	case reflect.Struct, reflect.Map:
		kind, description = yaml.MappingNode, "keys with values"
	case reflect.Slice:
		kind, description = yaml.SequenceNode, "a list"
	default:
	}
	switch {
	case node.Tag == "!!null":
		return nil
	case node.Kind != kind:
		return d.Errorf(node, "%s must be %s", place, description)
	case kind == yaml.MappingNode:
		return d.checkKeys(node, shape, place)
	}
	for _, element := range node.Content {
		if err := d.checkShape(element, shape.Elem(), "each entry of "+place); err != nil {
			return err
		}
	}
	return nil
}

func (d Document) checkKeys(mapping *yaml.Node, shape reflect.Type, place string) error {
	keys, fields := keysOf(shape)
	for key, value := range Pairs(mapping) {
		var err error
		switch {
		case shape.Kind() == reflect.Map:
			err = d.checkShape(value, shape.Elem(), key.Value)
		case slices.Contains(keys, key.Value):
			err = d.checkShape(value, fields[slices.Index(keys, key.Value)], key.Value)
		case !isExtension(key):
			err = d.Errorf(key, "unknown key %q in %s; %s", key.Value, place, suggest(key.Value, keys))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func keysOf(shape reflect.Type) (keys []string, fields []reflect.Type) {
	if shape.Kind() != reflect.Struct {
		return nil, nil
	}
	for field := range shape.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if key != "" && key != "-" {
			keys = append(keys, key)
			fields = append(fields, field.Type)
		}
	}
	return keys, fields
}

func suggest(typed string, keys []string) string {
	for _, key := range keys {
		if len(typed) >= 2*len(key) {
			continue // It cannot be close, and the distance of a long key is costly.
		}
		distance := levenshtein.Distance(strings.ToLower(typed), strings.ToLower(key), nil)
		if distance <= min(2, len(key)/2) {
			return `did you mean "` + key + `"?`
		}
	}
	return "the keys are " + strings.Join(keys, ", ")
}
