package yamlfile

import (
	"iter"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// slot is a node of a document, and the Go type that decoding would fill with it.
type slot struct {
	node  *yaml.Node
	shape reflect.Type // Never a pointer.
	place string       // What a message calls the node.
}

// slotsOf yields a document's root and then, from the top down, each node that decoding into Target would reach.
// It leaves out a type that decodes itself.
func slotsOf[Target any](document Document) iter.Seq[slot] {
	return func(yield func(slot) bool) { walk(document.Root, reflect.TypeFor[Target](), "the file", yield) }
}

func walk(node *yaml.Node, shape reflect.Type, place string, yield func(slot) bool) bool {
	node = Resolve(node)
	if shape.Kind() == reflect.Pointer {
		shape = shape.Elem()
	}
	if reflect.PointerTo(shape).Implements(reflect.TypeFor[yaml.Unmarshaler]()) {
		return true
	}
	if !yield(slot{node: node, shape: shape, place: place}) {
		return false
	}
	if shape.Kind() == reflect.Slice && node.Kind == yaml.SequenceNode {
		for _, element := range node.Content {
			if !walk(element, shape.Elem(), "each entry of "+place, yield) {
				return false
			}
		}
	}
	for key, value := range Pairs(node) {
		if below := shapeAt(shape, key.Value); below != nil && !walk(value, below, key.Value, yield) {
			return false
		}
	}
	return true
}

// shapeAt returns the type that a key of a mapping fills, or nil if there is none.
func shapeAt(shape reflect.Type, key string) reflect.Type {
	if shape.Kind() == reflect.Map {
		return shape.Elem()
	}
	keys, fields := keysOf(shape)
	if at := slices.Index(keys, key); at >= 0 {
		return fields[at]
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

// unknownKeys returns the keys for which a struct has no field.
func (s slot) unknownKeys() (unknown []*yaml.Node) {
	for key := range Pairs(s.node) {
		if s.shape.Kind() == reflect.Struct && shapeAt(s.shape, key.Value) == nil {
			unknown = append(unknown, key)
		}
	}
	return unknown
}
