package transfer

import (
	"context"
	"io"

	"github.com/devload/devload/internal/driver/ociarchive"
	"github.com/devload/devload/internal/driver/store"
	"github.com/devload/devload/internal/load/access"
	"github.com/devload/devload/internal/load/event"
	"github.com/devload/devload/internal/load/target"
	"github.com/devload/devload/internal/load/watchdog"
)

// commit sends the layers, and has the images unpacked under their content references alone.
func (j *job) commit(ctx context.Context, transaction store.Transaction, stream *layerStream) error {
	defer stream.receiver.Close()
	var batch store.Batch
	progress := &meter{node: j.node}
	for _, it := range j.pending() {
		if it.action.writeRef {
			batch.Images = append(batch.Images, it.storeImage())
		}
		for _, position := range it.action.layers {
			progress.toUnpack += it.content.Layers[position].Size
		}
	}
	if len(batch.Images) == 0 {
		return nil
	}
	defer j.node.Step("send")()
	ctx, progress.watch = j.node.Watch(ctx)
	defer progress.watch.Stop()
	for _, each := range stream.layers {
		progress.total += each.size()
		send := func(to io.Writer) error { return stream.send(ctx, each, to, progress) }
		batch.Layers = append(batch.Layers, ociarchive.Layer{Digest: each.digest(), Size: each.size(), Copy: send})
	}
	progress.advance(0)
	return transaction.Commit(ctx, batch)
}

func (s *layerStream) send(ctx context.Context, next layer, to io.Writer, progress *meter) error {
	outcome := &next.item.Outcome
	if err := s.receiver.Copy(ctx, meteredWriter{to, outcome, progress}, next.source); err != nil {
		return err
	}
	outcome.LayersSent++
	outcome.LayersPresent--
	return nil
}

// meter tells the user and the watchdog of the layers' bytes on their way to a node.
type meter struct {
	node  *access.Node
	watch *watchdog.Watchdog

	sent, total int64
	toUnpack    int64 // It includes the layers that the node holds packed.
}

func (m *meter) advance(by int64) {
	m.sent += by
	if m.sent == m.total {
		m.watch.Restart(watchdog.TimeToUnpack(m.toUnpack))
	} else {
		m.watch.Restart(0)
	}
	m.node.Cluster().Events.Emit(event.Event{Kind: event.Progress, Node: m.node.Name, Sent: m.sent, Total: m.total})
}

type meteredWriter struct {
	to      io.Writer
	outcome *target.Outcome
	meter   *meter
}

func (w meteredWriter) Write(p []byte) (int, error) {
	n, err := w.to.Write(p)
	w.outcome.BytesSent += int64(n)
	w.meter.advance(int64(n))
	return n, err
}
