package skaffoldfile

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/app/project/spec"
	"github.com/devload/devload/internal/base/yamlfile"
)

type profile struct {
	Name        string      `yaml:"name"`
	Activation  []condition `yaml:"activation"`
	RequiresAll bool        `yaml:"requiresAllActivations"`

	entry yamlfile.Document
}

type condition struct {
	Env         string `yaml:"env"`
	KubeContext string `yaml:"kubeContext"`
	Command     string `yaml:"command"`
}

// applyProfiles applies those that activate themselves, and then the named ones. A name -NAME turns one off.
func (r *reader) applyProfiles(
	document yamlfile.Document, named []string,
) (applied yamlfile.Document, active []string, err error) {
	profiles, active, err := r.readProfiles(document)
	if err != nil {
		return document, nil, err
	}
	for _, name := range named {
		unwanted, isOff := strings.CutPrefix(name, "-")
		_, exists := profiles[name]
		switch {
		case isOff:
			active = slices.DeleteFunc(active, func(each string) bool { return each == unwanted })
		case exists && !slices.Contains(active, name):
			active = append(active, name)
		}
	}
	for _, name := range active {
		document, err = profiles[name].applyTo(document)
		if err != nil {
			return document, nil, err
		}
	}
	return document, active, nil
}

// readProfiles also returns the names of those that activate themselves.
func (r *reader) readProfiles(document yamlfile.Document) (byName map[string]profile, active []string, err error) {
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
		isActive, err := r.activates(read)
		if err != nil {
			return nil, nil, err
		}
		if isActive {
			active = append(active, read.Name)
		}
	}
	return byName, active, nil
}

func (r *reader) activates(p profile) (bool, error) {
	met := 0
	for _, each := range p.Activation {
		if each.Env != "" && !strings.Contains(each.Env, "=") {
			return false, p.entry.Errorf(p.entry.Child("activation").Root, "write env as KEY=VALUE, not %s", each.Env)
		}
		if r.holds(each) {
			met++
		}
	}
	return met > 0 && (!p.RequiresAll || met == len(p.Activation)), nil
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
	case c.KubeContext == "":
		return true
	case r.options.KubeContext == nil:
		return matches(c.KubeContext, "")
	}
	return matches(c.KubeContext, r.options.KubeContext())
}

// mode is the command of skaffold's that devload's stands for.
func (r *reader) mode() spec.Purpose { return cmp.Or(r.options.Purpose, spec.ToBuild) }

// matches takes the value itself, or a regular expression. A leading ! negates either.
func matches(pattern, value string) bool {
	pattern, isNegated := strings.CutPrefix(pattern, "!")
	isMatch, _ := regexp.MatchString(pattern, value) // What is no regular expression may still be equal.
	return (isMatch || pattern == value) != isNegated
}

func (p profile) applyTo(document yamlfile.Document) (yamlfile.Document, error) {
	root := withChild(document.Root, "build", overlayBuild(document.Child("build"), p.entry.Child("build")))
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

// buildPlaces are the keys that say where skaffold builds. A config has one of them at most.
var buildPlaces = []string{"local", "cluster", "googleCloudBuild"}

// overlayBuild takes each value of the profile's that is not empty.
func overlayBuild(own, profiles yamlfile.Document) *yaml.Node {
	merged := own.Root
	for key, value := range yamlfile.Pairs(profiles.Root) {
		switch {
		case profiles.At(value).IsEmpty(), value.Kind == yaml.SequenceNode && len(value.Content) == 0:
			continue
		case key.Value == "hooks":
			value = overlayBuild(own.Child("hooks"), profiles.At(value))
		case slices.Contains(buildPlaces, key.Value):
			for _, other := range buildPlaces {
				merged = withChild(merged, other, nil)
			}
		}
		merged = withChild(merged, key.Value, value)
	}
	return merged
}
