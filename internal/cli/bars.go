package cli

import (
	"cmp"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// bars is the animated part of a terminal. It uses no colour.
type bars struct {
	*mpb.Progress
	all       []*mpb.Bar
	transfers map[transfer]*mpb.Bar
	spinning  int // The number of spinners that have not ended.
}

// widestImages leaves room for the bar in a window of 80 columns.
const widestImages = 24

// transfer is some images on their way to a node.
type transfer struct{ images, node string }

// animate runs draw on the bars, if this is a terminal that should have any. dev has its rows, or plain lines.
func (c *console) animate(draw func(*bars)) {
	if c.isDev || c.flags.quiet || c.flags.verbose || !isTerminal(c.streams.Err) || os.Getenv("TERM") == "dumb" {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.prompting != "" {
		return
	}
	if c.bars == nil {
		c.bars = &bars{
			Progress: mpb.New(mpb.WithOutput(c.streams.Err), mpb.WithWidth(30),
				mpb.WithRefreshRate(100*time.Millisecond)),
			transfers: map[transfer]*mpb.Bar{},
		}
	}
	draw(c.bars)
}

func (c *console) stopBars() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropBars()
}

// endSpinner ends the animation with its last bar.
func (c *console) endSpinner(of *bars, spinner *mpb.Bar) {
	c.mu.Lock()
	defer c.mu.Unlock()
	spinner.Abort(true)
	of.spinning--
	if c.bars == of && of.spinning == 0 && len(of.transfers) == 0 {
		c.dropBars()
	}
}

// dropBars must be called with c.mu held.
func (c *console) dropBars() {
	if c.bars != nil {
		for _, bar := range c.bars.all {
			bar.Abort(true)
		}
		c.bars.Wait()
		c.bars = nil
	}
}

// notePrompt keeps the bars and rows from drawing over a password prompt, from a node's Prompt to its next Step.
func (c *console) notePrompt(e event.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case e.Kind == event.Prompt:
		c.prompting = e.Node
	case c.prompting != "" && e.Node == c.prompting:
		c.prompting = ""
	default:
		return
	}
	if c.footer != nil {
		c.footer.Lend(c.prompting != "")
	}
}

func (c *console) isPrompting() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.prompting != ""
}

func describeTransfer(sent, total int64) string {
	if sent == total {
		return formatSize(total) + ", unpacking"
	}
	return formatSize(sent) + " of " + formatSize(total)
}

func (b *bars) showTransfer(e event.Event) {
	key := transfer{images: cmp.Or(e.Text, image.Name(e.Image).Short()), node: e.Node}
	bar := b.transfers[key]
	if bar == nil {
		state := decor.Any(func(s decor.Statistics) string { return describeTransfer(s.Current, s.Total) })
		bar = b.AddBar(0, mpb.AppendDecorators(state), mpb.PrependDecorators(
			decor.Name(shorten(oneLine(key.images), widestImages), decor.WCSyncSpaceR),
			decor.Name("to "+oneLine(key.node), decor.WCSyncSpaceR)))
		b.transfers[key], b.all = bar, append(b.all, bar)
	}
	bar.SetTotal(e.Total, false)
	bar.SetCurrent(e.Sent)
}

// endTransfers removes the bars of an image that the nodes have.
func (c *console) endTransfers(name image.Name) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bars == nil {
		return
	}
	for key, bar := range c.bars.transfers {
		if key.images == name.Short() {
			bar.Abort(true)
			delete(c.bars.transfers, key)
		}
	}
}

// spin shows a task's latest status on one line, until done.
func (c *console) spin(task string) (status func(string), done func()) {
	var latest atomic.Pointer[string]
	latest.Store(new(string))
	done = func() {}
	c.animate(func(b *bars) {
		bar := b.AddSpinner(0, mpb.BarWidth(1), mpb.PrependDecorators(decor.Name(printable(task)+" ")),
			mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return *latest.Load() })))
		b.all = append(b.all, bar)
		b.spinning++
		done = sync.OnceFunc(func() { c.endSpinner(b, bar) })
	})
	return func(text string) { latest.Store(new(" " + oneLine(text))) }, done
}
