package skaffoldfile

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/spec"
)

type profile struct {
	Name        string      `yaml:"name"`
	Activation  []condition `yaml:"activation"`
	RequiresAll bool        `yaml:"requiresAllActivations"`
	Patches     []patchKeys `yaml:"patches"`

	entry yamlfile.Document
	// byContext is true if the profile is active only in some contexts, and the present one is among them.
	byContext bool
}

// OtherKeys are checked once they have been laid over the config.
func (profile) OtherKeys() []string { return pipelineKeys }

// pipelineKeys are the sections of a config that a profile may have too.
var pipelineKeys = []string{
	"build", "customActions", "deploy", "manifests", "portForward", "resourceSelector", "test", "verify",
}

type condition struct {
	Env         string `yaml:"env"`
	KubeContext string `yaml:"kubeContext"`
	Command     string `yaml:"command"`
}

// applyProfiles applies the profiles that activate themselves, and then the named profiles. -NAME turns one off.
func (r *reader) applyProfiles(
	document yamlfile.Document, named []string,
) (applied yamlfile.Document, active []profile, err error) {
	profiles, active, err := r.readProfiles(document)
	if err != nil {
		return document, nil, err
	}
	for _, written := range named {
		name, isOff := strings.CutPrefix(written, "-")
		hasName := func(each profile) bool { return each.Name == name }
		found, exists := profiles[name]
		switch {
		case isOff:
			active = slices.DeleteFunc(active, hasName)
		case exists && !slices.ContainsFunc(active, hasName):
			active = append(active, found)
		}
	}
	for _, each := range active {
		document, err = each.applyTo(document)
		if err != nil {
			return document, nil, err
		}
	}
	return document, active, nil
}

// readProfiles returns all of a config's profiles, and the profiles that activate themselves.
func (r *reader) readProfiles(document yamlfile.Document) (byName map[string]profile, active []profile, err error) {
	entries, err := document.Child("profiles").Entries("profiles")
	if err != nil {
		return nil, nil, err
	}
	byName = map[string]profile{}
	for _, entry := range entries {
		read, err := yamlfile.Decode[profile](entry)
		if err != nil {
			return nil, nil, err
		}
		read.entry = entry
		byName[read.Name] = read
		if !slices.Contains(r.profiles, read.Name) {
			r.profiles = append(r.profiles, read.Name)
		}
		met, err := r.conditionsThatActivate(read)
		if err != nil {
			return nil, nil, err
		}
		if len(met) > 0 {
			read.byContext = slices.ContainsFunc(met, func(each condition) bool { return each.KubeContext != "" })
			active = append(active, read)
		}
	}
	return byName, active, nil
}

// conditionsThatActivate returns the conditions by which a profile activates itself, or none if it does not.
func (r *reader) conditionsThatActivate(p profile) ([]condition, error) {
	var met []condition
	for _, each := range p.Activation {
		if each.Env != "" && !strings.Contains(each.Env, "=") {
			return nil, p.entry.Errorf(p.entry.Child("activation").Root, "write env as KEY=VALUE, not %s", each.Env)
		}
		if r.holds(each) {
			met = append(met, each)
		}
	}
	switch {
	case !p.RequiresAll:
		return met[:min(1, len(met))], nil
	case len(met) < len(p.Activation):
		return nil, nil
	}
	return met, nil
}

func (r *reader) holds(c condition) bool {
	key, pattern, _ := strings.Cut(c.Env, "=")
	switch {
	case c.Command != "" && !matches(c.Command, string(r.mode())):
		return false
	case c.Env != "" && pattern == "" && r.env.get(key) != "":
		return false
	case c.Env != "" && !matches(pattern, r.env.get(key)):
		return false
	}
	return c.KubeContext == "" || matches(c.KubeContext, r.kubeContext())
}

// kubeContext returns the context that is in use before the file's own kubeContext applies.
func (r *reader) kubeContext() string {
	if r.options.KubeContext == nil {
		return ""
	}
	return r.options.KubeContext()
}

// mode returns the skaffold command that devload's command stands for.
func (r *reader) mode() spec.Purpose { return cmp.Or(r.options.Purpose, spec.ToBuild) }

// matches reports whether a pattern equals the value, or matches it as a regular expression. A leading ! negates.
func matches(pattern, value string) bool {
	pattern, isNegated := strings.CutPrefix(pattern, "!")
	isMatch, _ := regexp.MatchString(pattern, value) // A pattern that does not compile may still be equal.
	return (isMatch || pattern == value) != isNegated
}

func (p profile) applyTo(document yamlfile.Document) (yamlfile.Document, error) {
	root := overlay(document, p.entry, pipelineKeys)
	patches, err := p.entry.Child("patches").Entries("patches")
	if err != nil {
		return document, err
	}
	for _, entry := range patches {
		root, err = applyPatch(root, entry)
		if err != nil {
			return document, entry.Errorf(entry.Root, "a patch of the profile %s: %s", p.Name, err)
		}
	}
	patched := document.At(root)
	return patched, patched.CheckSize()
}

var (
	// buildPlaces are the keys that say where skaffold builds. A config has one of them at most.
	buildPlaces = []string{"local", "cluster", "googleCloudBuild"}
	// mergedSections are overlaid key by key. A profile replaces any other value as a whole.
	mergedSections = []string{"build", "deploy", "hooks", "logs", "manifests", "resourceSelector"}
)

// overlay lays each of a profile's values that is not blank over the config. If only is set, it lists the keys to take.
func overlay(own, profiles yamlfile.Document, only []string) *yaml.Node {
	merged := own.Root
	for key, value := range yamlfile.Pairs(profiles.Root) {
		switch {
		case isBlank(value), only != nil && !slices.Contains(only, key.Value):
			continue
		case slices.Contains(mergedSections, key.Value) && value.Kind == yaml.MappingNode:
			value = overlay(own.Child(key.Value), profiles.At(value), nil)
		case slices.Contains(buildPlaces, key.Value):
			for _, other := range buildPlaces {
				merged = withChild(merged, other, nil)
			}
		}
		merged = withChild(merged, key.Value, nil)
		merged.Content = append(merged.Content, key, value)
	}
	return merged
}

// isBlank reports whether a value is null, an empty text or an empty list.
func isBlank(value *yaml.Node) bool {
	return value.Tag == "!!null" || value.Kind != yaml.MappingNode && value.Value == "" && len(value.Content) == 0
}
