package noderuntime

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/driver/ociarchive"
)

// EngineDriver is Docker or podman, through its API or its program.
type EngineDriver interface {
	// Images describes at least those of the references that exist, or with none, all.
	Images(ctx context.Context, references []string) ([]engine.Image, error)
	Load(ctx context.Context, size int64, archive func(io.Writer) error) error
	Tag(ctx context.Context, source, name string) error
	Untag(ctx context.Context, name string) error
	// Volumes lists at least those whose names hold the text.
	Volumes(ctx context.Context, text string) ([]string, error)
	CreateVolume(ctx context.Context, name string) error
	RemoveVolume(ctx context.Context, name string) error
	Close()
}

// Engine is a runtime whose images are in Docker (cri-dockerd) or in podman's store (CRI-O).
type Engine struct {
	Driver EngineDriver
	// WholeImages is for podman, which reads every layer of an archive.
	WholeImages bool

	seen []engine.Image // By the last survey.
}

// Close implements Runtime.
func (e *Engine) Close() { e.Driver.Close() }

// Survey implements Runtime.
func (e *Engine) Survey(ctx context.Context, wanted []Wanted) (has Holdings, err error) {
	var references []string
	for _, w := range wanted {
		if strings.Contains(w.Name, "@") {
			return has, fmt.Errorf("its runtime gives an image a digest only by pulling it, so %s cannot be loaded; "+
				"give it a tag with `devload load --as NAME`", w.Name)
		}
		references = append(references, w.Name, w.Ref, w.ID.String())
	}
	has = Holdings{Names: map[string]digest.Digest{}, Chains: Digests{}, WholeImages: e.WholeImages}
	if e.seen, err = e.Driver.Images(ctx, references); err != nil {
		return has, failed("list the images", err)
	}
	for _, image := range e.seen {
		names, id := fullNames(image), image.ID
		if image.Store == engine.ContainerdStore {
			// Such an engine does not tell the config digest, but a content reference only ever means one.
			has.WholeImages = true
			if at := slices.IndexFunc(wanted, func(w Wanted) bool { return slices.Contains(names, w.Ref) }); at >= 0 {
				id = wanted[at].ID
			}
		}
		for _, name := range names {
			has.Names[name] = id
		}
		for _, chain := range identity.ChainIDs(slices.Clone(image.DiffIDs)) {
			has.Chains[chain] = true
		}
	}
	// There, an image is stored by its blobs: layers that another image has unpacked are not enough.
	if has.WholeImages {
		has.Chains = chainsOfWanted(e.seen, wanted)
	}
	return has, nil
}

func chainsOfWanted(images []engine.Image, wanted []Wanted) Digests {
	chains := Digests{}
	for _, image := range images {
		if slices.ContainsFunc(wanted, func(w Wanted) bool { return slices.Contains(fullNames(image), w.Ref) }) {
			for _, chain := range identity.ChainIDs(slices.Clone(image.DiffIDs)) {
				chains[chain] = true
			}
		}
	}
	return chains
}

func fullNames(image engine.Image) (names []string) {
	for _, tag := range image.Tags {
		if named, err := reference.ParseDockerRef(tag); err == nil {
			names = append(names, named.String())
		}
	}
	return names
}

// Blobs implements Runtime. An engine takes no layer from an earlier archive.
func (*Engine) Blobs(context.Context) (Digests, error) { return Digests{}, nil }

// Import implements Runtime.
func (e *Engine) Import(ctx context.Context, archive ociarchive.Archive) error {
	err := e.Driver.Load(ctx, archive.DockerSize(), archive.WriteDocker)
	if err != nil && strings.Contains(err.Error(), "no such file or directory") && strings.Contains(err.Error(), "blobs/") {
		err = layerMissing(err)
	}
	return failed("load the image", err)
}

// Name implements Runtime.
func (e *Engine) Name(ctx context.Context, images []ociarchive.Image) error {
	for _, image := range images {
		if err := e.Driver.Tag(ctx, image.Ref, image.Name); err != nil {
			return failed("name the image", err)
		}
	}
	return nil
}

// Records implements Runtime, from the last survey.
func (e *Engine) Records(context.Context) (records []Record, _ error) {
	for _, image := range e.seen {
		for _, name := range fullNames(image) {
			records = append(records, Record{Name: name, Target: image.ID})
		}
	}
	return records, nil
}

// Remove implements Runtime.
func (e *Engine) Remove(ctx context.Context, names []string) error {
	for _, name := range names {
		if err := e.Driver.Untag(ctx, name); err != nil {
			return failed("remove "+name, err)
		}
	}
	return nil
}
