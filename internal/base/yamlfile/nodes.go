package yamlfile

import (
	"iter"

	"go.yaml.in/yaml/v3"
)

// Pairs yields a mapping's keys and values with aliases resolved. Keys merged in with << come last.
// The library merges only into a Go map, which loses the order of the keys and their lines.
func Pairs(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) { pairs(mapping, map[string]bool{}, yield) }
}

func pairs(mapping *yaml.Node, seen map[string]bool, yield func(key, value *yaml.Node) bool) bool {
	mapping = Resolve(mapping)
	if mapping.Kind != yaml.MappingNode {
		return true
	}
	var merged []*yaml.Node
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key, value := Resolve(mapping.Content[i]), Resolve(mapping.Content[i+1])
		switch {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case !seen[key.Value]:
			seen[key.Value] = true
			if !yield(key, value) {
				return false
			}
		}
	}
	for _, other := range merged {
		if !pairs(other, seen, yield) {
			return false
		}
	}
	return true
}

// Child returns a mapping's value for a key, or an empty node on the mapping's line.
func Child(mapping *yaml.Node, name string) *yaml.Node {
	for key, value := range Pairs(mapping) {
		if key.Value == name {
			return value
		}
	}
	return &yaml.Node{Line: mapping.Line}
}

// At is the part of the document that starts at a node.
func (d Document) At(node *yaml.Node) Document { return Document{File: d.File, Root: Resolve(node)} }

// Child returns the part of the document at a path of keys. It is empty if any of the keys is missing.
func (d Document) Child(keys ...string) Document {
	for _, key := range keys {
		d = d.At(Child(d.Root, key))
	}
	return d
}

// IsEmpty reports whether the key is missing or has no value.
func (d Document) IsEmpty() bool { return d.Root.Kind == 0 || d.Root.Tag == "!!null" }

// Entries returns the entries of a list of mappings. what names the list in an error.
func (d Document) Entries(what string) ([]Document, error) {
	if !d.IsEmpty() && d.Root.Kind != yaml.SequenceNode {
		return nil, d.Errorf(d.Root, "%s must be a list", what)
	}
	var entries []Document
	for _, node := range d.Root.Content {
		entry := d.At(node)
		if entry.Root.Kind != yaml.MappingNode {
			return nil, d.Errorf(node, "each entry of %s must be keys with values", what)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}
