package composefile

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/workload/livesync"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/build/patchbuild"
)

// rule is one entry of develop.watch.
type rule struct {
	types.Trigger
	place              string
	included, ignoring *spec.Patterns
}

func rulesOf(service types.ServiceConfig, text *sources) (rules []rule) {
	if service.Develop == nil {
		return nil
	}
	place := text.locate("services", service.Name, "develop", "watch")
	for _, trigger := range service.Develop.Watch {
		trigger.Path = spelledFrom(service.Build.Context, trigger.Path)
		// Compose reads a list that has a lone star as if it had only its exceptions, and so ignores nothing.
		if slices.Contains(trigger.Ignore, "*") {
			trigger.Ignore = nil
		}
		rules = append(rules, rule{
			Trigger: trigger, place: place,
			included: spec.NewPatterns(trigger.Path, trigger.Include),
			ignoring: spec.NewPatterns(trigger.Path, trigger.Ignore),
		})
	}
	return rules
}

// spelledFrom respells a watched path so that it starts at the context as written.
// Compose resolves the links in a watched path, but leaves the links in the context's path.
func spelledFrom(context, watched string) string {
	resolved, err := filepath.EvalSymlinks(context)
	if err != nil || !hostpath.IsWithin(resolved, watched) && !hostpath.IsWithin(watched, resolved) {
		return watched
	}
	relative, _ := filepath.Rel(resolved, watched) // One of them lies in the other.
	return filepath.Join(context, relative)
}

// takes reports whether Compose would act on a change of a file, or on some change in a folder.
func (r rule) takes(path string, isFolder bool) bool {
	if isFolder {
		return r.overlaps(path) && !r.ignores(path, true)
	}
	isIncluded := len(r.Include) == 0 || r.included.Matches(path)
	return hostpath.IsWithin(r.Path, path) && isIncluded && !r.ignores(path, false)
}

func (r rule) ignores(path string, isFolder bool) bool {
	return hostpath.IsWithin(r.Path, path) && r.ignoring.Covers(path, isFolder)
}

func (r rule) copiesFiles() bool { return strings.HasPrefix(string(r.Action), "sync") }

func (r rule) onlySyncs() bool { return r.Action == types.WatchActionSync && len(r.Exec.Command) == 0 }

// applyRules gives an image the rules of all services that run it.
func applyRules(to *spec.Image, rules []rule) {
	builder, isBuildable := to.Builder.(*build.Dockerfile)
	if !isBuildable {
		return
	}
	var inContext []rule
	for _, each := range rules {
		if each.copiesFiles() {
			to.Mappings = append(to.Mappings, patchbuild.Mapping{
				Path: each.Path, Place: each.place, How: "rule to sync", Takes: each.takes,
				To:    into(each.Path, each.Target),
				Rules: fmt.Sprintf("%q %q %q\n", each.Path, each.Include, each.Ignore),
			})
		}
		to.SyncWarnings = append(to.SyncWarnings, each.warnings(builder)...)
		if each.overlaps(builder.Context) {
			inContext = append(inContext, each)
		}
	}
	to.Sync = syncOf(inContext, builder.Context)
	if to.Sync != nil && to.Sync.Check() != nil {
		to.SyncWarnings = append(to.SyncWarnings,
			fmt.Sprintf("%s: this service is not synced: %s", to.Place, to.Sync.Check()))
		to.Sync = nil
	}
	if slices.ContainsFunc(rules, func(each rule) bool { return len(each.Ignore) > 0 }) {
		to.Builder = withIgnored{Dockerfile: builder, rules: rules}
	}
}

func (r rule) overlaps(folder string) bool {
	return hostpath.IsWithin(folder, r.Path) || hostpath.IsWithin(r.Path, folder)
}

func (r rule) warnings(builder *build.Dockerfile) (warnings []string) {
	isWatched := r.overlaps(builder.Context)
	for _, named := range builder.Contexts {
		isWatched = isWatched || r.overlaps(named)
	}
	if !isWatched {
		warnings = append(warnings,
			fmt.Sprintf("%s: %s is not watched, since it is outside the build's context", r.place, r.Path))
	}
	if r.Action == types.WatchActionSyncExec || len(r.Exec.Command) > 0 {
		warnings = append(warnings,
			fmt.Sprintf("%s: devload does not honour exec, so it rolls %s out instead", r.place, r.Path))
	}
	return warnings
}

