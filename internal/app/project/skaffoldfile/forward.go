package skaffoldfile

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/devload/devload/internal/app/forward"
	"github.com/devload/devload/internal/base/yamlfile"
)

type forwardKeys struct {
	ResourceType string `yaml:"resourceType"`
	ResourceName string `yaml:"resourceName"`
	Namespace    string `yaml:"namespace"`
	Port         string `yaml:"port"`
	Address      string `yaml:"address"`
	LocalPort    string `yaml:"localPort"`
}

// addForwards reads portForward. An entry that devload cannot forward costs only a warning.
func (r *reader) addForwards(own config) error {
	entries, err := own.Child("portForward").Entries("portForward")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		keys, err := yamlfile.Decode[forwardKeys](entry)
		if err != nil {
			return err
		}
		place := entry.Place(entry.Root)
		rule, err := keys.rule(&templates{env: r.env, entry: entry})
		if err != nil {
			r.warn(fmt.Sprintf("%s: this port is not forwarded: %s", place, err))
			continue
		}
		if address, err := netip.ParseAddr(keys.Address); err == nil && !address.IsLoopback() {
			r.warn(fmt.Sprintf("%s: devload forwards only on loopback, and not on %s", place, address))
		}
		for _, key := range yamlfile.UnknownKeys[forwardKeys](entry.Root) {
			r.warn(entry.NotHonoured(key)...)
		}
		r.project.Forwards = append(r.project.Forwards, rule)
	}
	return nil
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
