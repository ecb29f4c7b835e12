package fanout

import (
	"context"
	"io"
	"slices"
	"time"
)

// pump reads one blob for the receivers that want it next.
type pump struct {
	attached []*Receiver
	maxLag   time.Duration
}

// run returns when the blob has ended or no receiver is left. A failure reaches the receivers as the last chunk.
func (p *pump) run(ctx context.Context, source Source) {
	blob, err := source(ctx)
	if err != nil {
		p.broadcast(ctx, chunk{err: err})
		return
	}
	defer blob.Close()
	for {
		piece := readChunk(blob)
		p.broadcast(ctx, piece)
		if piece.err != nil || len(p.attached) == 0 || ctx.Err() != nil {
			return
		}
	}
}

// readChunk is like io.ReadFull, but does not confuse a source's own io.ErrUnexpectedEOF with the blob's end.
// After one tick it returns what a slow source has given, so that receivers see the progress.
func readChunk(blob io.Reader) chunk {
	buffer := make([]byte, chunkSize)
	start := time.Now()
	var filled int
	var err error
	for filled < chunkSize && err == nil && time.Since(start) < tick {
		var n int
		n, err = blob.Read(buffer[filled:])
		filled += n
	}
	return chunk{data: buffer[:filled], err: err}
}

// broadcast gives a chunk to every receiver, and detaches the receivers that do not take it.
func (p *pump) broadcast(ctx context.Context, piece chunk) {
	for _, receiver := range slices.Clone(p.attached) {
		taken := p.enqueue(ctx, receiver, piece)
		if !taken {
			p.detach(receiver)
		}
	}
}

func (p *pump) detach(receiver *Receiver) {
	close(receiver.queue)
	p.attached = slices.DeleteFunc(p.attached, func(other *Receiver) bool { return other == receiver })
}

// enqueue waits for room in the receiver's queue. It gives up if the receiver has closed or lags too much.
func (p *pump) enqueue(ctx context.Context, receiver *Receiver, piece chunk) (taken bool) {
	// The lag shrinks while the receiver delays nobody, so that short pauses never add up to maxLag.
	receiver.lag = max(0, receiver.lag-time.Since(receiver.lastServed))
	defer func() { receiver.lastServed = time.Now() }()
	for receiver.lag < p.maxLag {
		select {
		case receiver.queue <- piece:
			return true
		case <-receiver.closed:
			return false
		case <-ctx.Done():
			return false
		case <-time.After(tick):
			if p.hasIdleReceiver() {
				receiver.lag += tick
			}
		}
	}
	return false
}

func (p *pump) hasIdleReceiver() bool {
	return slices.ContainsFunc(p.attached, func(receiver *Receiver) bool { return len(receiver.queue) == 0 })
}
