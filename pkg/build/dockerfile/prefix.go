package dockerfile

import (
	"fmt"
	"regexp"
	"strings"
)

// Prefix is what to put at the start of a RUN that has a Script. Neither field may hold a line break.
type Prefix struct {
	Step   Step
	Flags  string // They come before the step's own, and end with a space.
	Script string // It runs before the step's own, in the same shell.
}

// gap matches what may lie between the words of an instruction: spaces, and line breaks with any comments after them.
const gap = `(?:[ \t]|\\[ \t]*\r?\n(?:[ \t]*(?:#.*|\r)?\n)*)+`

// runStart matches a RUN up to its script. Its first group ends where the flags start.
var runStart = regexp.MustCompile(`\A([ \t]*(?i:RUN)` + gap + `)(?:--[^\s\\]+` + gap + `)*(?:<<-?\S+[ \t]*\r?\n)?`)

// WithPrefixes returns a Dockerfile in which each instruction is still on its own lines.
// The steps must come from reading this text with these options.
func WithPrefixes(text []byte, options Options, prefixes []Prefix) ([]byte, error) {
	lines := strings.SplitAfter(string(text), "\n")
	wanted := map[int]string{}
	for _, each := range prefixes {
		own := lines[each.Step.Line-1 : each.Step.EndLine]
		written := strings.Join(own, "")
		at := runStart.FindStringSubmatchIndex(written)
		if at == nil {
			return nil, errUnusual(each.Step.Line)
		}
		flags, script := at[3], at[1]
		clear(own)
		own[0] = written[:flags] + each.Flags + written[flags:script] + each.Script + written[script:]
		wanted[each.Step.Line] = each.Script + each.Step.Script
	}
	changed := []byte(strings.Join(lines, ""))
	// BuildKit's own parser proves that each prefix has landed where it should.
	reading := Read(changed, options)
	for _, stage := range reading.Stages {
		for _, step := range stage.Steps {
			if script, isChanged := wanted[step.Line]; isChanged && script != step.Script {
				return nil, errUnusual(step.Line)
			}
		}
	}
	return changed, reading.Incomplete
}

func errUnusual(line int) error {
	return fmt.Errorf("the RUN on line %d is written in an unusual way", line)
}