// syncOf lists what is synced. A path with any other action than sync is rolled out, which rebuilds and restarts.
func syncOf(rules []rule, context string) *livesync.Rules {
	// A later pattern wins, so a rule for a folder must follow any rule that ignores that folder.
	rules = slices.Clone(rules)
	slices.SortStableFunc(rules, func(a, b rule) int {
		return cmp.Or(len(a.Path)-len(b.Path), len(b.Ignore)-len(a.Ignore))
	})
	// A rule for the whole context is a fallback, and would otherwise undo every sync.
	isFallback := func(r rule) bool {
		return !r.onlySyncs() && hostpath.IsWithin(r.Path, context) && len(r.Include) == 0
	}
	// What every rule ignores arrives with the next save, and must not keep that from being synced.
	var synced livesync.Rules
	var ignored, rolledOut []string
	for _, each := range rules {
		switch {
		case each.onlySyncs():
			if !slices.ContainsFunc(rules, isFallback) {
				each.Ignore = nil
			}
			synced.Patterns = append(synced.Patterns, each.patterns(context)...)
			synced.Places = append(synced.Places, each.placeIn(context))
		case isFallback(each):
			ignored = append(ignored, each.ignoredOnly(context)...)
		default:
			rolledOut = append(rolledOut, inverted(each.patterns(context))...)
		}
	}
	if synced.Patterns == nil {
		return nil
	}
	synced.Patterns = slices.Concat(synced.Patterns, ignored, rolledOut)
	return &synced
}

// patterns match what the rule takes. They start at the context.
func (r rule) patterns(context string) []string {
	included := r.Include
	if len(included) == 0 {
		included = []string{"."}
	}
	var patterns []string
	for _, written := range slices.Concat(included, inverted(r.Ignore)) {
		rest, isException := strings.CutPrefix(written, "!")
		pattern := startingAt(context, r.Path, rest)
		if pattern != "" && isException {
			pattern = "!" + pattern
		}
		if pattern != "" {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

// ignoredOnly returns patterns that match only what the rule ignores. They start at the context.
func (r rule) ignoredOnly(context string) []string {
	isException := func(pattern string) bool { return strings.HasPrefix(strings.TrimSpace(pattern), "!") }
	if len(r.Ignore) == 0 || slices.ContainsFunc(r.Ignore, isException) {
		return nil
	}
	r.Include, r.Ignore = r.Ignore, nil
	return r.patterns(context)
}

func inverted(patterns []string) (opposite []string) {
	for _, each := range patterns {
		rest, isException := strings.CutPrefix(strings.TrimSpace(each), "!")
		if !isException {
			rest = "!" + rest
		}
		opposite = append(opposite, rest)
	}
	return opposite
}

// startingAt rewrites a pattern that starts at a folder so that it starts at the context.
// It returns nothing if the pattern cannot match in the context.
func startingAt(context, folder, pattern string) string {
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(folder, pattern)
	}
	parts := strings.Split(filepath.ToSlash(filepath.Clean(pattern)), "/")
	for step := range strings.SplitSeq(filepath.ToSlash(context), "/") {
		if len(parts) == 0 || parts[0] == "**" {
			break
		}
		if matches, _ := path.Match(parts[0], step); !matches && parts[0] != step {
			return ""
		}
		parts = parts[1:]
	}
	return cmp.Or(strings.Join(parts, "/"), "**")
}

func (r rule) placeIn(context string) livesync.Place {
	if below, _ := filepath.Rel(r.Path, context); filepath.IsLocal(below) {
		return livesync.Place{Pattern: "**", Dest: path.Join(r.Target, filepath.ToSlash(below))}
	}
	folder := startingAt(context, r.Path, ".")
	return livesync.Place{Pattern: folder, Strip: folder, Dest: r.Target}
}

// withIgnored keeps dev from acting on what a rule ignores, unless another rule takes it.
// The build still reads those files, so they arrive with the next save.
type withIgnored struct {
	*build.Dockerfile
	rules []rule
}

func (w withIgnored) Inputs(ctx context.Context, afterFailure bool) build.Inputs {
	inputs := w.Dockerfile.Inputs(ctx, afterFailure)
	inputs.Mutes = w.isIgnored
	for _, each := range w.rules {
		inputs.Rules += fmt.Sprintf("%q %q %q\n", each.Path, each.Include, each.Ignore)
	}
	return inputs
}

func (w withIgnored) isIgnored(path string, isFolder bool) bool {
	return slices.ContainsFunc(w.rules, func(each rule) bool { return each.ignores(path, isFolder) }) &&
		!slices.ContainsFunc(w.rules, func(each rule) bool { return each.takes(path, isFolder) })
}

func (w withIgnored) Unwrap() (build.Builder, []string) {
	return w.Dockerfile, []string{"what its watch rules ignore, which you can list in .dockerignore"}
}
