package loaders

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/fanout"
	"github.com/devload/devload/internal/store"
)

// layerStream is the layers that go to one node, in the order in which all nodes get them.
type layerStream struct {
	layers   []layer
	receiver *fanout.Receiver
}

// layer is one layer of a target.
type layer struct {
	target   *target
	position int // Its place in the image.
	source   int // Its place in the order that all nodes share.
}

func (l layer) digest() digest.Digest { return l.target.content.Layers[l.position].Digest }
func (l layer) size() int64           { return l.target.content.Layers[l.position].Size }

// opener captures the present content, since a job that tries again replaces the content while other nodes still read.
func (l layer) opener() fanout.Source {
	content := l.target.content
	return func(ctx context.Context) (io.ReadCloser, error) { return content.Open(ctx, l.position) }
}

func (s *layerStream) sources() []int {
	var sources []int
	for _, each := range s.layers {
		sources = append(sources, each.source)
	}
	return sources
}

// layersToSend lists each blob once, and none that the node holds packed, or gets by a delta or a copy.
func (j *job) layersToSend() []layer {
	var layers []layer
	taken := store.Digests{}
	for _, t := range j.pending() {
		for _, position := range t.action.layers {
			next := layer{target: t, position: position}
			_, hasDelta := t.deltas[position]
			hasOtherWay := hasDelta || j.isCopied(t.wanted.Chains[position]) || j.blobs[next.digest()]
			if !hasOtherWay && !taken[next.digest()] {
				taken[next.digest()] = true
				layers = append(layers, next)
			}
		}
	}
	return layers
}

// orderLayers returns a stream for each job, and the sources of all their layers in one shared order.
// The layers that most nodes lack come first, so that a node which lacks few is done before the others.
func orderLayers(jobs []*job) ([]*layerStream, []fanout.Source) {
	var streams []*layerStream
	distinct := map[digest.Digest]layer{}
	nodesLacking := map[digest.Digest]int{}
	for _, j := range jobs {
		stream := &layerStream{layers: j.layersToSend()}
		streams = append(streams, stream)
		for _, each := range stream.layers {
			distinct[each.digest()] = cmp.Or(distinct[each.digest()], each)
			nodesLacking[each.digest()]++
		}
	}
	ordered := slices.SortedFunc(maps.Values(distinct), func(a, b layer) int {
		return cmp.Or(
			cmp.Compare(nodesLacking[b.digest()], nodesLacking[a.digest()]),
			cmp.Compare(a.target.order, b.target.order),
			cmp.Compare(a.position, b.position),
		)
	})
	var sources []fanout.Source
	places := map[digest.Digest]int{}
	for place, each := range ordered {
		places[each.digest()] = place
		sources = append(sources, each.opener())
	}
	for _, stream := range streams {
		for i, each := range stream.layers {
			stream.layers[i].source = places[each.digest()]
		}
		slices.SortFunc(stream.layers, func(a, b layer) int { return cmp.Compare(a.source, b.source) })
	}
	return streams, sources
}
