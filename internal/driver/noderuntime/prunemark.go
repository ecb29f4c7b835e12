package noderuntime

import (
	"context"
	"crypto/rand"
	"io"
	"slices"
	"strings"

	leasesapi "github.com/containerd/containerd/api/services/leases/v1"

	"github.com/devload/devload/internal/driver/ociarchive"
)

// PruneMark shows every load on a node that a prune is removing names there.
type PruneMark string

const pruneMarkPrefix = "devload-prune-"

// NewPruneMark returns a mark that no other prune has.
func NewPruneMark() PruneMark { return PruneMark(pruneMarkPrefix + strings.ToLower(rand.Text())) }

// PruneMarker keeps marks in the runtime itself, which is all that loads and prunes
// of different users, machines and routes have in common.
type PruneMarker interface {
	PruneMarks(ctx context.Context) ([]PruneMark, error)
	AddPruneMark(ctx context.Context, mark PruneMark) error
	RemovePruneMark(ctx context.Context, mark PruneMark) error
}

const (
	listMarksStep  = "look for a prune"
	addMarkStep    = "announce the prune"
	removeMarkStep = "remove the mark of a prune"
)

func pruneMarksAmong(names []string) (marks []PruneMark) {
	for _, name := range names {
		if strings.HasPrefix(name, pruneMarkPrefix) {
			marks = append(marks, PruneMark(name))
		}
	}
	return marks
}

// PruneMarks implements PruneMarker. In containerd, a mark is a lease that holds nothing.
func (s *Socket) PruneMarks(ctx context.Context) ([]PruneMark, error) {
	var ids []string
	err := s.call(ctx, listMarksStep, func(ctx context.Context, api *api) error {
		listed, err := api.leases.List(ctx, &leasesapi.ListRequest{})
		for _, lease := range listed.GetLeases() {
			ids = append(ids, lease.GetID())
		}
		return err
	})
	return pruneMarksAmong(ids), err
}

// AddPruneMark implements PruneMarker.
func (s *Socket) AddPruneMark(ctx context.Context, mark PruneMark) error {
	return s.call(ctx, addMarkStep, func(ctx context.Context, api *api) error { return api.createLease(ctx, string(mark)) })
}

// RemovePruneMark implements PruneMarker.
func (s *Socket) RemovePruneMark(ctx context.Context, mark PruneMark) error {
	return s.call(ctx, removeMarkStep, func(ctx context.Context, api *api) error { return api.deleteLease(ctx, string(mark)) })
}

// PruneMarks implements PruneMarker.
func (c *Ctr) PruneMarks(ctx context.Context) ([]PruneMark, error) {
	listed, err := c.run(ctx, listMarksStep, c.ctr("leases", "ls", "--quiet"))
	return pruneMarksAmong(strings.Fields(string(listed))), err
}

// AddPruneMark implements PruneMarker.
func (c *Ctr) AddPruneMark(ctx context.Context, mark PruneMark) error {
	_, err := c.run(ctx, addMarkStep, c.ctr("leases", "create", "--id", string(mark), "--expires", leaseLife.String()))
	return err
}

// RemovePruneMark implements PruneMarker.
func (c *Ctr) RemovePruneMark(ctx context.Context, mark PruneMark) error {
	_, err := c.run(ctx, removeMarkStep, c.ctr("leases", "rm", string(mark)))
	return err
}

// PruneMarks implements PruneMarker. Docker and podman have no leases, so there a mark is an empty volume.
func (e *Engine) PruneMarks(ctx context.Context) ([]PruneMark, error) {
	volumes, err := e.Driver.Volumes(ctx, pruneMarkPrefix)
	return pruneMarksAmong(volumes), failed(listMarksStep, err)
}

// AddPruneMark implements PruneMarker.
func (e *Engine) AddPruneMark(ctx context.Context, mark PruneMark) error {
	return failed(addMarkStep, e.Driver.CreateVolume(ctx, string(mark)))
}

// RemovePruneMark implements PruneMarker.
func (e *Engine) RemovePruneMark(ctx context.Context, mark PruneMark) error {
	return failed(removeMarkStep, e.Driver.RemoveVolume(ctx, string(mark)))
}

// PruneMarks implements PruneMarker. In krustlet's store, a mark is an empty module in a folder that no name leads to.
func (k *Krustlet) PruneMarks(ctx context.Context) ([]PruneMark, error) {
	folders, err := k.Files.List(ctx)
	folders = slices.DeleteFunc(folders, func(folder string) bool { return strings.Contains(folder, "/") })
	return pruneMarksAmong(folders), failed(listMarksStep, err)
}

// AddPruneMark implements PruneMarker.
func (k *Krustlet) AddPruneMark(ctx context.Context, mark PruneMark) error {
	empty := ociarchive.Layer{Copy: func(io.Writer) error { return nil }}
	return failed(addMarkStep, k.Files.Put(ctx, string(mark), empty))
}

// RemovePruneMark implements PruneMarker.
func (k *Krustlet) RemovePruneMark(ctx context.Context, mark PruneMark) error {
	return failed(removeMarkStep, k.Files.Remove(ctx, string(mark)))
}
