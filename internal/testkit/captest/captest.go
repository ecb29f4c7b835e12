// Package captest runs a test's work under a cap on memory and time.
package captest

import (
	"fmt"
	"runtime/metrics"
	"testing"
	"time"
)

// timeLimit is far longer than any refusal takes on a busy machine, so only runaway work reaches it.
const timeLimit = time.Minute

// Run fails the test if work allocates more than the given MiB in total, which also
// bounds its peak. Nothing else may run meanwhile, so the test must not be parallel.
func Run(tb testing.TB, mebibytes uint64, work func()) {
	tb.Helper()
	mebibytes *= overhead
	before, began := allocated(), time.Now()
	done, watched := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(watched)
		for {
			select {
			case <-done:
				return
			case <-time.After(10 * time.Millisecond):
			}
			// Only ending the process stops runaway work before it exhausts the machine's memory.
			if used := allocated() - before; used > 2*mebibytes || time.Since(began) > timeLimit {
				panic(fmt.Sprintf("%s is still at work after %s and %d MiB", tb.Name(), time.Since(began), used))
			}
		}
	}()
	defer func() { close(done); <-watched }()
	work()
	if used := allocated() - before; used > mebibytes {
		tb.Errorf("allocated %d MiB, and the cap is %d", used, mebibytes)
	}
}

func allocated() (mebibytes uint64) {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64() >> 20
}
