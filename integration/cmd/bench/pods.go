//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

// podPatience covers a first compile with an empty cache.
const podPatience = 10 * time.Minute

type podEvent struct {
	name  string
	ready bool
	at    time.Time
}

// podWatch notes when the API server reports each change to the pods of an app.
type podWatch struct {
	cluster lab.Cluster
	events  <-chan podEvent
	old     string // The pod that was there at the start.
	stop    func()
}

// watchPods returns once the watch has listed the app's pod, so that starting it is not timed.
func watchPods(ctx context.Context, cluster lab.Cluster, app string) (*podWatch, error) {
	ctx, cancel := context.WithTimeout(ctx, podPatience)
	watch := cluster.Kubectl(ctx, "get", "pods", "--watch", "--selector=app="+app,
		`--output=jsonpath={.metadata.name} {.status.conditions[?(@.type=="Ready")].status}{"\n"}`)
	lines, err := watch.StdoutPipe()
	if err == nil {
		err = watch.Start()
	}
	if err != nil {
		cancel()
		return nil, err
	}
	events := make(chan podEvent, 1000) // Room for all, so that each is stamped as it arrives.
	go func() {
		defer close(events)
		for scanner := bufio.NewScanner(lines); scanner.Scan(); {
			name, ready, _ := strings.Cut(scanner.Text(), " ")
			events <- podEvent{name: name, ready: ready == "True", at: time.Now()}
		}
		_ = watch.Wait() // It only ends by a kill, or with events that are then missed.
	}()
	w := &podWatch{cluster: cluster, events: events, stop: func() {
		cancel()
		for open := true; open; {
			_, open = <-events
		}
	}}
	first, listed := <-events
	if !listed {
		defer w.stop()
		return nil, errors.Join(fmt.Errorf("kubectl listed no pod of %s", app), context.Cause(ctx))
	}
	w.old = first.name
	return w, nil
}

// awaitPrinting returns when the pod that prints mark became ready.
func (w *podWatch) awaitPrinting(ctx context.Context, mark string) (time.Time, error) {
	var failure error
	for event := range w.events {
		if !event.ready || event.name == w.old {
			continue
		}
		// A pod is ready when it starts, which may be before it prints.
		failure = process.Retry(ctx, 5*time.Second, func() error {
			printed, err := process.Output(w.cluster.Kubectl(ctx, "logs", event.name))
			if err == nil && printed != mark {
				return fmt.Errorf("pod %s prints %q, want %s", event.name, printed, mark)
			}
			return err
		})
		if failure == nil {
			return event.at, nil
		}
	}
	return time.Time{}, errors.Join(errors.New("no pod of the edit became ready"), failure, context.Cause(ctx))
}

func awaitOnePod(ctx context.Context, cluster lab.Cluster, app string) error {
	return process.Retry(ctx, time.Minute, func() error {
		pods, err := process.Output(cluster.Kubectl(ctx, "get", "pods", "--selector=app="+app, "--output=name"))
		if err == nil && len(strings.Fields(pods)) != 1 {
			return fmt.Errorf("want one pod of %s, not %q", app, pods)
		}
		return err
	})
}
