// Package fanout reads a series of blobs once for several receivers, in bounded memory.
package fanout

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"
)

const (
	chunkSize = 256 << 10
	// queueLength chunks may wait for a receiver. All receivers share the same chunks.
	queueLength = 16
	// tick is how often a pump passes on a partial chunk, and how often it looks at a receiver whose queue is full.
	tick = 100 * time.Millisecond
)

// Source opens a blob from its start. It may be called again for a receiver that lags.
type Source func(ctx context.Context) (io.ReadCloser, error)

// Receiver is one consumer's view of the blobs. It is for one goroutine.
type Receiver struct {
	sources []Source
	// queue is closed when no pump feeds the receiver any more. The receiver then reads the remaining blobs by itself.
	queue  chan chunk
	closed chan struct{}
	// Close says that the receiver takes no more, so that nothing waits for it.
	Close func()

	// Only the pump that is feeding the receiver uses these.
	wants      []int         // The blobs that no pump has started on.
	lag        time.Duration // How long it has kept others waiting. It shrinks while the receiver keeps up.
	lastServed time.Time
}

// chunk is a piece of a blob. The last one has an error, which is io.EOF if all went well.
type chunk struct {
	data []byte
	err  error
}

// Share starts reading. wants lists, for each receiver, ascending indexes into sources.
//
// Receivers share a read for as long as their lists agree, so none ever waits for a blob that it does not want.
// A receiver that holds the others up for maxLag is detached, and reads the rest from the sources by itself.
// stop ends the reading and waits until it has stopped.
func Share(
	ctx context.Context, sources []Source, wants [][]int, maxLag time.Duration,
) (receivers []*Receiver, stop func()) {
	for _, wanted := range wants {
		receivers = append(receivers, newReceiver(sources, wanted))
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	var startPumps func(receivers []*Receiver)
	startPumps = func(receivers []*Receiver) {
		for index, group := range groupByNextBlob(ctx, receivers) {
			running.Go(func() {
				p := &pump{attached: group, maxLag: maxLag}
				p.run(ctx, sources[index])
				startPumps(p.attached)
			})
		}
	}
	startPumps(receivers)
	return receivers, func() {
		cancel()
		running.Wait()
	}
}

func newReceiver(sources []Source, wants []int) *Receiver {
	closed := make(chan struct{})
	return &Receiver{
		sources: sources,
		wants:   wants,
		queue:   make(chan chunk, queueLength),
		closed:  closed,
		Close:   sync.OnceFunc(func() { close(closed) }),
	}
}

// groupByNextBlob moves each receiver on to its next blob, and ends the queues of receivers that want no more.
func groupByNextBlob(ctx context.Context, receivers []*Receiver) map[int][]*Receiver {
	groups := map[int][]*Receiver{}
	for _, receiver := range receivers {
		if len(receiver.wants) == 0 || ctx.Err() != nil {
			close(receiver.queue)
			continue
		}
		next := receiver.wants[0]
		receiver.wants = receiver.wants[1:]
		groups[next] = append(groups[next], receiver)
	}
	return groups
}

// Copy writes one blob. Call it for each wanted index in order, and not again after a failure.
// It may make empty writes, so that a caller that watches for stalls sees that the source is making progress.
func (r *Receiver) Copy(ctx context.Context, to io.Writer, index int) error {
	var copied int64
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case piece, attached := <-r.queue:
			if !attached {
				return copyRest(ctx, to, r.sources[index], copied)
			}
			if _, err := to.Write(piece.data); err != nil {
				return err
			}
			copied += int64(len(piece.data))
			if errors.Is(piece.err, io.EOF) {
				return nil
			}
			if piece.err != nil {
				return piece.err
			}
		}
	}
}

// copyRest opens the blob again for a detached receiver, and goes on from where the pump left it.
func copyRest(ctx context.Context, to io.Writer, source Source, copied int64) error {
	blob, err := source(ctx)
	if err != nil {
		return err
	}
	defer blob.Close()
	if _, err := io.CopyN(skipper{to}, blob, copied); err != nil {
		return err
	}
	_, err = io.CopyBuffer(to, blob, make([]byte, chunkSize))
	return err
}

// skipper drops the bytes that a receiver has already, and reports the progress with empty writes.
type skipper struct{ to io.Writer }

func (s skipper) Write(p []byte) (int, error) {
	_, err := s.to.Write(nil)
	return len(p), err
}
