package containerdtest

import (
	"context"
	"maps"
	"sync"
	"time"

	eventtypes "github.com/containerd/containerd/api/events"
	"github.com/containerd/containerd/v2/core/events"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/metadata"
	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"
)

// These labels are from internal/cri/labels/labels.go.
const (
	managedLabel = "io.cri-containerd.image"
	pinnedLabel  = "io.cri-containerd.pinned"
)

// defaultCRIDelay is longer than a daemon's, so that a client which does not wait for CRI is caught.
const defaultCRIDelay = 25 * time.Millisecond

// cri is the state of the CRI plugin. It keeps a cache of the image records, which it updates on their
// events (internal/cri/server/events.go), so it learns of every change only after the client's call has returned.
type cri struct {
	snapshotRoot string
	db           *metadata.DB
	wake         chan struct{}
	updating     sync.Mutex // Held while events are handled, so that they are handled in order.

	mu      sync.Mutex
	delay   time.Duration
	changed []string            // The names whose events have not been handled.
	cache   map[string]criImage // By name.
	podUIDs []string
}

// criImage is what CRI remembers of one name (internal/cri/store/image/image.go).
type criImage struct {
	id     digest.Digest
	record images.Image
}

func newCRI(snapshotRoot string) *cri {
	return &cri{
		snapshotRoot: snapshotRoot,
		wake:         make(chan struct{}, 1),
		delay:        defaultCRIDelay,
		cache:        map[string]criImage{},
	}
}

// SetCRIDelay sets how long CRI takes to learn of later changes to the images.
func (s *Server) SetCRIDelay(delay time.Duration) {
	s.cri.mu.Lock()
	defer s.cri.mu.Unlock()
	s.cri.delay = delay
}

// SyncCRI makes CRI learn of all changes so far, whatever its delay is.
func (s *Server) SyncCRI(ctx context.Context) { s.cri.handleEvents(ctx) }

// Publish takes the events of the metadata store.
func (c *cri) Publish(_ context.Context, _ string, event events.Event) error {
	var name string
	switch event := event.(type) {
	case *eventtypes.ImageCreate:
		name = event.GetName()
	case *eventtypes.ImageUpdate:
		name = event.GetName()
	case *eventtypes.ImageDelete:
		name = event.GetName()
	default:
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed = append(c.changed, name)
	select {
	case c.wake <- struct{}{}:
	default:
	}
	return nil
}

func (c *cri) start(db *metadata.DB) (stop func()) {
	c.db = db
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for c.awaitEvents(ctx) {
			c.handleEvents(ctx)
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// awaitEvents returns true once an event has come and the delay has passed, and false if ctx ends first.
func (c *cri) awaitEvents(ctx context.Context) bool {
	select {
	case <-c.wake:
	case <-ctx.Done():
		return false
	}
	c.mu.Lock()
	delay := c.delay
	c.mu.Unlock()
	select {
	case <-time.After(delay):
		return true
	case <-ctx.Done():
		return false
	}
}

func (c *cri) handleEvents(ctx context.Context) {
	c.updating.Lock()
	defer c.updating.Unlock()
	c.mu.Lock()
	names := c.changed
	c.changed = nil
	c.mu.Unlock()
	for _, name := range names {
		_ = c.updateImage(inNamespace(ctx), name) // CRI only logs a failure, and keeps what it knew of the name.
	}
}

// updateImage follows UpdateImage in internal/cri/server/images/image_pull.go. It reads only the manifest and
// the config, so CRI also lists an image whose layers are missing or are not unpacked.
func (c *cri) updateImage(ctx context.Context, name string) error {
	record, err := metadata.NewImageStore(c.db).Get(ctx, name)
	if errdefs.IsNotFound(err) {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.cache, name)
		return nil
	}
	if err != nil {
		return err
	}
	config, err := record.Config(ctx, c.db.ContentStore(), platforms.All)
	if err != nil {
		return err
	}
	if _, err := images.RootFS(ctx, c.db.ContentStore(), config); err != nil {
		return err
	}
	if record.Labels[managedLabel] != "managed" {
		if err := c.manage(ctx, record, config.Digest); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cache[name] = criImage{id: config.Digest, record: record}
	return nil
}

// manage labels a record that CRI sees for the first time, and adds a record that is named by the image's ID.
// That second record keeps the image from the collector after its other names have gone.
func (c *cri) manage(ctx context.Context, record images.Image, id digest.Digest) error {
	store := metadata.NewImageStore(c.db)
	labels := map[string]string{managedLabel: "managed"}
	byID := images.Image{Name: id.String(), Target: record.Target, Labels: labels}
	_, err := store.Create(ctx, byID)
	if errdefs.IsAlreadyExists(err) {
		_, err = store.Update(ctx, byID, "target")
	}
	if err != nil {
		return err
	}
	// containerd writes the target again too. That can undo a concurrent move, which would make tests flaky.
	record.Labels = labels
	_, err = store.Update(ctx, record, "labels."+managedLabel)
	return err
}

func (c *cri) cachedImages() map[string]criImage {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.cache)
}
