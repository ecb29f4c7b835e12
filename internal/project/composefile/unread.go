package composefile

import (
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"sync"

	"github.com/compose-spec/compose-go/v2/schema"
	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/base/yamlfile"
)

// honouredKeys are the keys that devload reads under a service's build.
var honouredKeys = []string{
	"additional_contexts", "args", "cache_from", "context", "dockerfile", "dockerfile_inline", "extra_hosts", "labels",
	"network", "no_cache", "platforms", "pull", "secrets", "shm_size", "ssh", "tags", "target", "ulimits",
}

// newerKeys are unknown to the library, but need no warning. initial_sync is not needed, since a new pod gets those
// files from its image.
var newerKeys = []string{"initial_sync"}

type secretUse struct {
	Source string `yaml:"source"`
	Target string `yaml:"target"`
}

// notHonoured warns of a built service's unknown keys, and of the keys under its build that devload does not read.
func (s *sources) notHonoured(service string) (warnings []string) {
	for _, document := range s.documents {
		written := document.Child("services", service)
		keys := unknownIn(written.Root, "service")
		for key := range yamlfile.Pairs(written.Child("build").Root) {
			if !slices.Contains(honouredKeys, key.Value) {
				keys = append(keys, key)
			}
		}
		keys = append(keys, yamlfile.Unread[[]secretUse](written.Child("build", "secrets"))...)
		slices.SortStableFunc(keys, func(a, b *yaml.Node) int { return a.Line - b.Line })
		for i, key := range keys {
			if slices.Index(keys, key) == i { // An unknown key of the build is in the list twice.
				warnings = append(warnings, document.NotHonoured(key)...)
			}
		}
	}
	return warnings
}

// unknownElsewhere warns of the unknown keys outside the built services. Such a key may be a misspelt "build".
func (s *sources) unknownElsewhere(model *types.Project) (warnings []string) {
	for _, document := range s.documents {
		keys := unknownIn(document.Root, "")
		for name, service := range yamlfile.Pairs(document.Child("services").Root) {
			if model.Services[name.Value].Build != nil {
				own := unknownIn(service, "service")
				keys = slices.DeleteFunc(keys, func(key *yaml.Node) bool { return slices.Contains(own, key) })
			}
		}
		warnings = append(warnings, document.NotHonoured(keys...)...)
	}
	return warnings
}

// unknownIn returns the keys that a definition of Compose's schema lacks. An empty name means the whole file.
// The library's own check stops at the first, gives no line, and does not see `include` or `extends`.
func unknownIn(node *yaml.Node, definition string) []*yaml.Node {
	start := composeSchema()
	if definition != "" {
		start = start.Definitions[definition]
	}
	return slices.DeleteFunc(start.unknown(node), func(key *yaml.Node) bool {
		return slices.Contains(newerKeys, key.Value)
	})
}

// shape is the part of a JSON schema that says which keys there are.
type shape struct {
	Ref         string            `json:"$ref"`
	Definitions map[string]*shape `json:"definitions"`
	Properties  map[string]*shape `json:"properties"`
	Patterns    map[string]*shape `json:"patternProperties"`
	Items       *shape            `json:"items"`
	OneOf       []*shape          `json:"oneOf"`
	Others      any               `json:"additionalProperties"`
}

var composeSchema = sync.OnceValue(func() *shape {
	var root shape
	_ = json.Unmarshal([]byte(schema.Schema), &root) // It is part of the library.
	return &root
})

func (s *shape) unknown(node *yaml.Node) (keys []*yaml.Node) {
	if s == nil {
		return nil
	}
	if s.Ref != "" {
		return composeSchema().Definitions[path.Base(s.Ref)].unknown(node)
	}
	for _, choice := range s.OneOf {
		keys = append(keys, choice.unknown(node)...)
	}
	node = yamlfile.Resolve(node)
	if node.Kind == yaml.SequenceNode {
		for _, element := range node.Content {
			keys = append(keys, s.Items.unknown(element)...)
		}
	}
	for key, value := range yamlfile.Pairs(node) {
		child := s.child(key.Value)
		if child == nil && s.Others == false {
			keys = append(keys, key)
		}
		keys = append(keys, child.unknown(value)...)
	}
	return keys
}

func (s *shape) child(key string) *shape {
	for pattern, child := range s.Patterns {
		if matches, _ := regexp.MatchString(pattern, key); matches && s.Properties[key] == nil {
			return child
		}
	}
	return s.Properties[key]
}
