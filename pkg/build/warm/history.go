package warm

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/pkg/event"
)

const (
	formatVersion = 1
	// mostStrikes is how many warm builds in a row may fail where a plain one succeeds. After that, each try would only
	// add to the wait.
	mostStrikes = 2
)

// History is what devload remembers of one Dockerfile's warm builds. If it is lost, the caches stay as they are.
type History struct {
	// Generation counts how often the caches have been given up.
	Generation int `json:"generation"`
	// Strikes counts the warm builds in a row that have failed for the caches' sake, with the Dockerfile Text.
	Strikes int           `json:"strikes"`
	Text    digest.Digest `json:"text"`
	// HasToldOfRebuild is true once the user has heard that go build runs without -a.
	HasToldOfRebuild bool `json:"hasToldOfRebuild"`

	family Family
	store  cache.Cache
}

// Family starts the ID of every cache mount that a Dockerfile has ever had.
type Family struct{ key digest.Digest }

// FamilyOf takes the places of the context and the Dockerfile. It reads nothing.
func FamilyOf(context, dockerfile string) Family {
	return Family{digest.FromString(fmt.Sprintf("warm %d\n%s\n%s", formatVersion, context, dockerfile))}
}

func (f Family) String() string { return "devload-" + f.key.Encoded()[:16] }

// Recall takes the Dockerfile's text.
func (f Family) Recall(ctx context.Context, text []byte) *History {
	h := &History{family: f}
	if store, err := cache.Writable(event.Drop(ctx, event.Warning)); err == nil { // The build record warns of it.
		h.store = store
		_ = json.Unmarshal(h.store.Recall(h.family.key), h) // A first build has none.
	}
	if now := digest.FromBytes(text); h.Text != now {
		h.Text, h.Strikes = now, 0
	}
	return h
}

// ID is the value for Options.ID.
func (h *History) ID() string { return fmt.Sprint(h.family, "-", h.Generation) }

// HasGivenUp reports whether builds stay plain until the Dockerfile changes.
func (h *History) HasGivenUp() bool { return h.Strikes >= mostStrikes }

// Strike notes a warm build that has failed where a plain one succeeded. The next one starts with empty caches.
func (h *History) Strike() {
	h.Strikes++
	h.Generation++
	h.save()
}

// Succeed notes a warm build that has worked. It reports whether the user has yet to hear of a dropped -a.
func (h *History) Succeed(log *Log) (tellOfRebuild bool) {
	tellOfRebuild = log.DroppedRebuild && !h.HasToldOfRebuild
	if tellOfRebuild || h.Strikes > 0 {
		h.Strikes, h.HasToldOfRebuild = 0, h.HasToldOfRebuild || tellOfRebuild
		h.save()
	}
	return tellOfRebuild
}

func (h *History) save() {
	if data, err := json.Marshal(h); err == nil && h.store.Folder != "" {
		_ = h.store.Remember(h.family.key, data) // Without it, the next build only repeats this one's try.
	}
}
