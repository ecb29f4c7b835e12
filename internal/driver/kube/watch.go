package kube

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/pkg/event"
)

const (
	// recheckInterval bounds the delay when a watch is silently dead, as behind a proxy that buffers.
	recheckInterval           = 2 * time.Second
	backgroundRecheckInterval = 20 * time.Second
	// longestRewatchPause bounds the pause before a watch is opened again. A user who may not watch polls at this pace.
	longestRewatchPause = time.Second
	// outageLimit is how long a wait outlasts a server that fails every request.
	outageLimit = time.Minute
	// metadataOnly asks for events without the objects' bodies, which the private scheme could not decode.
	metadataOnly = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
)

// Subject is a set of objects whose changes may end a wait.
type Subject struct{ request func(*Client) *rest.Request }

// Matching is the objects that a selector matches.
func (r Resource[Object]) Matching(namespace string, selector Selector) Subject {
	return Subject{request: func(c *Client) *rest.Request { return r.selection(c, namespace, selector) }}
}

// Named is one object.
func (r Resource[Object]) Named(namespace, name string) Subject {
	return r.Matching(namespace, Selector{Fields: "metadata.name=" + name})
}

// Wait says when Until checks.
type Wait struct {
	On []Subject
	// Alarm is a time at which to check though nothing has changed. The zero value sets none.
	Alarm time.Time
	// Background marks a wait that lasts for hours. It checks less often when nothing seems to change.
	Background bool
}

func (w Wait) recheck() time.Duration {
	if w.Background {
		return backgroundRecheckInterval
	}
	return recheckInterval
}

// Until calls check at once and after each change, until it returns true or an error.
//
// The watches only say when to look, and check reads the objects itself. So it never acts on a stale copy, and a
// watch that breaks or is forbidden costs time but loses nothing. An error of check that wraps a temporary failure of
// the API server ends the wait only if such failures go on for a minute.
func (c *Client) Until(ctx context.Context, wait Wait, check func() (done bool, err error)) error {
	changed, stop := c.watchAll(ctx, wait.On)
	defer stop()
	var alarm <-chan time.Time
	if !wait.Alarm.IsZero() {
		alarm = time.After(time.Until(wait.Alarm))
	}
	lastAnswer := time.Now()
	for {
		done, err := check()
		switch {
		case err == nil && done:
			return nil
		case err == nil:
			lastAnswer = time.Now()
		case ctx.Err() != nil || !IsOutage(err):
			return err
		case time.Since(lastAnswer) >= outageLimit:
			return fmt.Errorf("gave up after %s: %w", outageLimit, c.explain(err))
		default:
			text := "The API server at " + c.Server() + " is failing; still waiting"
			event.Emit(ctx, event.Event{Kind: event.Waiting, Text: text})
		}
		select {
		case <-changed:
		case <-alarm:
		case <-time.After(wait.recheck()):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Follow is like Until, but has no goal: it outlasts every failure, and returns when ctx ends.
func (c *Client) Follow(ctx context.Context, wait Wait, check func() error) {
	for ctx.Err() == nil {
		_ = c.Until(ctx, wait, func() (bool, error) { return false, check() }) // check has seen the failure.
		_ = sleep.For(ctx, recheckInterval)                                    // The loop ends with ctx.
	}
}

// watchAll signals on one channel for all subjects. Changes that come during a check count as one.
func (c *Client) watchAll(ctx context.Context, subjects []Subject) (changed <-chan struct{}, stop func()) {
	ctx, cancel := context.WithCancel(event.Drop(withoutLogging(ctx), event.Waiting))
	signals := make(chan struct{}, 1)
	signal := func() {
		select {
		case signals <- struct{}{}:
		default:
		}
	}
	var watching sync.WaitGroup
	for _, subject := range subjects {
		watching.Go(func() { c.keepWatching(ctx, subject, signal) })
	}
	return signals, func() {
		cancel()
		watching.Wait()
	}
}

// keepWatching opens a watch anew whenever it ends. The end counts as a change, since one may have been missed.
func (c *Client) keepWatching(ctx context.Context, subject Subject, signal func()) {
	for pause := firstPause; ; pause = min(2*pause, longestRewatchPause) {
		c.watchOnce(ctx, subject, signal)
		if err := sleep.For(ctx, pause); err != nil {
			return
		}
		signal()
	}
}

// watchOnce gives no resource version, so the server begins with an event for each object that exists.
func (c *Client) watchOnce(ctx context.Context, subject Subject, signal func()) {
	events, err := subject.request(c).Param("watch", "true").SetHeader("Accept", metadataOnly).Watch(ctx)
	if err != nil {
		return // The next check shows whether the failure matters.
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		if event.Type == watch.Error {
			return
		}
		signal()
	}
}
