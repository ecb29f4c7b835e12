package buildlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/devload/devload/pkg/event"
)

// widestStep keeps a long RUN from burying what follows it.
const widestStep = 80

// Run calls a builder, and emits its output as the build of name. If it fails, the error ends with that output.
func Run(ctx context.Context, name string, builder func(log io.Writer) error) error {
	var steps Steps
	log := event.StartBuild(event.Listen(ctx, func(e event.Event) {
		if e.Kind == event.BuildOutput {
			steps.Read(e.Text)
		}
	}), name)
	err := builder(log)
	if err == nil || ctx.Err() != nil {
		log.End(nil) // The output of a build that was cancelled explains nothing.
		return err
	}
	log.Flush()
	err = steps.explain(err)
	log.End(err)
	return err
}

// failure is a builder's error, reworded.
type failure struct {
	error
	headline string
	output   lastLines
	gist     string
}

func (f *failure) Unwrap() error { return f.error }

func (f *failure) Error() string {
	lines := []string{f.headline}
	if f.output.dropped > 0 {
		lines = append(lines, fmt.Sprintf("… -v shows the earlier lines too (%d)", f.output.dropped))
	}
	return strings.Join(append(lines, f.output.lines...), "\n")
}

// Gist returns the one line of a failed build that says most, such as the compiler's first error.
// It is empty for any other error.
func Gist(err error) string {
	if found, isFound := errors.AsType[*failure](err); isFound {
		return found.gist
	}
	return ""
}

var (
	podmanFailure = regexp.MustCompile(`^Error: building at STEP "(.*?) ?": `)
	syntaxFailure = regexp.MustCompile(`dockerfile parse error (?:on )?line (\d+): `)
	// wordy matches what builders put around a cause. The step's name says the same.
	wordy = regexp.MustCompile(podmanFailure.String() + `|` + syntaxFailure.String() +
		`|failed to solve: |process ".*" did not complete successfully: |failed to compute cache key: ` +
		`|failed to calculate checksum of ref \S+: |while running runtime: | &imagebuilder\.Step\{.*`)
	stepNumber = regexp.MustCompile(`^\[[^\]]*\] `)
)

// explain replaces the builder's own words, which are the innermost error, and keeps what callers have put around them.
func (s *Steps) explain(err error) error {
	innermost := err
	for errors.Unwrap(innermost) != nil {
		innermost = errors.Unwrap(innermost)
	}
	cause := innermost.Error()
	failed, at := s.failedStep(cause), s.place
	if found := syntaxFailure.FindStringSubmatch(cause); found != nil && at.line == 0 {
		at.line, _ = strconv.Atoi(found[1]) // Too many digits leave a line that no file has.
	}
	if failed == nil && at.line == 0 {
		return s.withTail(err, cause)
	}
	failed = cmp.Or(failed, &step{})
	name := strings.Join(strings.Fields(failed.name), " ")
	if source, isKnown := errors.AsType[dockerfileError](err); isKnown {
		at.file = source.name
		at.line = cmp.Or(at.line, source.lineOf(name))
	}
	var parts []string
	if at.line > 0 {
		parts = append(parts, fmt.Sprintf("%s:%d", cmp.Or(at.file, "Dockerfile"), at.line))
		name = stepNumber.ReplaceAllString(name, "")
	}
	if name != "" {
		parts = append(parts, ansi.Truncate(name, widestStep, "…"))
	}
	summary := strings.Join(append(parts, wordy.ReplaceAllString(cause, "")), ": ")
	return &failure{
		error: err, headline: strings.Replace(err.Error(), cause, summary, 1),
		output: failed.output, gist: cmp.Or(gistOf(failed.output), summary),
	}
}

// OutputOfFailed returns the last lines of the step that an error's text is about, if that is known.
func (s *Steps) OutputOfFailed(cause string) []string {
	return cmp.Or(s.failedStep(cause), &step{}).output.lines
}

// failedStep returns nil if no step is known to have failed.
func (s *Steps) failedStep(cause string) *step {
	if found := podmanFailure.FindStringSubmatch(cause); found != nil && s.podman != nil {
		failed := *s.podman
		if !strings.Contains(failed.name, found[1]) {
			failed.name = found[1] // Stages ran side by side, or podman has expanded a variable.
		}
		failed.output.lines = slices.DeleteFunc(slices.Clone(failed.output.lines), func(line string) bool {
			return podmanFailure.MatchString(line) || strings.Contains(line, "&imagebuilder.Step{")
		})
		return &failed
	}
	// A step that was stopped for another's failure may report an error too.
	for _, each := range s.open {
		if each.failure != "" && strings.Contains(cause, strings.TrimSuffix(each.failure, "…")) {
			return each
		}
	}
	return nil
}

// withTail ends an error with the last of all the output. If the cause is the last line, it is said only there.
func (s *Steps) withTail(err error, cause string) error {
	if len(s.tail.lines) == 0 {
		return err
	}
	explained := &failure{error: err, headline: err.Error(), output: s.tail, gist: cause}
	rest, endsWithCause := strings.CutSuffix(err.Error(), ": "+cause)
	if !strings.HasSuffix(s.tail.last(), strings.TrimSpace(ansi.Strip(cause))) {
		return explained
	}
	if s.heading == "" {
		explained.gist = gistOf(s.tail)
	}
	if len(s.tail.lines) == 1 {
		explained.output = lastLines{}
	} else if endsWithCause {
		explained.headline = strings.TrimSuffix(rest, " failed") + " failed:"
	}
	return explained
}

// telling matches, best first, a compiler's line with a place in a file, and any line that reports an error.
var telling = []*regexp.Regexp{
	regexp.MustCompile(`\.[a-z]+(?::\d+:|:\[\d+,|\(\d+,)`),
	regexp.MustCompile(`(?i)error\b`),
}

func gistOf(output lastLines) string {
	for _, pattern := range telling {
		for _, line := range output.lines {
			if pattern.MatchString(line) && !strings.Contains(strings.ToLower(line), "warn") {
				return line
			}
		}
	}
	return output.last()
}
