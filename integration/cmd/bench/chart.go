//go:build linux

package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart has no background, and each colour has a contrast of 4 or more on GitHub's light and dark pages.
const (
	chartInk    = "#737b85"
	chartAccent = "#2478e8"
)

const (
	chartWidth = 760
	barsLeft   = 300 // Titles end before it.
	longestBar = 390
	barHeight  = 16
	lineHeight = 21
	pairHeight = 3*lineHeight + 14
)

func chartedNames(selected []benchCase) []string {
	var names []string
	for _, c := range selected {
		if c.charted {
			names = append(names, c.name)
		}
	}
	return names
}

// chartRows returns the rows of the selected cases that are charted, or nil while one is missing.
func chartRows(selected []benchCase, measured []row) []row {
	var rows []row
	for _, name := range chartedNames(selected) {
		i := slices.IndexFunc(measured, func(r row) bool { return r.name == name })
		if i < 0 {
			return nil
		}
		rows = append(rows, measured[i])
	}
	return rows
}

// chart draws each row as a pair of bars. Times differ a hundredfold, so each pair has its own scale.
func chart(rows []row, setting string) string {
	var svg strings.Builder
	height := len(rows)*pairHeight + 2*lineHeight
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" `+
		`viewBox="0 0 %[1]d %[2]d" role="img" `+
		`font-family="Helvetica, Arial, sans-serif" font-size="14" fill="%s">`+"\n", chartWidth, height, chartInk)
	svg.WriteString("<title>Median times of devload and its peers</title>\n")
	for i, r := range rows {
		ours, theirs := summarize(r.devload).median.Seconds(), summarize(r.peer).median.Seconds()
		bar := func(line int, title string, seconds float64, colour string) {
			y, width := (line+1)*lineHeight, longestBar*seconds/max(ours, theirs)
			fmt.Fprintf(&svg, `<g fill="%s"><text x="%d" y="%d" text-anchor="end">%s</text>`,
				colour, barsLeft-10, y, plain(title))
			fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="%d" rx="2"/>`,
				barsLeft, y-barHeight+3, width, barHeight)
			fmt.Fprintf(&svg, `<text x="%.1f" y="%d">%.2f s</text></g>`+"\n", barsLeft+width+8, y, seconds)
		}
		fmt.Fprintf(&svg, `<g transform="translate(0 %d)">`+"\n", i*pairHeight)
		fmt.Fprintf(&svg, `<text x="%d" y="%d" font-weight="bold">%s: %s</text>`+"\n",
			barsLeft, lineHeight, plain(r.situation), inWords(r.ratio()))
		bar(1, "devload", ours, chartAccent)
		bar(2, r.peerTitle, theirs, chartInk)
		svg.WriteString("</g>\n")
	}
	fmt.Fprintf(&svg, `<text x="%d" y="%d" font-size="12" text-anchor="middle">`+
		`Medians; each pair has its own scale. %s</text>`+"\n</svg>\n",
		chartWidth/2, height-lineHeight, plain(setting))
	return svg.String()
}

func inWords(ratio float64) string {
	if ratio < 1 {
		return fmt.Sprintf("%.2f times as long", 1/ratio)
	}
	return fmt.Sprintf("%.1f times as fast", ratio)
}

// plain turns a cell of the table into the text of an element.
func plain(markdown string) string {
	return html.EscapeString(strings.NewReplacer("`", "", `\|`, "|").Replace(markdown))
}
