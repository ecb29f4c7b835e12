package fanout

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

type blob struct {
	data  []byte
	opens atomic.Int32
}

func newBlob(size int) *blob {
	b := &blob{data: make([]byte, size)}
	_, _ = rand.Read(b.data)
	return b
}

func (b *blob) open(context.Context) (io.ReadCloser, error) {
	b.opens.Add(1)
	return io.NopCloser(bytes.NewReader(b.data)), nil
}

func (b *blob) wantFrom(t *testing.T, receiver *Receiver, index int) {
	t.Helper()
	var got bytes.Buffer
	if err := receiver.Copy(t.Context(), &got, index); err != nil || !bytes.Equal(got.Bytes(), b.data) {
		t.Errorf("blob %d: %d of %d bytes, %v", index, got.Len(), len(b.data), err)
	}
}

const (
	overflowing = 2*queueLength*chunkSize + 1
	maxLag      = 3 * time.Second
)

func TestEachBlobIsReadOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		blobs := []*blob{newBlob(overflowing), newBlob(0), newBlob(chunkSize), newBlob(1)}
		wants := [][]int{{0, 1, 2}, {0, 1}, {0}, {0}}
		sources := []Source{blobs[0].open, blobs[1].open, blobs[2].open, blobs[3].open}
		receivers, stop := Share(t.Context(), sources, wants, maxLag)
		defer stop()
		receivers[3].Close()
		var running sync.WaitGroup
		for i, receiver := range receivers[:3] {
			running.Go(func() {
				for _, index := range wants[i] {
					blobs[index].wantFrom(t, receiver, index)
				}
			})
		}
		running.Wait()
		for i, want := range []int32{1, 1, 1, 0} {
			if got := blobs[i].opens.Load(); got != want {
				t.Errorf("blob %d was opened %d times, want %d", i, got, want)
			}
		}
	})
}

func TestLaggardReadsAgainByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBlob(overflowing)
		receivers, stop := Share(t.Context(), []Source{b.open}, [][]int{{0}, {0}}, maxLag)
		defer stop()
		b.wantFrom(t, receivers[0], 0) // The second receiver has not started.
		b.wantFrom(t, receivers[1], 0)
		if b.opens.Load() != 2 {
			t.Errorf("opened %d times", b.opens.Load())
		}
	})
}

func TestSlowReceiverThatHoldsNobodyUpStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBlob(overflowing)
		receivers, stop := Share(t.Context(), []Source{b.open}, [][]int{{0}, {}}, maxLag)
		defer stop()
		time.Sleep(time.Minute)
		b.wantFrom(t, receivers[0], 0)
		if b.opens.Load() != 1 {
			t.Errorf("opened %d times", b.opens.Load())
		}
	})
}

func TestFailureReachesOnlyThoseWhoWantTheBlob(t *testing.T) {
	good := newBlob(10)
	broken := func(context.Context) (io.ReadCloser, error) {
		return io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF)), nil
	}
	receivers, stop := Share(t.Context(), []Source{broken, good.open}, [][]int{{0}, {1}}, maxLag)
	defer stop()
	if err := receivers[0].Copy(t.Context(), io.Discard, 0); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
	good.wantFrom(t, receivers[1], 1)
}

func TestNoReceiverWaitsForABlobThatItDoesNotWant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top := newBlob(10)
		endless := func(ctx context.Context) (io.ReadCloser, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		receivers, stop := Share(t.Context(), []Source{endless, top.open}, [][]int{{0, 1}, {1}}, maxLag)
		defer stop()
		top.wantFrom(t, receivers[1], 1)
	})
}

// slowReader gives one byte a second.
type slowReader struct{ io.Reader }

func (s slowReader) Read(p []byte) (int, error) {
	time.Sleep(time.Second)
	return s.Reader.Read(p[:1])
}

// gapMeter notes the longest time between two writes.
type gapMeter struct {
	last    time.Time
	longest time.Duration
}

func (g *gapMeter) Write(p []byte) (int, error) {
	g.longest = max(g.longest, time.Since(g.last))
	g.last = time.Now()
	return len(p), nil
}

func TestSlowSourceShowsItsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := func(context.Context) (io.ReadCloser, error) {
			return io.NopCloser(slowReader{bytes.NewReader(make([]byte, 100))}), nil
		}
		receivers, stop := Share(t.Context(), []Source{slow}, [][]int{{0}, {0}}, maxLag)
		defer stop()
		// The second receiver starts late, so it opens the blob again and skips the bytes that it already has.
		for i, receiver := range receivers {
			meter := &gapMeter{last: time.Now()}
			if err := receiver.Copy(t.Context(), meter, 0); err != nil || meter.longest > maxLag+2*time.Second {
				t.Errorf("receiver %d heard nothing for %s, %v", i, meter.longest, err)
			}
		}
	})
}
