package cli

import (
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/devload/devload/pkg/event"
)

// bars is the animated part of a terminal. It uses no colour.
type bars struct {
	*mpb.Progress
	all      []*mpb.Bar
	byNode   map[string]*mpb.Bar
	spinning int // The number of spinners that have not ended.
}

// animate runs draw on the bars, if this is a terminal that should have any.
func (c *console) animate(draw func(*bars)) {
	if c.flags.quiet || c.flags.verbose || !isTerminal(c.streams.Err) || os.Getenv("TERM") == "dumb" {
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
			byNode: map[string]*mpb.Bar{},
		}
	}
	draw(c.bars)
}

func (c *console) stopBars() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropBars()
}

// endSpinner ends the animation with its last bar, so that an idle dev draws nothing.
func (c *console) endSpinner(of *bars, spinner *mpb.Bar) {
	c.mu.Lock()
	defer c.mu.Unlock()
	spinner.Abort(true)
	of.spinning--
	if c.bars == of && of.spinning == 0 && len(of.byNode) == 0 {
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

// notePrompt keeps the bars from drawing over a password prompt, from a node's Prompt to its next Step.
func (c *console) notePrompt(e event.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.Kind == event.Prompt {
		c.prompting = e.Node
	} else if e.Node == c.prompting {
		c.prompting = ""
	}
}

func (b *bars) showTransfer(e event.Event) {
	bar := b.byNode[e.Node]
	if bar == nil {
		state := decor.Any(func(s decor.Statistics) string {
			if s.Current == s.Total {
				return formatSize(s.Total) + ", unpacking"
			}
			return formatSize(s.Current) + " of " + formatSize(s.Total)
		})
		name := decor.Name(printable(e.Node), decor.WCSyncSpaceR)
		bar = b.AddBar(0, mpb.PrependDecorators(name), mpb.AppendDecorators(state))
		b.byNode[e.Node], b.all = bar, append(b.all, bar)
	}
	bar.SetTotal(e.Total, false)
	bar.SetCurrent(e.Sent)
}

// spin shows a task's latest status on one line, until done.
func (c *console) spin(task string) (status func(string), done func()) {
	var latest atomic.Pointer[string]
	latest.Store(new(string))
	done = func() {}
	c.animate(func(b *bars) {
		bar := b.AddSpinner(0, mpb.BarWidth(1), mpb.PrependDecorators(decor.Name(printable(task))),
			mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return *latest.Load() })))
		b.all = append(b.all, bar)
		b.spinning++
		done = sync.OnceFunc(func() { c.endSpinner(b, bar) })
	})
	return func(text string) { latest.Store(new(printable(text))) }, done
}
