package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go's default lets the heap double between collections. That costs a short load a twentieth of its time, and takes
// the comparison of 150,000 files over 100 MB of memory. A fixed allowance for garbage suits both.
const (
	garbageAllowed = 10 << 20
	leastPercent   = 50
	mostPercent    = 300
)

// paceCollector sets the collector's target now, and again after each collection.
func paceCollector() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent := 100 * garbageAllowed / max(live[0].Value.Uint64(), 1)
	debug.SetGCPercent(int(min(max(percent, leastPercent), mostPercent)))

	// Nothing refers to this object, so the next collection frees it.
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}
