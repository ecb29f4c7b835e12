package dockerfile

import (
	"path"
	"slices"
	"strings"
)

// Route is a place to which COPY and ADD instructions may carry a path of the context.
// Only the image can show whether a file is there, since a destination may be a file's new name or its folder.
type Route struct {
	// Path is relative if it starts at the working folder of a base image that was not at hand.
	Path string
	Line int // Of the instruction that puts it there.

	mayBeCovered bool // A later instruction of the stage may put something else there.
}

// Routes follows a path of the context through the stages, and returns its places in the image.
// isOnlyCopied is true if nothing else can read it on the way, or take its place before the image's own stages.
func (r *Reading) Routes(name string) (routes []Route, isOnlyCopied bool) {
	t := tracer{name: name, routes: map[*Stage][]Route{}}
	for _, stage := range r.Stages {
		routes = slices.Clone(t.routes[stage.Base.Stage])
		for _, step := range stage.Steps {
			routes = t.follow(routes, step)
		}
		t.routes[stage] = routes
	}
	return routes, !t.isInDoubt // The target is the last of the stages.
}

type tracer struct {
	name      string
	routes    map[*Stage][]Route
	isInDoubt bool
}

// follow returns a stage's routes after one more step.
func (t *tracer) follow(routes []Route, step Step) []Route {
	if step.Kind == Workdir {
		return routes
	}
	var offered []Route
	for _, from := range step.From {
		offered = append(offered, t.routes[from.Stage]...)
	}
	isTaken := step.Sources.Covers(t.name)
	if step.Kind == Run {
		t.isInDoubt = t.isInDoubt || isTaken || len(routes)+len(offered) > 0
		return routes
	}
	for i, each := range routes {
		isBelow := !path.IsAbs(step.Dest) || Source(Split(step.Dest)).Covers(strings.TrimPrefix(each.Path, "/"))
		routes[i].mayBeCovered = each.mayBeCovered || isBelow
	}
	if step.IsGuess || step.HasExtras || step.Dest == "" {
		t.isInDoubt = t.isInDoubt || isTaken || len(offered) > 0
	}
	added := step.routesOf(t.name, step.Sources)
	for _, each := range offered {
		taken := step.routesOf(strings.TrimPrefix(each.Path, "/"), step.FromSources)
		t.isInDoubt = t.isInDoubt || !path.IsAbs(each.Path) || each.mayBeCovered && len(taken) > 0
		added = append(added, taken...)
	}
	// One source of a step may put a file where another has.
	sources := slices.Concat(step.Sources, step.FromSources)
	t.isInDoubt = t.isInDoubt || len(added) > 0 && (len(sources) > 1 || sources[0].HasWildcard())
	return append(routes, added...)
}

// routesOf returns where a COPY or an ADD with these sources may put a path.
func (s Step) routesOf(name string, sources Sources) (routes []Route) {
	add := func(below ...string) {
		routes = append(routes, Route{Path: path.Join(s.Dest, path.Join(below...)), Line: s.Line})
	}
	parts := Split(name)
	for _, from := range sources {
		switch {
		case s.Dest == "" || !from.Covers(name):
			continue
		case len(parts) > len(from):
			add(parts[len(from):]...)
		default:
			add()
			add(path.Base(name))
		}
		if s.HasExtras {
			add(parts...) // As with --parents.
		}
	}
	return routes
}
