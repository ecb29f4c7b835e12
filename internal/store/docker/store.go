// Package docker is the store of a node whose runtime is Docker, through cri-dockerd.
// It drives the engine's API or the docker program, and podman's program answers the same commands.
package docker

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/store"
)

// client is an engine, through its API or its program.
type client interface {
	// Images describes at least the referenced images that exist. With no references, it describes all images.
	Images(ctx context.Context, references []string) ([]engine.Image, error)
	Load(ctx context.Context, size int64, archive func(io.Writer) error) error
	Tag(ctx context.Context, source, name string) error
	Untag(ctx context.Context, name string) error
	// Volumes lists at least the volumes whose names contain the text.
	Volumes(ctx context.Context, text string) ([]string, error)
	CreateVolume(ctx context.Context, name string) error
	RemoveVolume(ctx context.Context, name string) error
}

// Store is the images of an engine.
type Store struct {
	client  client
	runtime string // Its name in messages.
	// wholeImages is for an engine that reads every layer of an archive, even one that it has.
	wholeImages bool
	// isUsers marks the user's own engine, in which the images to load may be already.
	isUsers bool
}

// Capabilities implements store.Store.
func (*Store) Capabilities() store.Capabilities { return store.Capabilities{} }

// Close implements store.Store.
func (*Store) Close() {}

// Probe implements store.Store.
func (s *Store) Probe(ctx context.Context, wanted []store.Wanted) (store.State, error) {
	var references []string
	for _, image := range wanted {
		if strings.Contains(image.Name, "@") {
			return store.State{}, fmt.Errorf("its runtime gives an image a digest only by pulling it, "+
				"so %s cannot be loaded; give it a tag with `devload load --as NAME`", image.Name)
		}
		references = append(references, image.Name, image.Ref, image.ID.String())
	}
	images, err := s.client.Images(ctx, references)
	if err != nil {
		return store.State{}, store.Failed("list the images", err)
	}
	keepsBlobs := func(image engine.Image) bool { return image.Store == engine.ContainerdStore }
	state := store.NewState()
	state.WholeImages = s.wholeImages || slices.ContainsFunc(images, keepsBlobs)
	for _, image := range images {
		names := fullNames(image)
		at := slices.IndexFunc(wanted, func(each store.Wanted) bool { return slices.Contains(names, each.Ref) })
		isWanted := at >= 0
		id := image.ID
		if isWanted && keepsBlobs(image) {
			// Such an engine does not report the config digest, but a content reference only ever means one image.
			id = wanted[at].ID
		}
		for _, name := range names {
			state.Names[name] = id
		}
		// An engine that takes only whole images cannot use the layers of another image.
		if isWanted || !state.WholeImages {
			for _, chain := range store.ChainIDs(image.DiffIDs) {
				state.Chains[chain] = true
			}
		}
	}
	return state, nil
}

func fullNames(image engine.Image) []string {
	var names []string
	for _, tag := range image.Tags {
		named, err := reference.ParseDockerRef(tag)
		if err == nil {
			names = append(names, named.String())
		}
	}
	return names
}

// Begin implements store.Store.
func (s *Store) Begin(before store.State) store.Transaction { return store.BeginImport(s, before) }

// Import implements store.Importer.
func (s *Store) Import(ctx context.Context, batch store.Batch) error {
	// The user may push any name in their own engine.
	for _, image := range batch.Images {
		if err := ociarchive.RefusePatchBuild(image.Config); err != nil && s.isUsers {
			return fmt.Errorf("put %s in your engine: %w", image.Ref, err)
		}
	}
	archive := batch.Archive()
	err := s.client.Load(ctx, archive.DockerSize(), archive.WriteDocker)
	if isMissingBlob(err) {
		err = store.LayerMissing(err)
	}
	return store.Failed("load the image", err)
}

func isMissingBlob(err error) bool {
	return err != nil &&
		strings.Contains(err.Error(), "no such file or directory") &&
		strings.Contains(err.Error(), "blobs/")
}

// Tag implements store.Importer.
func (s *Store) Tag(ctx context.Context, images []store.Image) error {
	for _, image := range images {
		if err := s.client.Tag(ctx, image.Ref, image.Name); err != nil {
			return store.Failed("name the image", err)
		}
	}
	return nil
}

// TagSources implements store.SourceTagger.
func (s *Store) TagSources(ctx context.Context, wanted []store.Wanted) error {
	for _, image := range wanted {
		if !s.isUsers || image.EngineID == "" {
			continue
		}
		found, err := s.client.Images(ctx, []string{image.EngineID.String()})
		if err != nil {
			return err
		}
		if len(found) == 0 {
			continue // Its source is another engine.
		}
		for _, name := range []string{image.Ref, image.Name} {
			if err := s.client.Tag(ctx, found[0].ID.String(), name); err != nil {
				return err
			}
		}
	}
	return nil
}

// Pin implements store.Store.
func (s *Store) Pin(context.Context, []string) error {
	return fmt.Errorf("its runtime is %s, not containerd", s.runtime)
}

// Names implements store.Store.
func (s *Store) Names(ctx context.Context) ([]string, error) {
	records, err := s.List(ctx)
	return store.NamesOf(records), err
}

// List implements store.Store.
func (s *Store) List(ctx context.Context) ([]store.Record, error) {
	images, err := s.client.Images(ctx, nil)
	var records []store.Record
	for _, image := range images {
		for _, name := range fullNames(image) {
			records = append(records, store.Record{
				Name: name, ID: image.ID, Size: image.Size, Loaded: image.Tagged, Ours: store.IsRef(name),
			})
		}
	}
	return records, store.Failed("list the images", err)
}

// Remove implements store.Store.
func (s *Store) Remove(ctx context.Context, names []string) error {
	for _, name := range names {
		if err := s.client.Untag(ctx, name); err != nil {
			return store.Failed("remove "+name, err)
		}
	}
	return nil
}

// PruneMarks implements store.PruneMarker. An engine has no leases, so a mark is an empty volume.
func (s *Store) PruneMarks(ctx context.Context) ([]store.PruneMark, error) {
	volumes, err := s.client.Volumes(ctx, store.PruneMarkPrefix)
	return store.PruneMarksAmong(volumes), store.Failed(store.ListMarksStep, err)
}

// AddPruneMark implements store.PruneMarker.
func (s *Store) AddPruneMark(ctx context.Context, mark store.PruneMark) error {
	return store.Failed(store.AddMarkStep, s.client.CreateVolume(ctx, string(mark)))
}

// RemovePruneMark implements store.PruneMarker.
func (s *Store) RemovePruneMark(ctx context.Context, mark store.PruneMark) error {
	return store.Failed(store.RemoveMarkStep, s.client.RemoveVolume(ctx, string(mark)))
}
