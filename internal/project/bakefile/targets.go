package bakefile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/build/dockerfile"
	"github.com/devload/devload/pkg/image"
)

// target is one target of a bake file.
type target struct {
	keys
	unread  []string // The keys that devload does not honour.
	labels  []string // Its name, and the names of its groups.
	isAsked bool     // It is not merely linked to another.
	isUsual bool     // It is in the default group.
}

// targets collects what several runs of bake have printed.
type targets struct {
	file   string
	folder string
	byName map[string]*target
}

func newTargets(file, folder string) targets {
	return targets{file: file, folder: folder, byName: map[string]*target{}}
}

func (t targets) isAsked(name string) bool { return t.byName[name] != nil && t.byName[name].isAsked }

// add takes what bake printed for one name.
func (t targets) add(resolved definition, asked string, onDemand bool) error {
	members := resolved.members(asked)
	for name, printed := range resolved.Target {
		if t.isAsked(name) {
			continue // Bake changes the output of a target that is only linked to.
		}
		read, unread, err := decodeKeys(printed)
		if err != nil {
			return problem.Config.Errorf("%s: read what bake made of the target %s: %w", t.file, name, err)
		}
		t.byName[name] = &target{keys: read, unread: unread, labels: []string{name}}
	}
	for _, name := range members {
		member := t.byName[name]
		member.isAsked = true
		member.isUsual = member.isUsual || !onDemand
		member.labels = append(member.labels, asked)
	}
	return nil
}

// isLinkedTo reports whether a target is another's context.
func (t targets) isLinkedTo(name string) bool {
	for _, other := range t.byName {
		if slices.Contains(slices.Collect(maps.Values(other.Contexts)), "target:"+name) {
			return true
		}
	}
	return false
}

// isIntermediate reports whether a target only serves other targets, so that bake itself would leave no image of it.
func (t targets) isIntermediate(name string) bool {
	found := t.byName[name]
	return found != nil && len(found.names()) == 0 && t.isLinkedTo(name) && (!found.isAsked || !found.makesAnImage())
}

// nameOf returns the name of a target's image. It makes up a name if the target has no tag.
func (t targets) nameOf(name string) string {
	found := t.byName[name]
	switch {
	case found != nil && len(found.names()) > 0:
		return found.names()[0]
	case name == "default":
		return image.DefaultName(filepath.Base(t.folder))
	case !t.isIntermediate(name):
		return image.DefaultName(name)
	}
	return image.DefaultName(filepath.Base(t.folder) + "-" + name)
}

func (t targets) images() []spec.Image {
	var all []spec.Image
	for _, name := range slices.Sorted(maps.Keys(t.byName)) {
		each := t.byName[name]
		found := spec.Image{
			Target:       build.Target{Name: t.nameOf(name), Builder: t.builderOf(each.keys), Key: "target " + name},
			Labels:       each.labels,
			Place:        fmt.Sprintf("%s, target %s", t.file, name),
			Platforms:    each.Platforms,
			OnDemand:     !each.isUsual || !each.makesAnImage(),
			Intermediate: t.isIntermediate(name),
		}
		for _, key := range append(each.outputsNotHonoured(), each.unread...) {
			found.Warnings = append(found.Warnings, yamlfile.NotHonouredAt(found.Place, key))
		}
		err := found.Check()
		if err == nil && !each.makesAnImage() && !t.isLinkedTo(name) {
			err = errMakesNoImage
		}
		if err != nil {
			found.Builder = spec.Refusal{Why: problem.Config.Errorf("%s: %w", found.Place, err)}
		}
		all = append(all, spec.WithExtraNames(found, each.names())...)
	}
	return all
}

// passedOver warns of the default group's targets that make no image.
func (t targets) passedOver() (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(t.byName)) {
		if t.byName[name].isUsual && !t.byName[name].makesAnImage() && !t.isLinkedTo(name) {
			warnings = append(warnings, fmt.Sprintf("%s, target %s: %s", t.file, name, errMakesNoImage))
		}
	}
	return warnings
}

func (t targets) builderOf(k keys) *build.Dockerfile {
	builder := &build.Dockerfile{
		Context:  cmp.Or(k.Context, "."),
		File:     k.Dockerfile,
		Inline:   unescape(k.Inline),
		Target:   k.Target,
		Args:     map[string]string{},
		Contexts: map[string]string{},
		Flags:    k.flags(),
		Dir:      t.folder,
	}
	if !engine.IsRemote(builder.Context) {
		builder.Context = hostpath.Resolve(t.folder, builder.Context)
	}
	for key, value := range k.Args {
		if value != nil {
			builder.Args[key] = unescape(*value)
		}
	}
	for name, place := range k.Contexts {
		linked, isTarget := strings.CutPrefix(place, "target:")
		if isTarget {
			place = dockerfile.ImageScheme + t.nameOf(linked)
		}
		builder.Contexts[name] = place
	}
	return builder
}

func decodeKeys(printed json.RawMessage) (read keys, unread []string, err error) {
	var present map[string]json.RawMessage
	if err := json.Unmarshal(printed, &present); err != nil {
		return read, nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(present)) {
		if !slices.Contains(honouredKeys(), key) {
			unread = append(unread, key)
		}
	}
	err = json.Unmarshal(printed, &read)
	return read, unread, err
}
