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
	for each := range slotsOf[Target](document) {
		each.unquote()
	}
	if err := document.Root.Decode(&target); err != nil {
		return target, withPlace(document.File, err)
	}
	return target, nil
}

// unquote takes the quotes off a value that is to fill a number or a boolean. The library has no such setting.
func (s slot) unquote() {
	if kind := s.shape.Kind(); (kind == reflect.Int || kind == reflect.Bool) && s.node.Tag == "!!str" {
		s.node.Tag, s.node.Style = "", 0
		s.node.Tag = s.node.ShortTag()
	}
}

// DecodeStrict is Decode for devload's own files, where an unknown key is a
// mistake. Keys that start with x- are free, as a place for anchors.
func DecodeStrict[Target any](document Document) (target Target, err error) {
	for each := range slotsOf[Target](document) {
		if err := document.check(each); err != nil {
			return target, err
		}
	}
	return Decode[Target](document)
}

// check refuses unknown keys, and a value of the wrong kind. The library's KnownFields cannot leave the x- keys
// free, as docs/building.md promises, and its messages name Go's types where a user needs the keys.
func (d Document) check(s slot) error {
	kind, description := yaml.ScalarNode, "a single value"
	switch s.shape.Kind() {
	case reflect.Struct, reflect.Map:
		kind, description = yaml.MappingNode, "keys with values"
	case reflect.Slice:
		kind, description = yaml.SequenceNode, "a list"
	default:
	}
	if s.node.Kind != kind && s.node.Tag != "!!null" {
		return d.Errorf(s.node, "%s must be %s", s.place, description)
	}
	unknown := slices.DeleteFunc(s.unknownKeys(), isExtension)
	if len(unknown) == 0 {
		return nil
	}
	key := unknown[0]
	known, _ := keysOf(s.shape)
	return d.Errorf(key, "unknown key %q in %s; %s", key.Value, s.place, suggest(key.Value, known))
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
