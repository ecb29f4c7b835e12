//go:build linux

package main

import (
	"cmp"
	"fmt"
	"strings"
)

// row is a measured trial, with at least one sample of devload.
type row struct {
	name      string
	situation string
	peerTitle string
	targets   []target
	devload   []sample
	peer      []sample // None if it has no peer.
}

// table renders rows as Markdown.
func table(rows []row) string {
	var text strings.Builder
	text.WriteString("| Case | Situation | Runs | devload | Peer | Peer's time " +
		"| Ratio | devload's peak memory | Target |\n")
	text.WriteString("|---|---|---|---|---|---|---|---|---|\n")
	for _, r := range rows {
		text.WriteString(r.markdown() + "\n")
	}
	return text.String()
}

func (r row) markdown() string {
	ours := summarize(r.devload)
	peer, memory := "None | | |", "not measured"
	if len(r.peer) > 0 {
		peer = fmt.Sprintf("%s | %s | %.2f |", r.peerTitle, summarize(r.peer), r.ratio())
	}
	if ours.peakMemory > 0 {
		memory = megabytes(ours.peakMemory)
	}
	return fmt.Sprintf("| `%s` | %s | %d | %s | %s %s | %s |",
		r.name, r.situation, len(r.devload), ours, peer, memory, cmp.Or(r.verdicts(), "None"))
}

// ratio is above 1 if devload is faster.
func (r row) ratio() float64 {
	return summarize(r.peer).median.Seconds() / summarize(r.devload).median.Seconds()
}

func (r row) verdicts() string {
	var verdicts []string
	for _, judge := range r.targets {
		text, met := judge(r)
		if met {
			verdicts = append(verdicts, text+": met")
		} else {
			verdicts = append(verdicts, text+": **missed**")
		}
	}
	return strings.Join(verdicts, ". ")
}

func megabytes(size int64) string { return fmt.Sprintf("%.0f MB", float64(size)/1e6) }
