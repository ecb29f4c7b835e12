package loop

import (
	"maps"
	"time"
)

const (
	// A file is restless once it has kept changing for restlessAfter, with no pause of restlessPause.
	restlessAfter = 5 * time.Second
	restlessPause = 3 * time.Second
	// mostRestless bounds the files that are followed. Many changes at once are a checkout, and not a log.
	mostRestless = 100
	// mostNamed bounds the notes, for a program that writes under ever new names.
	mostNamed = 5
)

// restlessFiles finds the files that never rest, such as a log. Their changes must not cut every round short.
type restlessFiles struct {
	streaks map[string]streak
	named   map[string]bool
}

type streak struct{ first, last time.Time }

// note takes paths that have just changed, and returns the restless ones.
func (r *restlessFiles) note(paths []string) (restless []string) {
	now := time.Now()
	if r.streaks == nil {
		r.streaks = map[string]streak{}
	}
	maps.DeleteFunc(r.streaks, func(_ string, each streak) bool { return now.Sub(each.last) >= restlessPause })
	for _, path := range paths {
		known, isKnown := r.streaks[path]
		if !isKnown && len(r.streaks) >= mostRestless {
			continue
		}
		if !isKnown {
			known.first = now
		}
		r.streaks[path] = streak{first: known.first, last: now}
		if now.Sub(known.first) >= restlessAfter {
			restless = append(restless, path)
		}
	}
	return restless
}

// isNewlyNamed is true only once for a path.
func (r *restlessFiles) isNewlyNamed(path string) bool {
	if r.named[path] || len(r.named) >= mostNamed {
		return false
	}
	if r.named == nil {
		r.named = map[string]bool{}
	}
	r.named[path] = true
	return true
}
