package yamlfile

import "go.yaml.in/yaml/v3"

const (
	// MaxSize is several times the largest rendered charts.
	MaxSize = 32 << 20
	// maxEntries bounds the parser's memory: a value of two bytes costs it hundreds.
	maxEntries = 1_000_000
	maxDepth   = 1000
	// maxNodes and maxText bound a file with its aliases expanded.
	maxNodes = 2_000_000
	maxText  = 2 * MaxSize
	// maxKeys bounds a mapping that is decoded, since the decoder compares each key with every other.
	maxKeys = 1000
)

// countEntries counts the marks that can start a value or a comment. It has to
// do without the parser, so it also counts those within text.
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

// expansion is the size of a file's documents so far, with their aliases expanded.
type expansion struct{ nodes, text int }

func (e *expansion) add(document Document, node *yaml.Node, depth int) error {
	node = Resolve(node)
	e.nodes, e.text = e.nodes+1, e.text+len(node.Value)
	switch {
	case depth > maxDepth:
		return document.Errorf(document.Root, "this is nested more than %d deep, or contains itself", maxDepth)
	case e.nodes > maxNodes || e.text > maxText:
		return document.Errorf(document.Root, "with its aliases expanded, this has more than %d values or %d MiB of text, or contains itself", maxNodes, maxText>>20)
	}
	for _, child := range node.Content {
		if err := e.add(document, child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// checkMappings finds a repeated key before the decoder does, which would word an error for every pair of them.
func (d Document) checkMappings(node *yaml.Node) error {
	if node = Resolve(node); node.Kind == yaml.MappingNode {
		lines := map[string]int{}
		for i := 0; i < len(node.Content); i += 2 {
			key := node.Content[i]
			if line, repeated := lines[key.Value]; repeated {
				return d.Errorf(key, "mapping key %q already defined at line %d", key.Value, line)
			}
			if lines[key.Value] = key.Line; len(lines) > maxKeys {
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
