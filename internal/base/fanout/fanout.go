// Package fanout reads a series of blobs once for several receivers, in bounded memory.
package fanout

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"
)

const (
	chunkSize = 256 << 10
	// queueLength chunks may wait for a receiver. All receivers share the same chunks.
	queueLength = 16
	tick        = 100 * time.Millisecond
)

// Source opens a blob from its start. It may be called again for a receiver that lags.
type Source func(ctx context.Context) (io.ReadCloser, error)

// Receiver is one consumer's view of the blobs. It is for one goroutine.
type Receiver struct {
	sources []Source
	queue   chan chunk // Closed when the receiver has to read by itself.
	gone    chan struct{}
	// Close tells that the receiver takes no more, so that nothing waits for it.
	Close func()

	// The pumps' own account.
	wants  []int // The blobs that no pump has started on.
	lag    time.Duration
	served time.Time
}

// chunk is a piece of a blob. io.EOF or a failure ends the blob.
type chunk struct {
	data []byte
	err  error
}

// Share starts reading. wants lists, for each receiver, ascending indexes into sources.
//
// Receivers share a read for as long as their lists agree, so none ever waits for a blob that it
// does not want. One that has kept others idle for patience longer than it has not reads on by
// itself. stop ends the reading and waits for that.
func Share(ctx context.Context, sources []Source, wants [][]int, patience time.Duration) (receivers []*Receiver, stop func()) {
	for _, wanted := range wants {
		gone := make(chan struct{})
		receivers = append(receivers, &Receiver{
			sources: sources, wants: wanted, queue: make(chan chunk, queueLength),
			gone: gone, Close: sync.OnceFunc(func() { close(gone) }),
		})
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	var serve func(receivers []*Receiver)
	serve = func(receivers []*Receiver) {
		for index, group := range groupByNextBlob(ctx, receivers) {
			running.Go(func() {
				p := &pump{attached: group, patience: patience}
				p.spread(ctx, sources[index])
				serve(p.attached)
			})
		}
	}
	serve(receivers)
	return receivers, func() {
		cancel()
		running.Wait()
	}
}

// groupByNextBlob moves each receiver on to its next blob, and ends the queues of those that have none.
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
// An empty write tells that the source is making progress.
func (r *Receiver) Copy(ctx context.Context, to io.Writer, index int) error {
	for copied := int64(0); ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case piece, shared := <-r.queue:
			if !shared {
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

// skipper drops the bytes that a receiver has already.
type skipper struct{ to io.Writer }

func (s skipper) Write(p []byte) (int, error) {
	_, err := s.to.Write(nil)
	return len(p), err
}

// pump reads one blob for the receivers that want it next.
type pump struct {
	attached []*Receiver
	patience time.Duration
}

func (p *pump) spread(ctx context.Context, source Source) {
	blob, err := source(ctx)
	if err == nil {
		defer blob.Close()
	}
	for piece := (chunk{err: err}); ; {
		if piece.err == nil {
			piece = readChunk(blob)
		}
		for _, receiver := range slices.Clone(p.attached) {
			if !p.deliver(ctx, receiver, piece) {
				close(receiver.queue)
				p.attached = slices.DeleteFunc(p.attached, func(r *Receiver) bool { return r == receiver })
			}
		}
		if piece.err != nil || len(p.attached) == 0 || ctx.Err() != nil {
			return
		}
	}
}

// readChunk is io.ReadFull, but keeps a source's own io.ErrUnexpectedEOF apart from its end.
// It passes on what a slow source has given after a tick, so that receivers see the progress.
func readChunk(blob io.Reader) chunk {
	piece := chunk{data: make([]byte, 0, chunkSize)}
	for start := time.Now(); len(piece.data) < chunkSize && piece.err == nil && time.Since(start) < tick; {
		var n int
		n, piece.err = blob.Read(piece.data[len(piece.data):chunkSize])
		piece.data = piece.data[:len(piece.data)+n]
	}
	return piece
}

// deliver reports whether the receiver stays attached.
func (p *pump) deliver(ctx context.Context, receiver *Receiver, piece chunk) bool {
	receiver.lag = max(0, receiver.lag-time.Since(receiver.served))
	defer func() { receiver.served = time.Now() }()
	for receiver.lag < p.patience {
		select {
		case receiver.queue <- piece:
			return true
		case <-receiver.gone:
			return false
		case <-ctx.Done():
			return false
		case <-time.After(tick):
			if slices.ContainsFunc(p.attached, func(other *Receiver) bool { return len(other.queue) == 0 }) {
				receiver.lag += tick
			}
		}
	}
	return false
}
