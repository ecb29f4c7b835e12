// Package gotemplate expands the Go templates that other tools allow in their settings.
package gotemplate

import (
	"errors"
	"strings"
	"text/template"
)

// Options are the dialect of one tool.
type Options struct {
	Functions template.FuncMap
	// Strict makes a missing key an error. Otherwise it gives Missing.
	Strict bool
}

// Missing is what text/template prints for a missing key.
const Missing = "<no value>"

// Expand refuses the actions that can repeat without end.
func Expand[Data any](text string, data Data, options Options) (string, error) {
	if !strings.Contains(text, "{{") {
		return text, nil
	}
	parsed, err := template.New("").Funcs(options.Functions).Parse(text)
	if err != nil {
		return "", err
	}
	// A parsed template prints each action in one form, however it was spaced.
	printed := parsed.Root.String()
	if strings.Contains(printed, "{{range ") || strings.Contains(printed, "{{template ") {
		return "", errors.New("devload does not expand range or template; name variables, as in {{.NAME}}")
	}
	if options.Strict {
		parsed.Option("missingkey=error")
	}
	var expanded strings.Builder
	err = parsed.Execute(&expanded, data)
	return expanded.String(), err
}
