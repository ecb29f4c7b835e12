package cli

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/devload/devload/internal/format/buildlog"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// board is what dev's screen knows of each image. Its methods may be called from any goroutine.
type board struct {
	palette palette
	hasKeys bool

	mu     sync.Mutex
	rows   []*row // In the project's order.
	chosen *row   // The keys act on it. It is nil only if there are no rows.
	added  int    // How many rows there have been, which picks the next colour.
}

// row is one image, or one of the project's commands.
type row struct {
	image  string // The whole name.
	label  string // The shortest name that no other row has.
	colour string

	state     event.State
	since     time.Time // When it came into this state.
	text      string    // What it waits for, or why it has failed.
	ports     []string
	steps     buildlog.Steps
	transfers map[string]event.Event // The latest Progress of each node.

	isMuted bool
	sources sources
}

// wholeName spells the Image of a builder's event as all other events do.
func wholeName(spelled string) string {
	name, err := image.ParseName(spelled)
	if err != nil || isCommand(spelled) {
		return spelled
	}
	return string(name)
}

func isCommand(name string) bool { return name == event.Deploy || name == event.Hooks }

// learn reports whether an event may have changed a row.
func (b *board) learn(e event.Event) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case e.Kind == event.Status:
		b.setState(e)
	case e.Kind == event.BuildStarted && e.Image == event.Hooks: // They have a row only while they run.
		b.setState(event.Event{Image: e.Image, State: event.StateBuilding})
	case e.Kind == event.BuildEnded && e.Image == event.Hooks:
		b.setState(event.Event{Image: e.Image, State: event.StateRemoved})
	case e.Kind == event.BuildOutput:
		if r := b.find(wholeName(e.Image)); r != nil {
			r.steps.Read(e.Text)
		}
	case e.Kind == event.Progress:
		if r := b.find(e.Image); r != nil {
			r.transfers[e.Node] = e
		}
	default:
		return false
	}
	return true
}

func (b *board) find(name string) *row {
	at := slices.IndexFunc(b.rows, func(r *row) bool { return r.image == name })
	if at < 0 {
		return nil
	}
	return b.rows[at]
}

func (b *board) setState(e event.Event) {
	r := b.find(e.Image)
	if e.State == event.StateRemoved {
		b.setRows(slices.DeleteFunc(b.rows, func(each *row) bool { return each == r }))
		return
	}
	if r == nil {
		r = &row{image: e.Image}
		if !isCommand(e.Image) {
			r.colour = serviceColours[b.added%len(serviceColours)]
			b.added++
		}
		b.setRows(append(b.rows, r))
	}
	if r.state != e.State {
		r.state, r.since = e.State, time.Now()
		r.steps, r.transfers = buildlog.Steps{}, map[string]event.Event{}
	}
	r.text, r.ports = cmp.Or(buildlog.Gist(e.Err), e.Text), e.Ports
}

func (b *board) setRows(rows []*row) {
	b.rows = rows
	uses := map[string]int{}
	for _, r := range rows {
		r.label, _, _ = strings.Cut(path.Base(r.image), ":")
		uses[r.label]++
	}
	for _, r := range rows {
		if uses[r.label] > 1 {
			r.label = image.Name(r.image).Short()
		}
		r.label = oneLine(r.label)
	}
	if !slices.Contains(rows, b.chosen) {
		b.chosen = nil
	}
	if len(rows) > 0 {
		b.chosen = cmp.Or(b.chosen, rows[0])
	}
}

// choose moves the choice by some rows, and goes round at the ends.
func (b *board) choose(by int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.chosen != nil {
		b.chosen = b.rows[(slices.Index(b.rows, b.chosen)+by+len(b.rows))%len(b.rows)]
	}
}

func (b *board) toggleMute() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.chosen != nil && !isCommand(b.chosen.image) {
		b.chosen.isMuted = !b.chosen.isMuted
	}
}

// toRebuild returns the chosen row's image, if it can be rebuilt.
func (b *board) toRebuild() (name string, isChosen bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.chosen == nil || b.chosen.image == event.Hooks {
		return "", false
	}
	return b.chosen.image, true
}
