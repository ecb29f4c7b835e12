package cli

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// quotedLine matches a line of a pod's log, as a rollout's error quotes it.
var quotedLine = regexp.MustCompile(`(?m)^\| .*$`)

// keepVerbatim spares a text that the results quote from being rewritten.
func (c *console) keepVerbatim(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.quoted = append(c.quoted, text)
}

// rewrite is withFlags for a message that may quote a pod, whose words stay as they are.
func (c *console) rewrite(message string) string {
	c.mu.Lock()
	quotes := slices.Concat(c.quoted, quotedLine.FindAllString(message, -1))
	c.mu.Unlock()
	var unchanged []string
	for _, quote := range quotes {
		if withFlags(quote) != quote {
			unchanged = append(unchanged, quote, quote)
		}
	}
	if len(unchanged) == 0 {
		return withFlags(message)
	}
	// A replacer goes on after each match, so a quote that is replaced with itself is left alone.
	return strings.NewReplacer(append(unchanged, flagFor...)...).Replace(message)
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// rewriteJSON rewrites each string in a document.
func (c *console) rewriteJSON(document string) string {
	return jsonString.ReplaceAllStringFunc(document, func(literal string) string {
		var text string
		if err := json.Unmarshal([]byte(literal), &text); err != nil {
			return literal
		}
		rewritten, _ := json.Marshal(c.rewrite(text)) // Every string can be marshalled.
		return string(rewritten)
	})
}
