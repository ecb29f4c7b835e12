package loaders

import (
	"context"
	"io"
	"strings"

	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/event"
)

// reportProgress returns the function that emits the progress of some images, which travel to a node together.
func reportProgress(ctx context.Context, node string, targets []*target) func(sent, total int64) {
	about := event.Event{Kind: event.Progress, Node: node}
	var names []string
	for _, t := range targets {
		about.Image = string(t.image.Name)
		names = append(names, t.image.Name.Short())
	}
	if len(names) > 1 {
		about.Image, about.Text = "", strings.Join(names, ", ")
	}
	return func(sent, total int64) {
		now := about
		now.Sent, now.Total = sent, total
		event.Emit(ctx, now)
	}
}

// commit sends the layers, and has the images unpacked under their content references alone.
func (j *job) commit(ctx context.Context, transaction store.Transaction, stream *layerStream) error {
	defer stream.receiver.Close()
	batch := store.Batch{Copies: j.copies, Unnamed: j.isAhead()}
	progress := &meter{shared: j.loader.traffic[j.node], report: reportProgress(ctx, j.node.Name, j.pending())}
	for _, t := range j.pending() {
		if t.action.writeRef {
			batch.Images = append(batch.Images, t.storeImage())
		}
		batch.Deltas = append(batch.Deltas, t.storeDeltas(progress)...)
		for _, position := range t.action.layers {
			progress.toUnpack += t.content.Layers[position].Size
		}
	}
	if len(batch.Images) == 0 {
		return nil
	}
	defer event.StartStep(ctx, j.node.Name, "send")()
	ctx, progress.watch = j.node.Watch(ctx)
	defer progress.watch.Stop()
	for _, each := range batch.Deltas {
		progress.total += each.Blob.Size
	}
	for _, each := range stream.layers {
		progress.total += each.size()
		send := func(to io.Writer) error { return stream.send(ctx, each, to, progress) }
		batch.Layers = append(batch.Layers, ociarchive.Layer{Digest: each.digest(), Size: each.size(), Copy: send})
	}
	defer j.loader.traffic[j.node].join(progress.total)()
	progress.advance(0)
	if len(batch.Copies) > 0 {
		progress.allowUnpacking() // With ctr, the copies come before anything is sent.
	}
	if err := transaction.Commit(ctx, batch); err != nil {
		return err
	}
	for _, t := range j.pending() {
		t.countDeltas()
		t.countCopies()
	}
	return nil
}

func (s *layerStream) send(ctx context.Context, next layer, to io.Writer, progress *meter) error {
	report := &next.target.report
	if err := s.receiver.Copy(ctx, meteredWriter{to, report, progress}, next.source); err != nil {
		return err
	}
	report.LayersSent++
	report.LayersPresent--
	return nil
}
