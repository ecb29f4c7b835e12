package skaffoldfile

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/workload/forward"
)

type forwardKeys struct {
	ResourceType string `yaml:"resourceType"`
	ResourceName string `yaml:"resourceName"`
	Namespace    string `yaml:"namespace"`
	Port         string `yaml:"port"`
	Address      string `yaml:"address"`
	LocalPort    string `yaml:"localPort"`
}

// addForwards reads portForward. An entry that devload cannot forward causes a warning, and only under dev.
func (r *reader) addForwards(own config) {
	var warnings []string
	entries, err := own.Child("portForward").Entries("portForward")
	if err != nil {
		warnings = append(warnings, fmt.Sprintf("%s, so no port is forwarded", err))
	}
	for _, entry := range entries {
		warnings = append(warnings, r.addForward(entry)...)
	}
	if r.options.Purpose == spec.ToDevelop {
		r.warn(warnings...)
	}
}

func (r *reader) addForward(entry yamlfile.Document) (warnings []string) {
	place := entry.Place(entry.Root)
	keys, err := yamlfile.Decode[forwardKeys](entry)
	var rule forward.Rule
	if err == nil {
		rule, err = keys.rule(&templates{env: r.env, entry: entry})
	}
	if err != nil {
		return []string{fmt.Sprintf("%s: this port is not forwarded: %s", place, err)}
	}
	r.project.Forwards = append(r.project.Forwards, rule)
	if !slices.Contains([]string{"", "localhost", "127.0.0.1", "::1"}, keys.Address) {
		warnings = append(warnings,
			fmt.Sprintf("%s: devload forwards only on loopback, and not on the address %s", place, keys.Address))
	}
	return append(warnings, notHonoured[forwardKeys](entry)...)
}

func (k forwardKeys) rule(values *templates) (forward.Rule, error) {
	name := values.expand("resourceName", k.ResourceName)
	namespace := values.expand("namespace", k.Namespace)
	rule, err := forward.To(k.ResourceType, name, k.Port)
	if err := cmp.Or(values.err, err); err != nil {
		return rule, err
	}
	if len(values.missing) > 0 {
		return rule, fmt.Errorf("%s names a variable that is not set", values.missing[0])
	}
	rule.Namespace = namespace
	if k.LocalPort != "" && k.LocalPort != "0" {
		rule.LocalPort, err = forward.ParsePort(k.LocalPort)
		return rule, err
	}
	// Like skaffold, devload then takes the same port, or else a free one.
	rule.LocalPort, _ = forward.ParsePort(k.Port)
	rule.AnyLocalPort = true
	return rule, nil
}
