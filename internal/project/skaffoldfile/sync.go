package skaffoldfile

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/workload/livesync"
	"github.com/devload/devload/pkg/build/patchbuild"
)

type syncKeys struct {
	Manual []struct {
		Src   string `yaml:"src"`
		Dest  string `yaml:"dest"`
		Strip string `yaml:"strip"`
	} `yaml:"manual"`
	Infer []string `yaml:"infer"`
	Auto  *bool    `yaml:"auto"`
}

// syncOf returns nil for an artifact that is not to be synced. With no rule, as in `sync: {}`, every file is.
func syncOf(section yamlfile.Document) (_ *livesync.Rules, warnings []string) {
	keys, err := yamlfile.Decode[syncKeys](section)
	rules := &livesync.Rules{}
	for _, pattern := range expandBraces(keys.Infer...) {
		rules.Patterns = append(rules.Patterns, withPlainStars(pattern))
	}
	for _, each := range keys.Manual {
		for _, pattern := range expandBraces(each.Src) {
			pattern = withPlainStars(pattern)
			rules.Patterns = append(rules.Patterns, pattern)
			rules.Places = append(rules.Places, livesync.Place{
				Pattern: pattern, Strip: strings.TrimPrefix(each.Strip, "./"), Dest: path.Clean(each.Dest),
			})
		}
	}
	rules.Patterns = asInIgnoreFile(rules.Patterns)
	unread := yamlfile.Unread[syncKeys](section)
	if err == nil {
		err = rules.Check()
	}
	switch {
	case err != nil:
		return nil, []string{fmt.Sprintf("%s: this artifact is not synced: %s", section.Place(section.Root), err)}
	case section.IsEmpty() || rules.Patterns == nil && keys.Auto != nil && !*keys.Auto:
		return nil, nil
	case len(unread) > 0:
		// The program may rely on a hook to reload the files.
		return nil, []string{fmt.Sprintf(
			"%s: devload does not honour %s of sync, so it rolls this artifact out instead",
			section.Place(unread[0]), unread[0].Value,
		)}
	}
	return rules, nil
}

// mappingsOf returns the manual rules as mappings. Other rules sync only what the Dockerfile copies.
func mappingsOf(rules *livesync.Rules, context, place string) (mappings []patchbuild.Mapping) {
	if rules == nil {
		return nil
	}
	for _, each := range rules.Places {
		files := spec.NewPatterns(context, []string{each.Pattern})
		mappings = append(mappings, patchbuild.Mapping{
			Path:  hostpath.Resolve(context, spec.WithoutWildcards(each.Pattern)),
			Place: place,
			How:   "rule to sync",
			Takes: func(path string, isFolder bool) bool { return isFolder || files.Matches(path) },
			Rules: fmt.Sprintf("%q\n", each),
			To: func(file string) string {
				name, _ := filepath.Rel(context, file) // Both are absolute.
				return each.Of(filepath.ToSlash(name))
			},
		})
	}
	return mappings
}
