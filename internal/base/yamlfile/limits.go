package yamlfile

import "go.yaml.in/yaml/v3"

// docs/guarantees.md states these limits. The YAML library has no setting for any of them.
const (
	// MaxSize is several times the largest rendered charts.
	MaxSize = 32 << 20
	// MaxProjectSize is for the files that describe a project, which people write by hand.
	MaxProjectSize = 1 << 20
	// maxEntries bounds the parser's memory: a value of two bytes costs it hundreds.
	maxEntries = 1_000_000
	maxDepth   = 1000
	// maxNodes and maxText bound a file with its aliases expanded.
	maxNodes = 2_000_000
	maxText  = 2 * MaxSize
	// maxKeys bounds a mapping that is decoded, since the decoder compares each key with every other.
	maxKeys = 1000
)

// countEntries counts the marks that can start a value or a comment, for maxEntries. That limit must hold before
// the parser has spent the memory, so this does without the parser, and also counts the marks within strings.
func countEntries(data []byte) (entries int) {
	for i, mark := range data {
		switch mark {
		case ',', '[', '{':
			entries++
		case '-', ':', '?':
			if i+1 == len(data) || data[i+1] <= ' ' || data[i+1] > '~' {
				entries++
			}
		case '#':
			if i == 0 || data[i-1] != '#' {
				entries++
			}
		}
	}
	return entries
}

// expansion is the size of a file's documents so far, with their aliases expanded, for maxDepth, maxNodes and
// maxText. The library guards against aliases only when it fills a struct, and callers walk the nodes themselves.
type expansion struct{ nodes, text int }

// CheckSize enforces the limits on depth and expansion for a document that was put together from parts.
func (d Document) CheckSize() error { return new(expansion).add(d, d.Root, 0) }

func (e *expansion) add(document Document, node *yaml.Node, depth int) error {
	node = Resolve(node)
	e.nodes++
	e.text += len(node.Value)
	switch {
	case depth > maxDepth:
		return document.Errorf(document.Root, "this is nested more than %d deep, or contains itself", maxDepth)
	case e.nodes > maxNodes || e.text > maxText:
		return document.Errorf(document.Root,
			"with its aliases expanded, this has more than %d values or %d MiB of text, or contains itself",
			maxNodes, maxText>>20)
	}
	for _, child := range node.Content {
		if err := e.add(document, child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// CheckKeys is for a document that another library will decode. Decode checks the same itself.
func (d Document) CheckKeys() error { return d.checkMappings(d.Root) }

// checkMappings enforces maxKeys. It also finds a repeated key before the decoder does, which would spend memory on
// an error for every pair of them.
func (d Document) checkMappings(node *yaml.Node) error {
	node = Resolve(node)
	if node.Kind == yaml.MappingNode {
		lines := map[string]int{}
		for i := 0; i < len(node.Content); i += 2 {
			key := node.Content[i]
			if line, repeated := lines[key.Value]; repeated {
				return d.Errorf(key, "mapping key %q already defined at line %d", key.Value, line)
			}
			lines[key.Value] = key.Line
			if len(lines) > maxKeys {
				return d.Errorf(node, "this has more than %d keys", maxKeys)
			}
		}
	}
	for _, child := range node.Content {
		if err := d.checkMappings(child); err != nil {
			return err
		}
	}
	return nil
}
