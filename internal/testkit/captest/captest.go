// Package captest runs a test's work under a cap on memory and time.
package captest

import (
	"fmt"
	"runtime/metrics"
	"testing"
	"time"
)

// patience is far beyond what any refusal takes on a busy machine: it tells a runaway, not a slow run.
const patience = time.Minute

// Run fails the test if work allocates more than so many MiB in all, which also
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
			// Only the end of the process stops a runaway before it takes the machine along.
			if used := allocated() - before; used > 2*mebibytes || time.Since(began) > patience {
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
