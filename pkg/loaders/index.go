package loaders

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/fanout"
	"github.com/devload/devload/internal/format/layertar"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/internal/delta"
)

// passingLayer is a layer on its way to the nodes, with what the index needs to list its files.
type passingLayer struct {
	source   int
	diffID   digest.Digest // Empty if the index has no use for the layer.
	size     int64
	isTop    bool
	position int
	image    string
}

// layersToIndex returns each layer in the shared order, or none if the index needs none of them. It includes the layers
// that the index does not need, since a reader that skipped one would run ahead, and read the rest by itself.
func (l *Loader) layersToIndex(jobs []*job, streams []*layerStream) []passingLayer {
	var passing []passingLayer
	hasUse := false
	for i, stream := range streams {
		if !jobs[i].takesDeltas() {
			continue
		}
		for _, each := range stream.layers {
			next := l.describeForIndex(each, jobs[i].before)
			passing = append(passing, next)
			hasUse = hasUse || next.diffID != ""
		}
	}
	if !hasUse {
		return nil
	}
	// Where nodes differ on a layer, the entry that has a diff ID comes first, and stays.
	slices.SortFunc(passing, func(a, b passingLayer) int {
		return cmp.Or(a.source-b.source, cmp.Compare(b.diffID, a.diffID))
	})
	return slices.CompactFunc(passing, func(a, b passingLayer) bool { return a.source == b.source })
}

func (l *Loader) describeForIndex(sent layer, node store.State) passingLayer {
	t := sent.target
	next := passingLayer{source: sent.source, size: sent.size(), position: sent.position, image: t.image.Name.Short()}
	if t.wanted.Packed {
		return next
	}
	diffID := t.variant.DiffIDs[sent.position]
	next.isTop = sent.position == len(t.variant.DiffIDs)-1
	switch {
	case next.isTop && sent.size() < delta.SmallestBlob, t.unfitBases[sent.position], l.index.HasList(diffID):
	case sent.position < delta.SystemLayers(t.content.Config) && !hasBuildOf(node, t.image.Name.Repository()):
		// Listing these would slow a first load.
		// But a system layer that is sent again for the same repository evidently does change.
	default:
		next.diffID = diffID
	}
	return next
}

func hasBuildOf(node store.State, repository string) bool {
	for name := range node.Names {
		if strings.HasPrefix(name, repository+":") {
			return true
		}
	}
	return false
}

// indexLayers has the index list the layers from the same read that feeds the nodes.
func (l *Loader) indexLayers(ctx context.Context, passing []passingLayer, receiver *fanout.Receiver) {
	defer receiver.Close()
	defer event.StartStep(ctx, "", "index")()
	for _, each := range passing {
		reader, writer := io.Pipe()
		copied := make(chan error, 1)
		go func() {
			err := receiver.Copy(ctx, writer, each.source)
			_ = writer.CloseWithError(err)
			copied <- err
		}()
		var listErr error
		if each.diffID != "" {
			listErr = l.index.Add(layertar.Blob{Reader: reader, Size: each.size, DiffID: each.diffID}, each.isTop)
		}
		_, _ = io.Copy(io.Discard, reader) // A failure of the read comes from copied.
		if err := <-copied; err != nil {
			return // The nodes report it.
		}
		each.explain(ctx, listErr)
	}
}

// explain says why the layer has not been listed, if so.
func (p passingLayer) explain(ctx context.Context, failure error) {
	if failure != nil {
		event.Detailf(ctx, "layer %d of %s cannot be the base of a later delta: %s", p.position+1, p.image, failure)
	}
}

// rememberBases notes the large layers that the jobs' nodes now have whole.
func (l *Loader) rememberBases(ctx context.Context, jobs []*job) {
	byName := map[image.Name][]delta.Base{}
	for _, j := range jobs {
		if !j.takesDeltas() {
			continue
		}
		for _, t := range j.targets {
			byName[t.image.Name] = append(byName[t.image.Name], l.basesIn(t, j)...)
		}
	}
	for name, bases := range byName {
		if err := l.index.Remember(name, bases); err != nil {
			event.Detailf(ctx, "the next load of %s cannot use deltas: %s", name.Short(), err)
		}
	}
}

func (l *Loader) basesIn(t *target, j *job) []delta.Base {
	if !t.hasSucceeded() || t.content == nil {
		return nil
	}
	var bases []delta.Base
	for position, diffID := range t.variant.DiffIDs {
		_, hasDelta := t.deltas[position]
		isLarge := t.content.Layers[position].Size >= delta.SmallestBlob
		if isLarge && !hasDelta && !t.cameAsDelta(position, j.before) && l.index.MayList(diffID) {
			bases = append(bases, t.variant.DiffIDs[:position+1])
		}
	}
	return bases
}
