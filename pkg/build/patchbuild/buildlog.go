package patchbuild

import (
	"regexp"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/pkg/image"
)

// buildLog reads two facts from BuildKit's plain output: the digest of each base that came from a registry, and whether
// a base has ONBUILD instructions. BuildKit keeps such a base in its own cache, where the engine cannot inspect it.
// Asking the registry would slow every whole build, fail offline, and could describe a newer image than BuildKit took.
type buildLog struct {
	line        []byte
	hasTriggers bool
	digests     map[image.Name]digest.Digest // What each tag stood for.
}

var (
	stepHeading = regexp.MustCompile(`^#\d+ \[(?:.* )?(\d+)/(\d+)\] (\w+)`)
	fromHeading = regexp.MustCompile(`^#\d+ (?:\[.*\] )?FROM (\S+)@(sha256:[0-9a-f]{64})$`)
)

func (l *buildLog) Write(data []byte) (int, error) {
	const longestHeading = 1024
	for _, each := range data {
		switch {
		case each == '\n':
			l.read(string(l.line))
			l.line = l.line[:0]
		case len(l.line) < longestHeading:
			l.line = append(l.line, each)
		}
	}
	return len(data), nil
}

func (l *buildLog) read(line string) {
	if from := fromHeading.FindStringSubmatch(line); from != nil {
		name, _ := image.ParseName(from[1])
		l.digests[name] = digest.Digest(from[2])
	}
	heading := stepHeading.FindStringSubmatch(line)
	if heading == nil {
		return
	}
	number, total, keyword := heading[1], heading[2], heading[3]
	// An older BuildKit does not name ONBUILD instructions, but leaves them out of a stage's total.
	isBeyondTotal := len(number) > len(total) || len(number) == len(total) && number > total
	l.hasTriggers = l.hasTriggers || keyword == "ONBUILD" || isBeyondTotal
}
