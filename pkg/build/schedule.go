package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"
)

type jobState int

const (
	waiting jobState = iota
	running
	ended
)

// leastDefaultJobs lets a small machine overlap builds, which mostly wait for the engine or the network.
const leastDefaultJobs = 4

// schedule runs jobs that have no cycle.
type schedule struct {
	options Options
	tools   *dockerTools
}

func (s schedule) limit() int {
	if s.options.Jobs > 0 {
		return s.options.Jobs
	}
	return max(leastDefaultJobs, runtime.GOMAXPROCS(0))
}

// run starts the first job that is ready whenever there is room. It returns when OnBuilt has returned for all.
func (s schedule) run(ctx context.Context, jobs []*job) {
	var workers sync.WaitGroup
	defer workers.Wait()
	done := make(chan *job)
	for active := 0; ; {
		next := slices.IndexFunc(jobs, (*job).isReady)
		switch {
		case next >= 0 && active < s.limit():
			active++
			jobs[next].state = running
			workers.Go(func() { s.work(ctx, jobs[next], done) })
		case active > 0:
			finished := <-done
			finished.state = ended
			active--
		default:
			return
		}
	}
}

func (j *job) isReady() bool {
	isAwaited := func(each edge) bool { return each.base.state != ended }
	return j.state == waiting && !slices.ContainsFunc(j.bases, isAwaited)
}

// work gives up its place before OnBuilt, so that a load does not hold up the next build.
func (s schedule) work(ctx context.Context, j *job, done chan<- *job) {
	j.result, j.failure = s.build(ctx, j)
	done <- j
	if j.failure == nil && s.options.OnBuilt != nil {
		s.options.OnBuilt(j.result)
	}
}

func (s schedule) build(ctx context.Context, j *job) (Result, error) {
	if ctx.Err() != nil {
		return Result{}, context.Cause(ctx)
	}
	target := j.target
	var err error
	request := Request{Name: target.Name, Options: s.options, Log: io.Discard, tools: s.tools}
	request.Built, err = j.builtBases()
	if err != nil {
		return Result{}, err
	}
	j.builtFrom = request.Built
	if s.options.Log != nil {
		request.Log = s.options.Log(target)
	}
	start := time.Now()
	result, err := target.builder().Build(ctx, request)
	if setup, isSetup := errors.AsType[setupError](err); isSetup {
		return Result{}, setup.error
	}
	if err != nil {
		return Result{}, fmt.Errorf("build %s: %w", target.Name, err)
	}
	result.Source.As = target.Name
	if j.inEngine {
		if err := ToEngine(ctx, result.Source, s.options); err != nil {
			return Result{}, fmt.Errorf("put %s in the engine, for the images that need it: %w", target.Name, err)
		}
	}
	result.Target, result.Took = target, time.Since(start)
	return result, nil
}

func (j *job) wasSkipped() bool {
	return slices.ContainsFunc(j.bases, func(each edge) bool { return each.base.failure != nil })
}

// builtBases fails if a base has failed, since the job would then start from an earlier build of it.
func (j *job) builtBases() (map[string]Result, error) {
	built := map[string]Result{}
	for _, each := range j.bases {
		if each.base.failure != nil {
			return nil, fmt.Errorf("%s was not built, since it needs %s", j.target.Name, each.base.target.Name)
		}
		maps.Copy(built, each.base.builtFrom)
		built[each.need.Name] = each.base.result
	}
	return built, nil
}
