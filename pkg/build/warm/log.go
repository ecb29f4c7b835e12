package warm

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/devload/devload/internal/format/buildlog"
)

// Log passes a warm build's output on as a plain build would have printed it.
type Log struct {
	// DroppedRebuild is true once a step has run go build without its -a.
	DroppedRebuild bool

	to      io.Writer
	pending []byte
	steps   buildlog.Steps
}

// NewLog returns a log that writes whole lines to another. Call End after the build.
func NewLog(to io.Writer) *Log { return &Log{to: to} }

// droppedRebuild is what scripts/go.sh prints.
const droppedRebuild = "devload: go build runs without -a"

func (l *Log) Write(data []byte) (int, error) {
	l.pending = append(l.pending, data...)
	for {
		line, rest, isWhole := bytes.Cut(l.pending, []byte("\n"))
		if !isWhole {
			return len(data), nil
		}
		l.pending = rest
		if err := l.writeLine(string(line)); err != nil {
			return 0, err
		}
	}
}

func (l *Log) writeLine(line string) error {
	if strings.HasSuffix(line, droppedRebuild) {
		l.DroppedRebuild = true
		return nil
	}
	line = withoutAdded(line)
	l.steps.Read(line)
	_, err := io.WriteString(l.to, line+"\n")
	return err
}

func withoutAdded(line string) string {
	if !strings.Contains(line, folder) {
		return line
	}
	return added.ReplaceAllString(line, "")
}

var (
	// diagnostic matches a compiler's or a test's line about a source file.
	diagnostic = regexp.MustCompile(`\w\.[a-z]+(?::\d+:|:\[\d+,|\(\d+,)|File ".*", line \d+|\[ERROR\] COMPILATION`)
	// notOwnSource matches the files of tools and dependencies, as in a stack trace.
	notOwnSource = regexp.MustCompile(`node_modules/|site-packages/|/pkg/mod/|/registry/src/|/usr/|/lib/python`)
	// damage matches what tools say of a cache that is not as they left it.
	damage = regexp.MustCompile(`(?i)` + folder + `|checksum|corrupt|integrity|\bzip|unexpected EOF|no space left`)
)

// End takes the build's error, and returns it in the user's own words.
// mayBeCache is true unless a plain build is sure to fail too.
func (l *Log) End(failure error) (mayBeCache bool, _ error) {
	if len(l.pending) > 0 {
		_ = l.writeLine(string(l.pending)) // The build's own result counts.
	}
	if failure == nil || !strings.Contains(failure.Error(), folder) {
		return false, failure
	}
	cause := withoutAdded(failure.Error())
	output := l.steps.OutputOfFailed(cause)
	isAboutSource := func(line string) bool { return diagnostic.MatchString(line) && !notOwnSource.MatchString(line) }
	isUsers := slices.ContainsFunc(output, isAboutSource) && !slices.ContainsFunc(output, damage.MatchString)
	return !isUsers, errors.New(cause)
}
