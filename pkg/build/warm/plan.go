// Package warm gives the RUN steps of a Dockerfile the caches of their toolchains, without changing what they make.
//
// It touches only stages that are no part of the image. A step there gets one cache mount, under /dev so that it
// hides nothing, and a script that runs first. Downloads are copied from the mount into the tool's own folder, so each
// layer has all that it would have had, and no later step depends on the mount.
package warm

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/pkg/build/dockerfile"
)

// Options are the settings of New.
type Options struct {
	Reading dockerfile.Options
	// ID starts the ID of each cache mount. Builds with different IDs share nothing.
	ID string
	// Incremental also keeps the state that may make a result differ from that of a cold build.
	Incremental bool
	// HasFile reports whether the top of the context has a file.
	HasFile func(name string) bool
}

// Plan is a warm build.
type Plan struct {
	Dockerfile []byte   // Each instruction is on the same lines as in the user's.
	Toolchains []string // Those that get caches, sorted.
	// Secrets are the scripts that the steps mount, by their IDs.
	Secrets map[string]string
}

// ErrNothingToKeep means that no step would gain from a cache.
var ErrNothingToKeep = errors.New("no step outside the image lacks a cache")

// withoutMounts matches the releases of the standard syntax that do not know RUN --mount.
var withoutMounts = regexp.MustCompile(`:1\.[01]($|[.@-])`)

// New plans a warm build. Its error is why the build has to be a plain one.
func New(text []byte, options Options) (*Plan, error) {
	reading := dockerfile.Read(text, options.Reading)
	if reading.Incomplete != nil {
		return nil, reading.Incomplete
	}
	if syntax, _, _, _ := parser.DetectSyntax(text); withoutMounts.MatchString(syntax) {
		return nil, fmt.Errorf("its Dockerfile has the syntax %s", syntax)
	}
	p := &planner{Options: options, reading: reading, Plan: Plan{Secrets: map[string]string{}}}
	for _, stage := range reading.Stages {
		if !slices.Contains(reading.Target.Chain(), stage) {
			p.addStage(stage)
		}
	}
	if len(p.prefixes) == 0 {
		return nil, ErrNothingToKeep
	}
	slices.Sort(p.Toolchains)
	p.Toolchains = slices.Compact(p.Toolchains)
	var err error
	p.Dockerfile, err = dockerfile.WithPrefixes(text, options.Reading, p.prefixes)
	return &p.Plan, err
}

type planner struct {
	Plan
	Options
	reading  *dockerfile.Reading
	prefixes []dockerfile.Prefix
}

// addStage leaves alone the steps that no edit can reach, so that they share BuildKit's cache with `docker build`.
func (p *planner) addStage(stage *dockerfile.Stage) {
	uses, isReached := p.usesOf(stage), false
	for _, lower := range stage.Chain() {
		for _, step := range lower.Steps {
			isReached = isReached || len(step.Sources) > 0 || len(step.From) > 0
			if lower == stage && isReached && step.Script != "" {
				p.addStep(stage, step, uses)
			}
		}
	}
}

func (p *planner) addStep(stage *dockerfile.Stage, step dockerfile.Step, uses uses) {
	var caches []toolCache
	for _, tool := range p.toolchainsOf(stage, step) {
		isMounted := func(cache toolCache) bool { return cache.overlaps(step.Caches) }
		if tool.areRivals && slices.ContainsFunc(tool.caches, isMounted) {
			continue
		}
		for _, each := range tool.caches {
			isWanted := !each.isIncremental || p.Incremental && len(step.Caches) == 0
			if isWanted && !uses.reach(each) && !isMounted(each) {
				caches = append(caches, each)
				p.Toolchains = append(p.Toolchains, tool.name)
			}
		}
	}
	if len(caches) == 0 {
		return
	}
	// A stage's name lasts through edits of the Dockerfile, where its number may not.
	id := p.ID + "-" + digest.FromString(cmp.Or(stage.Name, stage.Base.Name)).Encoded()[:8]
	p.prefixes = append(p.prefixes, prefixFor(step, id, caches, p.Secrets))
}

// toolchainsOf returns nothing for a step that calls neither a toolchain nor a script.
// Otherwise it adds the project's own toolchains, since any of them may call another.
func (p *planner) toolchainsOf(stage *dockerfile.Stage, step dockerfile.Step) (found []toolchain) {
	isNamed := func(tool toolchain) bool { return tool.programs.MatchString(step.Script) }
	if !slices.ContainsFunc(toolchains, isNamed) && !callsScript.MatchString(step.Script) {
		return nil
	}
	base := stage.Chain()[0].Base.Image
	for _, each := range toolchains {
		if isNamed(each) || each.images.MatchString(base) || slices.ContainsFunc(each.markers, p.HasFile) {
			found = append(found, each)
		}
	}
	return found
}

// uses are the ways by which a stage's files may reach the image.
type uses struct {
	paths   dockerfile.Sources
	scripts string
}

// usesOf also covers the stages that start from this one.
func (p *planner) usesOf(stage *dockerfile.Stage) (found uses) {
	hasIt := func(from dockerfile.Origin) bool { return slices.Contains(from.Stage.Chain(), stage) }
	for _, other := range p.reading.Stages {
		for _, step := range other.Steps {
			if slices.ContainsFunc(step.From, hasIt) {
				found.paths = append(found.paths, step.FromSources...)
				found.scripts += step.Paths + "\n"
			}
			if slices.Contains(other.Chain(), stage) {
				found.paths = append(found.paths, pathsIn(step.Script)...)
				found.scripts += step.Script + "\n"
			}
		}
	}
	return found
}

var (
	homeWord = regexp.MustCompile(`~|\$HOME\b|\$\{HOME\}`)
	pathWord = regexp.MustCompile(`(?:^|[\s="'])(/[^\s;&|)"':]+)`)
)

// pathsIn returns the paths that a script names, and that could be a tool's own folder. A short path such as
// /usr/local is no such sign, since scripts name those for every other purpose.
func pathsIn(script string) (paths dockerfile.Sources) {
	for _, found := range pathWord.FindAllStringSubmatch(homeWord.ReplaceAllString(script, homes[0]), -1) {
		if parts := dockerfile.Split(found[1]); len(parts) > 2 || strings.Contains(found[1], "/.") {
			paths = append(paths, parts)
		}
	}
	return paths
}

// reach reports whether the cache, or its absence, could show in the image.
func (u uses) reach(cache toolCache) bool {
	return cache.overlaps(u.paths) || cache.doubt != nil && cache.doubt.MatchString(u.scripts)
}

func (c toolCache) overlaps(paths dockerfile.Sources) bool {
	for _, folder := range c.Folders {
		for _, home := range homes {
			place := dockerfile.Source(dockerfile.Split(strings.Replace(folder, "~", home, 1)))
			if slices.ContainsFunc(paths, place.Overlaps) {
				return true
			}
		}
	}
	return false
}
