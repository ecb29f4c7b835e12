package yamlfile

import (
	"iter"

	"go.yaml.in/yaml/v3"
)

// Pairs yields a mapping's keys and values with aliases resolved: its own, then those merged in with <<.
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
