//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// sample is one timed run.
type sample struct {
	elapsed    time.Duration
	peakMemory int64 // In bytes.
}

// row is a measured case, with at least one sample of each side.
type row struct {
	name      string
	situation string
	peerTitle string
	devload   []sample
	peer      []sample
}

// table renders rows as Markdown.
func table(rows []row) string {
	var text strings.Builder
	text.WriteString("| Case | Situation | devload | Peer | Peer's time | Ratio | devload's peak memory |\n")
	text.WriteString("|---|---|---|---|---|---|---|\n")
	for _, r := range rows {
		ours, theirs := summarize(r.devload), summarize(r.peer)
		fmt.Fprintf(&text, "| `%s` | %s | %s | %s | %s | %.2f | %s |\n", r.name, r.situation,
			ours, r.peerTitle, theirs, theirs.median.Seconds()/ours.median.Seconds(), ours.memory())
	}
	return text.String()
}

type summary struct {
	median, fastest, slowest time.Duration
	peakMemory               int64
}

func summarize(samples []sample) summary {
	var (
		times      []time.Duration
		peakMemory int64
	)
	for _, s := range samples {
		times = append(times, s.elapsed)
		peakMemory = max(peakMemory, s.peakMemory)
	}
	slices.Sort(times)
	last := len(times) - 1
	return summary{
		median:  (times[last/2] + times[len(times)/2]) / 2,
		fastest: times[0], slowest: times[last], peakMemory: peakMemory,
	}
}

func (s summary) memory() string {
	if s.peakMemory == 0 {
		return "not measured"
	}
	return fmt.Sprintf("%.0f MB", float64(s.peakMemory)/1e6)
}

func (s summary) String() string {
	return fmt.Sprintf("%.2f s (%.2f to %.2f)", s.median.Seconds(), s.fastest.Seconds(), s.slowest.Seconds())
}
