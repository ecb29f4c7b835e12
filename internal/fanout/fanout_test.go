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

const overflowing = 2*queueLength*chunkSize + 1

func TestEachBlobIsReadOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		blobs := []*blob{newBlob(overflowing), newBlob(0), newBlob(chunkSize), newBlob(1)}
		wants := [][]int{{0, 1, 2}, {0, 2}, {2}, {0}}
		receivers, stop := Share(t.Context(), []Source{blobs[0].open, blobs[1].open, blobs[2].open, blobs[3].open}, wants)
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
		receivers, stop := Share(t.Context(), []Source{b.open}, [][]int{{0}, {0}})
		defer stop()
		b.wantFrom(t, receivers[0], 0) // The other has not started.
		b.wantFrom(t, receivers[1], 0)
		if b.opens.Load() != 2 {
			t.Errorf("opened %d times", b.opens.Load())
		}
	})
}

func TestSlowReceiverThatHoldsNobodyUpStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBlob(overflowing)
		receivers, stop := Share(t.Context(), []Source{b.open}, [][]int{{0}, {}})
		defer stop()
		time.Sleep(time.Minute)
		if b.wantFrom(t, receivers[0], 0); b.opens.Load() != 1 {
			t.Errorf("opened %d times", b.opens.Load())
		}
	})
}

func TestFailureReachesOnlyThoseWhoWantTheBlob(t *testing.T) {
	good := newBlob(10)
	broken := func(context.Context) (io.ReadCloser, error) {
		return io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF)), nil
	}
	receivers, stop := Share(t.Context(), []Source{broken, good.open}, [][]int{{0}, {1}})
	defer stop()
	if err := receivers[0].Copy(t.Context(), io.Discard, 0); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
	good.wantFrom(t, receivers[1], 1)
}
