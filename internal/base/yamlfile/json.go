package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// isJSON reports whether text is a JSON object, with any number of values after it, as jq prints them.
// YAML may start with a brace too, so the whole text must be parsed to know.
func isJSON(text []byte) bool {
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return false
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

// jsonParser turns the tokens of encoding/json into YAML nodes, since no one library call reads all that kubectl does
// and also keeps lines. go-yaml v3 and v4 refuse objects in a row, which jq prints, and surrogate pairs, which Python
// writes for an emoji. v3 also refuses the escape \/. Kubernetes' YAMLOrJSONDecoder takes all three, but it keeps no
// lines, not even for YAML.
type jsonParser struct {
	decoder *json.Decoder
	text    []byte
	offset  int64 // The end of the last token.
	line    int   // The line of the last token.
}

// newJSONParser takes text that isJSON has accepted, which also bounds its depth.
func newJSONParser(text []byte) *jsonParser {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return &jsonParser{decoder: decoder, text: text, line: 1}
}

// document returns the next document, or io.EOF.
func (p *jsonParser) document() (*yaml.Node, error) {
	root, err := p.value()
	if err != nil {
		return nil, err
	}
	return &yaml.Node{Kind: yaml.DocumentNode, Line: root.Line, Content: []*yaml.Node{root}}, nil
}

func (p *jsonParser) value() (*yaml.Node, error) {
	token, err := p.token()
	if err != nil {
		return nil, err
	}
	node := nodeFor(token)
	node.Tag = node.ShortTag()
	node.Line = p.line
	if node.Kind == yaml.ScalarNode {
		return node, nil
	}
	for p.decoder.More() {
		child, err := p.value()
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	_, err = p.token() // The closing bracket.
	return node, err
}

func (p *jsonParser) token() (json.Token, error) {
	token, err := p.decoder.Token()
	passed := p.text[p.offset:p.decoder.InputOffset()]
	p.offset = p.decoder.InputOffset()
	// Lines end in LF, CRLF or CR.
	p.line += max(bytes.Count(passed, []byte("\n")), bytes.Count(passed, []byte("\r")))
	return token, err
}

func nodeFor(token json.Token) *yaml.Node {
	text, isString := token.(string)
	switch {
	case isString:
		return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: text}
	case token == json.Delim('{'):
		return &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
	case token == json.Delim('['):
		return &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	case token == nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token)} // A number or a boolean.
}
