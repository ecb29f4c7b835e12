package cli

import (
	"io"
	"os"
	"regexp"
	"strings"
)

const resetColours = "\x1b[0m"

// style is one parameter of a colour code: a colour, bold, faint, italic, underlined, or the end of one of those.
const style = `(?:[34]8;5;\d{1,3}|[34]8;2(?:;\d{1,3}){3}|0?[0-4]?|2[2-4]|[34][0-79]|9[0-7]|10[0-7])`

var (
	colourCode = regexp.MustCompile(`^\x1b\[` + style + `(?:;` + style + `)*m$`)
	// controlSequence matches the codes that move the cursor, set colours and the like, and those that carry a text.
	controlSequence = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)`)
)

// These are parameters of colour codes. They use the terminal's own sixteen colours, which suit its background.
const (
	faint   = "2"
	boldRed = "1;31"
	green   = "32"
	yellow  = "33"
)

// serviceColours leave out red, which is for errors.
var serviceColours = []string{"36", "35", "94", "32", "33", "96", "95", "34", "92"}

// palette is true if text may have colours.
type palette bool

func paletteFor(stream io.Writer) palette {
	return palette(isTerminal(stream) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb")
}

func (p palette) paint(colour, text string) string {
	if !p || colour == "" {
		return text
	}
	return "\x1b[" + colour + "m" + text + resetColours
}

// oneLine makes any text safe for a line that is drawn in place.
func oneLine(text string) string {
	return strings.Join(strings.Fields(withOnlyColours(text, false)), " ")
}

// withOnlyColours makes a pod's line safe to print. It drops whole control sequences, but may keep the colour codes.
func withOnlyColours(line string, keepsColours bool) string {
	var safe strings.Builder
	var next int
	var hasColour bool
	for _, at := range controlSequence.FindAllStringIndex(line, -1) {
		safe.WriteString(printable(line[next:at[0]]))
		next = at[1]
		if code := line[at[0]:at[1]]; keepsColours && colourCode.MatchString(code) {
			safe.WriteString(code)
			hasColour = true
		}
	}
	safe.WriteString(printable(line[next:]))
	if hasColour {
		safe.WriteString(resetColours) // The next line may be another pod's.
	}
	return safe.String()
}
