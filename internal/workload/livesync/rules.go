package livesync

import (
	"fmt"
	"path"
	"strings"

	"github.com/moby/patternmatcher"
)

// Rules say which saves go into an image's running containers.
type Rules struct {
	// Patterns are paths of the context, written as in .dockerignore. Nil means all.
	Patterns []string
	// Places are where another tool's file says that the files go. The Dockerfile decides, so they serve for a warning.
	Places []Place
}

// Place puts the files that match Pattern in Dest, under their paths less the prefix Strip.
type Place struct{ Pattern, Strip, Dest string }

// Of returns where a path of the context goes.
func (p Place) Of(name string) string { return path.Join(p.Dest, strings.TrimPrefix(name, p.Strip)) }

// Check finds a pattern that cannot be read.
func (r Rules) Check() error {
	for _, pattern := range r.Patterns {
		if _, err := patternmatcher.MatchesOrParentMatches("file", []string{pattern}); err != nil {
			return fmt.Errorf("the pattern %q cannot be read: %w; write it as in .dockerignore", pattern, err)
		}
	}
	return nil
}
