package project

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/workload/livesync"
)

// syncKey is true, false or a list of patterns.
type syncKey struct {
	isOn     bool
	patterns []string
}

// UnmarshalYAML takes a boolean in quotes too, as the other keys do.
func (k *syncKey) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.SequenceNode {
		k.isOn, k.patterns = len(node.Content) > 0, []string{}
		return node.Decode(&k.patterns)
	}
	unquoted := yaml.Node{Kind: node.Kind, Value: node.Value, Line: node.Line}
	if err := unquoted.Decode(&k.isOn); err != nil {
		return fmt.Errorf(`line %d: sync must be true, false or a list, as in ["src/**"]`, node.Line)
	}
	return nil
}

// MarshalYAML is for `devload init`.
func (k *syncKey) MarshalYAML() (any, error) {
	if k.patterns != nil {
		return k.patterns, nil
	}
	return k.isOn, nil
}

// applyLiveKeys gives an image its entry's settings for patch builds and sync.
func (k imageKeys) applyLiveKeys(to *spec.Image) error {
	to.Patch = k.Patch
	isSynced := k.Sync != nil && k.Sync.isOn
	isPatched := k.Patch != nil && *k.Patch
	switch {
	case (isSynced || isPatched) && (k.Go != nil || k.Ko != nil || k.Wasm != nil):
		return errors.New("only an image with a Dockerfile can have patch or sync; leave those keys out")
	case isSynced && k.Patch != nil && !isPatched:
		return errors.New("sync needs patch builds; leave `patch: false` out")
	case !isSynced:
		return nil
	}
	to.Sync = &livesync.Rules{}
	for _, pattern := range k.Sync.patterns {
		to.Sync.Patterns = append(to.Sync.Patterns, asInIgnoreFile(pattern))
	}
	return to.Sync.Check()
}

// asInIgnoreFile drops a pattern's leading slash, as Docker does in .dockerignore.
func asInIgnoreFile(pattern string) string {
	rest, isException := strings.CutPrefix(strings.TrimSpace(pattern), "!")
	if isException {
		return "!" + strings.TrimPrefix(rest, "/")
	}
	return strings.TrimPrefix(rest, "/")
}
