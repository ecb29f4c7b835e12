package skaffoldfile

import (
	"regexp"
	"slices"
	"strings"
)

// innermostBraces matches alternatives that hold no others, and the text before them.
var innermostBraces = regexp.MustCompile(`^(|.*?[^\\])\{([^{}]*)\}`)

// maxPatterns bounds the expansion, which doubles with each pair of braces.
const maxPatterns = 10_000

// expandBraces turns *.{js,ts} into *.js and *.ts. skaffold's patterns have such alternatives, and Docker's do not.
func expandBraces(patterns ...string) (expanded []string) {
	for queue := slices.Clone(patterns); len(queue) > 0; {
		pattern := queue[0]
		queue = queue[1:]
		match := innermostBraces.FindStringSubmatch(pattern)
		if match == nil || len(queue)+len(expanded) > maxPatterns {
			if !slices.Contains(expanded, pattern) {
				expanded = append(expanded, pattern)
			}
			continue
		}
		var choices []string
		for choice := range strings.SplitSeq(match[2], ",") {
			choices = append(choices, match[1]+choice+pattern[len(match[0]):])
		}
		queue = append(queue, choices...)
	}
	return expanded
}
