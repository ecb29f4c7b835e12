//go:build linux

package main

import (
	"fmt"
	"time"
)

// target words what a row should reach, and judges it. A miss is shown, and fails nothing.
type target func(row) (text string, met bool)

func timesAsFast(factor float64) target {
	return func(r row) (string, bool) {
		return fmt.Sprintf("At least %g times as fast", factor), r.ratio() >= factor
	}
}

func noSlower(r row) (string, bool) { return "No slower", r.ratio() >= 1 }

func timesAsLong(factor float64) target {
	return func(r row) (string, bool) {
		return fmt.Sprintf("At most %g times as long (%.2f)", factor, 1/r.ratio()), 1/r.ratio() <= factor
	}
}

// asLongAsAlone compares each side of a row with its own times when nothing else was going on, and judges devload's.
func asLongAsAlone(factor float64, ours, theirs []sample) target {
	slowdown := func(busy, alone []sample) float64 {
		return summarize(busy).median.Seconds() / summarize(alone).median.Seconds()
	}
	return func(r row) (string, bool) {
		const format = "At most %g times as long as alone (%.2f times %.2f s; the peer takes %.2f times its %.2f s)"
		text := fmt.Sprintf(format, factor, slowdown(r.devload, ours), summarize(ours).median.Seconds(),
			slowdown(r.peer, theirs), summarize(theirs).median.Seconds())
		return text, slowdown(r.devload, ours) <= factor
	}
}

// littleProcessor is for a row whose times are the processor time used within a span.
func littleProcessor(span time.Duration) target {
	return func(r row) (string, bool) {
		percent := 100 * summarize(r.devload).slowest.Seconds() / span.Seconds()
		return fmt.Sprintf("Under 1%% of a core (%.2f%%)", percent), percent < 1
	}
}

func littleMemory(r row) (string, bool) {
	const limit = 100e6
	return "Memory under " + megabytes(limit), summarize(r.devload).peakMemory < limit
}

// noCopy leaves room for a record or a cache entry, but not for the smallest layer.
func noCopy(r row) (string, bool) {
	const limit = 1e6
	written := summarize(r.devload).written
	return fmt.Sprintf("Under %s written to files (%.2f MB)", megabytes(limit), float64(written)/1e6), written < limit
}

func fewBytesSent(r row) (string, bool) {
	sent := summarize(r.devload).sent
	return fmt.Sprintf("Under 100 kB to a node (%.0f kB)", float64(sent)/1e3), sent < 100e3
}

func littleNodeDisk(r row) (string, bool) {
	grown := summarize(r.devload).nodeDisk
	return fmt.Sprintf("Under 1 MB more disk on a node (%.2f MB)", float64(grown)/1e6), grown < 1e6
}

// readOnce leaves room for the manifest, the config and the protocol's framing.
func readOnce(layerBytes int64) target {
	return func(r row) (string, bool) {
		times := float64(summarize(r.devload).read) / float64(layerBytes)
		return fmt.Sprintf("Source read once (%.2f times)", times), times < 1.05
	}
}
