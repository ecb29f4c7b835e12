package watch

import (
	"bytes"
	"slices"
	"sync"
	"time"
)

const (
	// printedSize is how much of the latest output is kept at least. It is more than a pipe and tee can hold back.
	printedSize = 128 << 10
	// loggingDelay is how long after a line is printed a log may get it. Nobody copies and saves a line that fast.
	loggingDelay = 2 * time.Second
	// shortestProof is the length of a line that a source file will not repeat by chance.
	shortestProof = 8
)

var newline = []byte("\n")

// Printed keeps the latest of what devload has printed, by which a watcher recognises the log that tee or script
// writes. Write to it before the real stream, so that it is never behind the log. The zero value is ready for use.
type Printed struct {
	mu sync.Mutex
	// text starts with a newline, and lacks the carriage returns that a terminal adds.
	text    []byte
	marks   []mark
	dropped int // How many bytes have been cut from the start of the text.
}

// mark says when the text from an offset on was printed. The offset counts the dropped bytes too.
type mark struct {
	offset int
	at     time.Time
}

// Write never fails.
func (p *Printed) Write(data []byte) (int, error) {
	const markInterval = loggingDelay / 10
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.text == nil {
		p.text = slices.Clone(newline)
	}
	if len(p.marks) == 0 || time.Since(p.marks[len(p.marks)-1].at) > markInterval {
		p.marks = append(p.marks, mark{offset: p.dropped + len(p.text), at: time.Now()})
	}
	p.text = append(p.text, withoutReturns(data)...)
	if excess := len(p.text) - printedSize; excess > printedSize {
		p.text, p.dropped = slices.Clone(p.text[excess:]), p.dropped+excess
		for len(p.marks) > 1 && p.marks[1].offset <= p.dropped {
			p.marks = p.marks[1:]
		}
	}
	return len(data), nil
}

func withoutReturns(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\r"), nil) }

// around returns what was printed just before a time or later, from the start of its first line. It needs the lock.
func (p *Printed) around(written time.Time) []byte {
	first, _ := slices.BinarySearchFunc(p.marks, written.Add(-loggingDelay), func(m mark, earliest time.Time) int {
		return m.at.Compare(earliest)
	})
	if first == len(p.marks) || p.marks[first].at.After(written.Add(loggingDelay)) {
		return nil
	}
	start := max(p.marks[first].offset-p.dropped, 0)
	return p.text[max(bytes.LastIndex(p.text[:start], newline), 0):]
}

func (p *Printed) wasActiveAt(written time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.around(written) != nil
}

// holds reports whether the last bytes of a file's tail were all printed. It goes line by line, since a log may have
// only one of the two streams.
func (p *Printed) holds(tail []byte, added int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for line := range bytes.Lines(withoutReturns(tail[max(int64(len(tail))-added, 0):])) {
		if !bytes.Contains(p.text, line) {
			return false
		}
	}
	return len(tail) > 0
}

// isLoggedBy reports whether a file's tail proves it to be a log. A source file may well end with a printed line,
// since a compiler quotes them. But only a log gains whole lines the moment they are printed, and has them after
// the earlier ones.
func (p *Printed) isLoggedBy(tail []byte, added int64, written time.Time) bool {
	if !p.holds(tail, added) {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	start := bytes.LastIndex(tail[:max(int64(len(tail))-added, 0)], newline) + 1
	earlier, gained := withoutReturns(tail[:start]), withoutReturns(tail[start:])
	recent := p.around(written)
	// So long a text has its proof in itself, and may start within a line.
	if start == 0 && len(tail) == tailSize {
		lines := bytes.Split(bytes.TrimSpace(gained), newline)
		return len(bytes.TrimSpace(gained)) >= tailSize/2 && bytes.Contains(recent, lines[len(lines)-1])
	}
	isProof := func(line []byte) bool {
		return len(bytes.TrimSpace(line)) >= shortestProof && bytes.Contains(recent, slices.Concat(newline, line))
	}
	if !slices.ContainsFunc(slices.Collect(bytes.Lines(gained)), isProof) {
		return false
	}
	// With `tee -a`, devload's very first line follows those of another run.
	isFirst := p.dropped == 0 && bytes.HasPrefix(p.text[len(newline):], gained)
	earlier = bytes.TrimRight(earlier, "\n")
	lineBefore := earlier[max(bytes.LastIndex(earlier, newline), 0):]
	return isFirst || bytes.Contains(p.text, slices.Concat(lineBefore, newline))
}
