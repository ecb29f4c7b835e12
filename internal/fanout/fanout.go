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
	// A receiver reads on by itself once it has kept others idle for this much longer than it has not.
	// On a busy machine, every receiver is late now and then.
	patience = 3 * time.Second
	tick     = 100 * time.Millisecond
)

// Source opens a blob from its start. It may be called again for a receiver that lags.
type Source func(ctx context.Context) (io.ReadCloser, error)

// Receiver is one consumer's view of the blobs. It is for one goroutine.
type Receiver struct {
	sources []Source
	wants   []int
	queue   chan chunk // Closed when the receiver has to read by itself.
	gone    chan struct{}
	// Close tells that the receiver takes no more, so that nothing waits for it.
	Close func()

	// The pump's own account.
	lag    time.Duration
	served time.Time
}

// chunk is a piece of a blob. io.EOF or a failure ends the blob.
type chunk struct {
	data []byte
	err  error
}

// Share starts reading. wants lists, for each receiver, ascending indexes into
// sources. stop ends the reading and waits for that.
func Share(ctx context.Context, sources []Source, wants [][]int) (receivers []*Receiver, stop func()) {
	for _, wanted := range wants {
		gone := make(chan struct{})
		receivers = append(receivers, &Receiver{
			sources: sources, wants: wanted, queue: make(chan chunk, queueLength),
			gone: gone, Close: sync.OnceFunc(func() { close(gone) }),
		})
	}
	ctx, cancel := context.WithCancel(ctx)
	p := &pump{attached: slices.Clone(receivers)}
	var running sync.WaitGroup
	running.Go(func() { p.run(ctx, sources) })
	return receivers, func() {
		cancel()
		running.Wait()
	}
}

// Copy writes one blob. Call it for each wanted index in order, and not again after a failure.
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
	if _, err := io.CopyN(io.Discard, blob, copied); err != nil {
		return err
	}
	_, err = io.CopyBuffer(to, blob, make([]byte, chunkSize))
	return err
}

type pump struct {
	attached []*Receiver
}

func (p *pump) run(ctx context.Context, sources []Source) {
	for index, source := range sources {
		if len(p.wanting(index)) > 0 && ctx.Err() == nil {
			p.spread(ctx, index, source)
		}
	}
	for _, receiver := range p.attached {
		close(receiver.queue)
	}
}

func (p *pump) wanting(index int) []*Receiver {
	var receivers []*Receiver
	for _, receiver := range p.attached {
		if _, wanted := slices.BinarySearch(receiver.wants, index); wanted {
			receivers = append(receivers, receiver)
		}
	}
	return receivers
}

func (p *pump) spread(ctx context.Context, index int, source Source) {
	blob, err := source(ctx)
	if err == nil {
		defer blob.Close()
	}
	for piece := (chunk{err: err}); ; {
		if piece.err == nil {
			piece = readChunk(blob)
		}
		receivers := p.wanting(index)
		for _, receiver := range receivers {
			if !p.deliver(ctx, receiver, index, piece) {
				close(receiver.queue)
				p.attached = slices.DeleteFunc(p.attached, func(r *Receiver) bool { return r == receiver })
			}
		}
		if piece.err != nil || len(receivers) == 0 || ctx.Err() != nil {
			return
		}
	}
}

// readChunk is io.ReadFull, but keeps a source's own io.ErrUnexpectedEOF apart from its end.
func readChunk(blob io.Reader) chunk {
	piece := chunk{data: make([]byte, 0, chunkSize)}
	for len(piece.data) < chunkSize && piece.err == nil {
		var n int
		n, piece.err = blob.Read(piece.data[len(piece.data):chunkSize])
		piece.data = piece.data[:len(piece.data)+n]
	}
	return piece
}

// deliver reports whether the receiver stays attached.
func (p *pump) deliver(ctx context.Context, receiver *Receiver, index int, piece chunk) bool {
	receiver.lag = max(0, receiver.lag-time.Since(receiver.served))
	defer func() { receiver.served = time.Now() }()
	for receiver.lag < patience {
		select {
		case receiver.queue <- piece:
			return true
		case <-receiver.gone:
			return false
		case <-ctx.Done():
			return false
		case <-time.After(tick):
			if slices.ContainsFunc(p.attached, func(other *Receiver) bool { return other.idleBefore(index) }) {
				receiver.lag += tick
			}
		}
	}
	return false
}

// idleBefore reports whether the receiver waits for this blob or a later one.
func (r *Receiver) idleBefore(index int) bool {
	return len(r.queue) == 0 && len(r.wants) > 0 && r.wants[len(r.wants)-1] >= index
}
