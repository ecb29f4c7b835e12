package main

import (
	"fmt"
	"html"
	"strings"
	"unicode/utf8"
)

// pictureVariable names a file for a picture of the tour's second half.
// Unlike a flag, it follows the demo into the lab.
const pictureVariable = "PICTURE"

const (
	margin     = 18
	lineHeight = 20
	cellWidth  = 8.5 // A little more than a monospace character of 14 pixels.
)

// picture draws a transcript as a terminal, in SVG.
func picture(transcript string) string {
	var text strings.Builder
	lines, columns := strings.Split(strings.TrimSpace(transcript), "\n"), 0
	for i, line := range lines {
		colour := "#c9d1d9"
		if strings.HasPrefix(line, "$ ") {
			colour = "#7ee787"
		}
		columns = max(columns, utf8.RuneCountInString(line))
		fmt.Fprintf(&text, `<text x="%d" y="%d" fill="%s" xml:space="preserve">%s</text>`+"\n",
			margin, margin+i*lineHeight+14, colour, html.EscapeString(line))
	}
	width, height := 2*margin+int(float64(columns)*cellWidth), 2*margin+len(lines)*lineHeight
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" `+
		`viewBox="0 0 %[1]d %[2]d" role="img" `+
		`font-family="Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="14">`+"\n"+
		"<title>A run of devload</title>\n"+`<rect width="100%%" height="100%%" rx="8" fill="#161b22"/>`+"\n%s</svg>\n",
		width, height, &text)
}
