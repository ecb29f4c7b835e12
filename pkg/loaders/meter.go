package loaders

import (
	"io"
	"sync"

	"github.com/devload/devload/pkg/loaders/internal/watchdog"
)

// meter reports the bytes on their way to a node, to the user and to the watchdog.
type meter struct {
	report func(sent, total int64)
	watch  *watchdog.Watchdog
	shared *traffic

	sent, total int64
	toUnpack    int64 // It includes the layers that the node holds packed.
}

func (m *meter) advance(by int64) {
	m.sent += by
	if m.sent == m.total {
		m.allowUnpacking()
	} else {
		m.watch.Restart(0)
	}
	m.report(m.shared.add(by))
}

// allowUnpacking gives the node the time for work that shows no progress.
func (m *meter) allowUnpacking() { m.watch.Restart(watchdog.TimeToUnpack(m.toUnpack)) }

// traffic adds up the loads that overlap on one node, since the user sees one bar for it.
type traffic struct {
	mu          sync.Mutex
	loads       int
	sent, total int64
}

func (t *traffic) join(total int64) (leave func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.loads == 0 {
		t.sent, t.total = 0, 0
	}
	t.loads++
	t.total += total
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.loads--
	}
}

func (t *traffic) add(bytes int64) (sent, total int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sent += bytes
	return t.sent, t.total
}

type meteredWriter struct {
	to     io.Writer
	report *NodeReport
	meter  *meter
}

func (w meteredWriter) Write(p []byte) (int, error) {
	n, err := w.to.Write(p)
	w.report.BytesSent += int64(n)
	w.meter.advance(int64(n))
	return n, err
}
