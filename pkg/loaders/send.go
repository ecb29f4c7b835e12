package loaders

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/devload/devload/internal/driver/noderuntime"
	"github.com/devload/devload/internal/driver/ociarchive"
)

// tidyTimeout bounds the clean-up that follows a failure or an interrupt.
const tidyTimeout = 5 * time.Second

// send imports the parcel under the content references alone.
func (j *job) send(ctx context.Context, p *parcel) error {
	defer p.receiver.Close()
	var archive ociarchive.Archive
	for _, it := range j.items {
		if it.writeRef {
			archive.Images = append(archive.Images, it.named(it.ref))
		}
	}
	if len(archive.Images) == 0 {
		return nil
	}
	defer j.loader.step(j.Name, "send")()
	ctx, watch := j.loader.watch(ctx)
	defer watch.stop()
	m := &meter{job: j, watch: watch}
	for _, layer := range p.layers {
		m.total += layer.size()
		archive.Layers = append(archive.Layers, ociarchive.Layer{Digest: layer.digest(), Size: layer.size(), Copy: func(to io.Writer) error {
			m.to, m.report = to, layer.item.report
			if err := p.receiver.Copy(ctx, m, layer.source); err != nil {
				return err
			}
			m.report.LayersSent++
			m.report.LayersPresent--
			return nil
		}})
	}
	for _, it := range j.items {
		for _, position := range it.layers {
			m.toUnpack += it.content.Layers[position].Size
		}
	}
	m.advance(0)
	return j.runtime.Import(ctx, archive)
}

// meter counts the layers' bytes on their way to a node.
type meter struct {
	job    *job
	watch  *watchdog
	to     io.Writer
	report *NodeReport

	sent, total, toUnpack int64
}

func (m *meter) Write(p []byte) (int, error) {
	n, err := m.to.Write(p)
	m.report.BytesSent += int64(n)
	m.advance(int64(n))
	return n, err
}

func (m *meter) advance(by int64) {
	if m.sent += by; m.sent == m.total {
		m.watch.progress(m.toUnpack)
	} else {
		m.watch.progress(0)
	}
	m.job.loader.emit(Event{Kind: Progress, Node: m.job.Name, Sent: m.sent, Total: m.total})
}

// tidy also runs after an interrupt.
func (j *job) tidy(ctx context.Context, imported bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	if leaser, ok := j.runtime.(noderuntime.Leaser); ok {
		leaser.Release(ctx)
	} else if !imported {
		j.takeBack(ctx)
	}
}

// takeBack removes the references that a failed import left on broken images.
// One that has all its layers stays: another load may have just made it.
func (j *job) takeBack(ctx context.Context) {
	has, err := j.survey(ctx)
	if err != nil {
		return // The next load repairs it.
	}
	records, err := j.runtime.Records(ctx)
	if err != nil {
		return
	}
	var broken []string
	for _, it := range j.items {
		if !it.writeRef || it.unpackedIn(has) {
			continue
		}
		// CRI adds a record named by the ID. If the image was there before, that one is not this load's.
		idIsNew := !j.before.HasImage(it.id)
		for _, record := range records {
			if record.Name == it.ref || record.Name == it.id.String() && idIsNew {
				broken = append(broken, record.Name)
			}
		}
	}
	if len(broken) > 0 {
		slices.Sort(broken)
		_ = j.runtime.Remove(ctx, slices.Compact(broken)) // The load's own failure is the one to report.
	}
}
