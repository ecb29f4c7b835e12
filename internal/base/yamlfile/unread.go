package yamlfile

import (
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"
)

// Partial is a struct that stands for a part of another tool's file, and has no field for some of its keys.
type Partial interface {
	// OtherKeys are those that are read elsewhere, or that have no bearing on what devload does.
	OtherKeys() []string
}

// Unread returns the keys that Decode would drop, at any depth. A mapping's own keys come before those below it.
func Unread[Target any](document Document) []*yaml.Node {
	return unread(document.Root, reflect.TypeFor[Target]())
}

func unread(node *yaml.Node, shape reflect.Type) (keys []*yaml.Node) {
	node = Resolve(node)
	switch shape.Kind() {
	case reflect.Pointer:
		return unread(node, shape.Elem())
	case reflect.Slice:
		for _, element := range node.Content {
			keys = append(keys, unread(element, shape.Elem())...)
		}
	case reflect.Struct:
		return unreadInStruct(node, shape)
	default:
	}
	return keys
}

func unreadInStruct(mapping *yaml.Node, shape reflect.Type) []*yaml.Node {
	var others []string
	if partial, isPartial := reflect.TypeAssert[Partial](reflect.Zero(shape)); isPartial {
		others = partial.OtherKeys()
	}
	known, fields := keysOf(shape)
	var own, below []*yaml.Node
	for key, value := range Pairs(mapping) {
		at := slices.Index(known, key.Value)
		switch {
		case at >= 0:
			below = append(below, unread(value, fields[at])...)
		case !slices.Contains(others, key.Value) && !isExtension(key):
			own = append(own, key)
		}
	}
	return append(own, below...)
}
