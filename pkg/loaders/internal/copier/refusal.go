package copier

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cache"
)

const (
	// refusalsFolder holds the format's version in its name.
	refusalsFolder = "refusals-v1"
	// refusalLife lets an engine whose settings have changed have another try.
	refusalLife = 24 * time.Hour
)

// note is the name of a file in the cache that says why a helper could not copy. It may be lost at any time.
type note string

// refusalNote names the note for all that a helper's start depends on.
func refusalNote(circumstances ...any) note {
	return note(digest.FromString(fmt.Sprintln(circumstances...)).Encoded())
}

func (n note) pathIn(place cache.Place) string { return place.Join(refusalsFolder, string(n)) }

// read returns the refusal, or nil.
func (n note) read() error {
	place, written := cache.Newest(n.pathIn)
	if place == "" || time.Since(written) > refusalLife {
		return nil
	}
	reason, _ := os.ReadFile(n.pathIn(place)) // The note counts even without its reason.
	return fmt.Errorf("as an earlier load has found, %s", reason)
}

// write needs no result, since the loss of a note only costs another try.
func (n note) write(refusal error) {
	trimmer := cache.Trimmer{Limit: 1 << 20, LeastSize: 4 << 10}
	_ = cache.WriteFile(refusalsFolder, string(n), []byte(refusal.Error()), trimmer)
}

// isLasting reports whether a helper's start has failed for a cause that the next one would meet too.
func isLasting(ctx context.Context, err error) bool {
	if err == nil || ctx.Err() != nil {
		return false
	}
	wasRemoved := errors.Is(err, errEnded) || errdefs.IsNotFound(err) || errdefs.IsConflict(err)
	isDiskFull := strings.Contains(err.Error(), "no space left on device")
	isOfImage := strings.HasPrefix(err.Error(), unfitImage)
	return !wasRemoved && !isDiskFull && !isOfImage && problem.CodeOf(err) != problem.EngineUnreachable
}
