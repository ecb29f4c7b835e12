package event

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

type listenerKey struct{}

// Listen returns a context whose events go to listener, and then to the listeners of ctx.
// Calls of listener never overlap.
func Listen(ctx context.Context, listener func(Event)) context.Context {
	var mu sync.Mutex
	return context.WithValue(ctx, listenerKey{}, func(e Event) {
		mu.Lock()
		listener(e)
		mu.Unlock()
		Emit(ctx, e)
	})
}

// Drop returns a context whose events of these kinds do not reach the listeners of ctx.
func Drop(ctx context.Context, kinds ...Kind) context.Context {
	return context.WithValue(ctx, listenerKey{}, func(e Event) {
		if !slices.Contains(kinds, e.Kind) {
			Emit(ctx, e)
		}
	})
}

// Only returns a context of whose events only these kinds reach the listeners of ctx.
func Only(ctx context.Context, kinds ...Kind) context.Context {
	return context.WithValue(ctx, listenerKey{}, func(e Event) {
		if slices.Contains(kinds, e.Kind) {
			Emit(ctx, e)
		}
	})
}

// About returns a context whose events concern an image, unless they name another.
func About(ctx context.Context, image string) context.Context {
	return context.WithValue(ctx, listenerKey{}, func(e Event) {
		e.Image = cmp.Or(e.Image, image)
		Emit(ctx, e)
	})
}

// Emit hands an event to the listeners of ctx, if it has any. It may be called from any goroutine.
func Emit(ctx context.Context, e Event) {
	listener, found := ctx.Value(listenerKey{}).(func(Event))
	if found {
		listener(e)
	}
}

// Warnf emits a Warning.
func Warnf(ctx context.Context, format string, args ...any) {
	Emit(ctx, Event{Kind: Warning, Text: fmt.Sprintf(format, args...)})
}

// WarnOncef emits a Warning that need be shown only once.
func WarnOncef(ctx context.Context, format string, args ...any) {
	Emit(ctx, Event{Kind: Warning, Text: fmt.Sprintf(format, args...), Once: true})
}

// Notef emits a Note.
func Notef(ctx context.Context, format string, args ...any) {
	Emit(ctx, Event{Kind: Note, Text: fmt.Sprintf(format, args...)})
}

// Detailf emits a Detail.
func Detailf(ctx context.Context, format string, args ...any) {
	Emit(ctx, Event{Kind: Detail, Text: fmt.Sprintf(format, args...)})
}

// StartStep starts the clock for a step, and returns the function that emits its end. The node may be empty.
func StartStep(ctx context.Context, node, name string) (end func()) {
	start := time.Now()
	return func() { Emit(ctx, Event{Kind: Step, Node: node, Text: name, Duration: time.Since(start)}) }
}

// StartTask emits TaskStarted, and returns the function that emits TaskEnded.
func StartTask(ctx context.Context, task string) (end func()) {
	Emit(ctx, Event{Kind: TaskStarted, Text: task})
	return func() { Emit(ctx, Event{Kind: TaskEnded, Text: task}) }
}
