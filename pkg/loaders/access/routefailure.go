package access

import (
	"errors"
	"fmt"
	"slices"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/detect"
)

// deadEndError is the failure of a route that does lead to the node.
type deadEndError struct{ error }

func (d deadEndError) Unwrap() error { return d.error }

// elsewhereError says why a route that was only a guess does not lead to the node.
// It wraps nothing, so that it never decides the code of a load's failure.
type elsewhereError string

func (e elsewhereError) Error() string { return string(e) }

func elsewhere(format string, args ...any) error {
	return elsewhereError(fmt.Sprintf(format, args...))
}

func isElsewhere(err error) bool {
	_, is := errors.AsType[elsewhereError](err)
	return is
}

// onlyPodError means that only a pod is left to try, after these failures.
type onlyPodError struct{ failures routeFailures }

func (onlyPodError) Error() string { return "only a pod can reach it" }

// endsTheSearch reports whether err comes from a route that does lead to the node.
// Trying another route would only hide such a failure.
func endsTheSearch(err error) bool {
	_, deadEnd := errors.AsType[deadEndError](err)
	return deadEnd || problem.CodeOf(err) == problem.NodeFailed
}

// refusedError is the guard's refusal, with the reasons why the node did not count as near.
type refusedError struct {
	refusal error
	reasons routeFailures
}

func (r refusedError) Error() string {
	return errors.Join(append(r.explanation(), r.refusal)...).Error()
}

// explanation gives the reasons as mere text, so that the refusal decides the code.
func (r refusedError) explanation() (lines []error) {
	for _, line := range r.reasons.lines() {
		lines = append(lines, elsewhereError(line.Error()))
	}
	return lines
}

func (r refusedError) Unwrap() error { return r.refusal }

type routeFailure struct {
	via detect.Via
	err error
}

// routeFailures are the failures of one node's routes, in the order in which they were tried.
type routeFailures []routeFailure

func (f routeFailures) with(route detect.Route, err error) routeFailures {
	return append(f, routeFailure{route.Via, err})
}

// refusal returns the guard's own words, if it refused any of the routes.
func (f routeFailures) refusal() error {
	for _, failure := range f {
		refused, is := errors.AsType[refusedError](failure.err)
		if is {
			return refused.refusal
		}
	}
	return nil
}

// lines gives each reason once, after the name of its route. A refusal is replaced by the reasons for it.
func (f routeFailures) lines() (lines []error) {
	for _, failure := range f {
		more := []error{fmt.Errorf("route %s: %w", failure.via, failure.err)}
		refused, is := errors.AsType[refusedError](failure.err)
		if is {
			more = refused.explanation()
		}
		for _, line := range more {
			if !slices.ContainsFunc(lines, func(earlier error) bool { return earlier.Error() == line.Error() }) {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// join says why each route failed, and last, once, that the guard refused the rest.
func (f routeFailures) join() error {
	if len(f) == 1 && problem.CodeOf(f[0].err) != problem.NotAllowed {
		return f[0].err
	}
	return errors.Join(append(f.lines(), f.refusal())...)
}
