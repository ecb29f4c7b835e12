package containerd

import (
	"context"
	"maps"
	"slices"
)

// blobReader finds a handler whose snapshotter is not CRI's own. When a container of that handler is made,
// containerd unpacks the image again, from its blobs.
func (s criSettings) blobReader(snapshotter string) string {
	for _, name := range slices.Sorted(maps.Keys(s.Containerd.Runtimes)) {
		own := s.Containerd.Runtimes[name].Snapshotter
		if own != "" && own != snapshotter {
			return name
		}
	}
	return ""
}

// BlobReader implements store.BlobKeeper.
func (a *API) BlobReader(ctx context.Context) (string, error) {
	settings, err := a.criSettings(ctx)
	return settings.blobReader(a.snapshotter), err
}

// BlobReader implements store.BlobKeeper. It reads containerd's files, since a start of crictl costs ten times as much.
func (c *Ctr) BlobReader(ctx context.Context) (string, error) {
	settings, err := c.settings(ctx)
	return settings.runtimes().blobReader(c.snapshotter), err
}
