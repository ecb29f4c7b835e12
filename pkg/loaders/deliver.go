package loaders

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/internal/base/fanout"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// fetchesAtOnce bounds the exports that an engine runs side by side.
const fetchesAtOnce = 4

// maxLag is how long a node may hold up the nodes that share a read with it, before it has to read by itself.
// On a busy machine, every node is late now and then.
const maxLag = 3 * time.Second

// deliver takes planned jobs through the remaining steps, reading each layer once for all of them.
func (l *Loader) deliver(ctx context.Context, jobs []*job) {
	ctx = l.cluster.Watchdogs().HonourPauses(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	finishIdle := func(j *job) bool {
		isIdle := len(j.pending()) == 0
		if isIdle {
			running.Go(func() { j.finish(ctx) })
		}
		return isIdle
	}
	jobs = slices.DeleteFunc(jobs, finishIdle)
	copies := l.newCopying(jobs)
	defer copies.close()
	l.fetch(ctx, jobs, copies)
	jobs = slices.DeleteFunc(jobs, finishIdle)
	copies.keepOnly(jobs)
	freeDeltas := l.makeDeltas(ctx, jobs)
	defer freeDeltas()
	if l.options.DryRun {
		streams, _ := orderLayers(jobs)
		for i, j := range jobs {
			j.reportDryRun(streams[i])
			running.Go(func() { j.finish(ctx) })
		}
		return
	}
	copies.openEngines(ctx, jobs)
	finishIndex := copies.index(ctx)
	copies.explain(ctx)
	l.write(ctx, jobs, copies)
	finishIndex()
	l.rememberBases(ctx, jobs)
}

// write runs the jobs side by side, except that those which copy from a lead wait for it.
func (l *Loader) write(ctx context.Context, jobs []*job, copies *copying) {
	if loan := copies.planLoan(ctx); loan != nil {
		first, later := loan.split(jobs)
		copies.copyFromEngine(first)
		var running sync.WaitGroup
		defer running.Wait()
		running.Go(func() { l.stream(ctx, first) })
		jobs = later
		defer loan.lend(ctx)()
	}
	copies.copyFromEngine(jobs)
	l.stream(ctx, jobs)
}

// stream runs each job's attempt while the sources are read. A job that has to try again does so by itself.
func (l *Loader) stream(ctx context.Context, jobs []*job) {
	streams, sources := orderLayers(jobs)
	var wants [][]int
	for _, each := range streams {
		wants = append(wants, each.sources())
	}
	passing := l.layersToIndex(jobs, streams)
	var toIndex []int
	for _, each := range passing {
		toIndex = append(toIndex, each.source)
	}
	// A node that is held up by a frozen one must be freed before it counts as stalled itself.
	lag := min(maxLag, l.cluster.Watchdogs().Timeout/2)
	receivers, stop := fanout.Share(ctx, sources, append(wants, toIndex), lag)
	defer stop()
	var indexing sync.WaitGroup
	defer indexing.Wait()
	indexCtx, stopIndexing := context.WithCancel(ctx)
	defer stopIndexing()
	if len(passing) > 0 {
		indexing.Go(func() { l.indexLayers(indexCtx, passing, receivers[len(jobs)]) })
	}
	var running sync.WaitGroup
	for i, j := range jobs {
		streams[i].receiver = receivers[i]
		running.Go(func() {
			again := j.attempt(ctx, streams[i])
			if again {
				l.deliver(ctx, []*job{j})
			} else {
				j.finish(ctx)
			}
		})
	}
	running.Wait()
	// After a failure the source may have stalled, or the index may be the only one left to read a large layer.
	if !slices.ContainsFunc(jobs, (*job).hasFailed) {
		indexing.Wait()
	}
}

func (j *job) hasFailed() bool {
	return slices.ContainsFunc(j.targets, func(t *target) bool { return !t.hasSucceeded() })
}

func pendingByVariant(jobs []*job) map[*image.Variant][]*target {
	byVariant := map[*image.Variant][]*target{}
	for _, j := range jobs {
		for _, t := range j.pending() {
			byVariant[t.variant] = append(byVariant[t.variant], t)
		}
	}
	return byVariant
}

// missingLayers returns the positions of the layers that any of the targets' nodes lacks.
func missingLayers(targets []*target) []int {
	var positions []int
	for _, t := range targets {
		positions = append(positions, t.action.layers...)
	}
	slices.Sort(positions)
	return slices.Compact(positions)
}

// fetch asks each image's source for the layers that any of the nodes lacks.
// If it fails, an image that relied on those layers finds them missing, and is planned again.
func (l *Loader) fetch(ctx context.Context, jobs []*job, copies *copying) {
	byVariant := pendingByVariant(jobs)
	if len(byVariant) == 0 {
		return
	}
	defer event.StartStep(ctx, "", "fetch")()
	var fetching errgroup.Group
	fetching.SetLimit(fetchesAtOnce)
	for variant, targets := range byVariant {
		fetching.Go(func() error {
			fetchVariant(ctx, variant, targets, copies)
			return nil
		})
	}
	_ = fetching.Wait() // The failures are in the targets.
}

func fetchVariant(ctx context.Context, variant *image.Variant, targets []*target, copies *copying) {
	var err error
	content := copies.classicContent(ctx, variant, targets)
	if content == nil {
		content, err = variant.Fetch(ctx, missingLayers(targets))
	}
	for _, t := range targets {
		t.content = content
		if err != nil {
			t.fail(err)
		}
	}
}

func (j *job) reportDryRun(stream *layerStream) {
	for _, each := range stream.layers {
		each.target.report.BytesToSend += each.size()
		each.target.report.LayersPresent--
	}
	for _, t := range j.pending() {
		for _, made := range t.deltas {
			t.report.BytesToSend += made.Size()
			t.report.LayersPresent--
		}
		t.skip(dryRunReason)
	}
}
