package skaffoldfile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/base/yamlfile"
)

// This file applies the JSON Patch of a profile. Libraries such as evanphx/json-patch work on JSON text, so they would
// lose each key's line and each number's spelling, and they lack the KEY=VALUE step that skaffold allows in a path.
// The functions here work on YAML nodes. They copy a node to change it, since aliases share nodes.

type operation string

const (
	opAdd     operation = "add"
	opReplace operation = "replace"
	opRemove  operation = "remove"
	opCopy    operation = "copy"
	opMove    operation = "move"
	opTest    operation = "test"
)

type patchKeys struct {
	Op   operation `yaml:"op"`
	Path string    `yaml:"path"`
	From string    `yaml:"from"`
}

// OtherKeys lists value, which is read as a node and not decoded.
func (patchKeys) OtherKeys() []string { return []string{"value"} }

// applyPatch passes over a patch that fails, unless it concerns something that devload reads. skaffold upgrades an old
// file before it patches it, so the other sections may have paths that the file as it is written lacks.
func applyPatch(root *yaml.Node, entry yamlfile.Document) (*yaml.Node, error) {
	keys, err := yamlfile.Decode[patchKeys](entry)
	if err != nil {
		return nil, err
	}
	patched, err := keys.apply(root, entry.Child("value").Root)
	path := splitPointer(keys.Path)
	isRead := slices.Contains([]string{"build", "portForward", "requires"}, path[0]) ||
		slices.Contains([]string{"defaultNamespace", "kubeContext", "namespace"}, path[len(path)-1])
	if err != nil && !isRead {
		return root, nil
	}
	return patched, err
}

func (k patchKeys) apply(root, value *yaml.Node) (*yaml.Node, error) {
	op := cmp.Or(k.Op, opReplace)
	switch op {
	case opAdd, opReplace, opRemove:
	case opTest:
		return root, nil
	case opCopy, opMove:
		value = nodeAt(root, splitPointer(k.From))
		if value == nil {
			return nil, fmt.Errorf("the config has no %s; check the path", k.From)
		}
		if op == opMove {
			root = edit(root, splitPointer(k.From), opRemove, nil)
		}
		op = opAdd
	default:
		return nil, fmt.Errorf("there is no op %q; use add, replace, remove, copy or move", op)
	}
	patched := edit(root, splitPointer(k.Path), op, value)
	if patched == nil {
		return nil, fmt.Errorf("the config has no %s; check the path", k.Path)
	}
	return patched, nil
}

func splitPointer(pointer string) []string {
	steps := strings.Split(strings.TrimPrefix(pointer, "/"), "/")
	for i, step := range steps {
		steps[i] = strings.NewReplacer("~1", "/", "~0", "~").Replace(step)
	}
	return steps
}

// nodeAt returns nil if there is no such node.
func nodeAt(node *yaml.Node, path []string) *yaml.Node {
	for _, step := range path {
		node = yamlfile.Resolve(node)
		if node.Kind != yaml.SequenceNode {
			node = yamlfile.Child(node, step)
		} else if at := position(node, step); at >= 0 && at < len(node.Content) {
			node = node.Content[at]
		} else {
			return nil
		}
	}
	if node.Kind == 0 {
		return nil
	}
	return yamlfile.Resolve(node)
}

// position finds an entry by its number or by KEY=VALUE, and is -1 if there is none. A dash is the list's end.
func position(list *yaml.Node, step string) int {
	key, value, isSearch := strings.Cut(step, "=")
	if isSearch {
		return slices.IndexFunc(list.Content, func(entry *yaml.Node) bool {
			return yamlfile.Child(entry, key).Value == value
		})
	}
	if step == "-" {
		return len(list.Content)
	}
	at, err := strconv.Atoi(step)
	if err != nil || at < 0 || at > len(list.Content) {
		return -1
	}
	return at
}

// edit returns a changed copy of the node, or nil if the path leads nowhere.
func edit(node *yaml.Node, path []string, op operation, value *yaml.Node) *yaml.Node {
	if node == nil {
		return nil
	}
	child := nodeAt(node, path[:1])
	if len(path) > 1 {
		value = edit(child, path[1:], op, value)
		if value == nil {
			return nil
		}
		op = opReplace
	}
	switch {
	case child == nil && op != opAdd:
		return nil
	case node.Kind == yaml.SequenceNode:
		return editList(node, position(node, path[0]), op, value)
	case op == opRemove:
		return withChild(node, path[0], nil)
	}
	return withChild(node, path[0], value)
}

func editList(list *yaml.Node, at int, op operation, value *yaml.Node) *yaml.Node {
	if at < 0 {
		return nil
	}
	changed := *list
	changed.Content = slices.Clone(list.Content)
	switch op {
	case opAdd:
		changed.Content = slices.Insert(changed.Content, at, value)
	case opRemove:
		changed.Content = slices.Delete(changed.Content, at, at+1)
	default:
		changed.Content[at] = value
	}
	return &changed
}

// withChild returns a copy of a mapping in which a key has that value. Nil takes the key out.
func withChild(mapping *yaml.Node, name string, value *yaml.Node) *yaml.Node {
	changed := &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map", Line: mapping.Line}
	for key, old := range yamlfile.Pairs(mapping) {
		if key.Value != name {
			changed.Content = append(changed.Content, key, old)
		}
	}
	if value != nil {
		key := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: name, Line: value.Line}
		changed.Content = append(changed.Content, key, value)
	}
	return changed
}
