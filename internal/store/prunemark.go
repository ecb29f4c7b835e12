package store

import (
	"context"
	"crypto/rand"
	"strings"
)

// PruneMark shows every load on a node that a prune is removing names there.
type PruneMark string

// PruneMarkPrefix starts every mark.
const PruneMarkPrefix = "devload-prune-"

// NewPruneMark returns a mark that no other prune has.
func NewPruneMark() PruneMark { return PruneMark(PruneMarkPrefix + strings.ToLower(rand.Text())) }

// PruneMarker keeps marks in the runtime itself, which is all that loads and prunes
// of different users, machines and routes have in common.
type PruneMarker interface {
	PruneMarks(ctx context.Context) ([]PruneMark, error)
	AddPruneMark(ctx context.Context, mark PruneMark) error
	RemovePruneMark(ctx context.Context, mark PruneMark) error
}

// The steps of a PruneMarker, as its failures name them.
const (
	ListMarksStep  = "look for a prune"
	AddMarkStep    = "announce the prune"
	RemoveMarkStep = "remove the mark of a prune"
)

// PruneMarksAmong picks the marks from the names of a runtime's leases, volumes or folders.
func PruneMarksAmong(names []string) []PruneMark {
	var marks []PruneMark
	for _, name := range names {
		if strings.HasPrefix(name, PruneMarkPrefix) {
			marks = append(marks, PruneMark(name))
		}
	}
	return marks
}
