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

	"github.com/devload/devload/internal/format/buildlog"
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

// MostAtOnce is how many builds may run side by side.
func (o Options) MostAtOnce() int {
	if o.Jobs > 0 {
		return o.Jobs
	}
	return max(leastDefaultJobs, runtime.GOMAXPROCS(0))
}

// run starts the first job that is ready whenever there is room. It returns when all have ended.
func (s schedule) run(ctx context.Context, jobs []*Job) {
	var workers sync.WaitGroup
	defer workers.Wait()
	done := make(chan *Job)
	for active := 0; ; {
		next := slices.IndexFunc(jobs, (*Job).isReady)
		switch {
		case next >= 0 && active < s.options.MostAtOnce():
			active++
			jobs[next].state = running
			workers.Go(func() {
				j := jobs[next]
				j.result, j.failure = s.build(ctx, j)
				close(j.ended)
				done <- j
			})
		case active > 0:
			finished := <-done
			finished.state = ended
			active--
		default:
			return
		}
	}
}

func (j *Job) isReady() bool {
	isAwaited := func(each edge) bool { return each.base.state != ended }
	return j.state == waiting && !slices.ContainsFunc(j.bases, isAwaited)
}

func (s schedule) build(ctx context.Context, j *Job) (result Result, err error) {
	if ctx.Err() != nil {
		return Result{}, context.Cause(ctx)
	}
	j.builtFrom, err = j.builtBases()
	if err != nil {
		return Result{}, err
	}
	if j.target.Built != nil {
		return *j.target.Built, s.shareWithChildren(ctx, j, *j.target.Built)
	}
	err = buildlog.Run(ctx, j.target.Name, func(log io.Writer) (err error) {
		result, err = s.runBuilder(ctx, j, log)
		return err
	})
	return result, err
}

func (s schedule) runBuilder(ctx context.Context, j *Job, log io.Writer) (Result, error) {
	target, start := j.target, time.Now()
	request := Request{Name: target.Name, Options: s.options, Log: log, Built: j.builtFrom, job: j, tools: s.tools}
	result, err := target.builder().Build(ctx, request)
	if setup, isSetup := errors.AsType[setupError](err); isSetup {
		return result, setup.error
	}
	if err != nil {
		return result, fmt.Errorf("build %s: %w", target.Name, err)
	}
	result.Source.As = target.Name
	if err := s.shareWithChildren(ctx, j, result); err != nil {
		return result, err
	}
	result.Target, result.Took = target, time.Since(start)
	return result, nil
}

// shareWithChildren puts an image in the engine, if another target will look for it there.
func (s schedule) shareWithChildren(ctx context.Context, j *Job, result Result) error {
	if !j.inEngine {
		return nil
	}
	if err := ToEngine(ctx, result.Source, s.options); err != nil {
		return fmt.Errorf("put %s in the engine, for the images that need it: %w", j.target.Name, err)
	}
	return nil
}

func (j *Job) wasSkipped() bool {
	return slices.ContainsFunc(j.bases, func(each edge) bool { return each.base.failure != nil })
}

// builtBases fails if a base has failed, since the job would then start from an earlier build of it.
func (j *Job) builtBases() (map[string]Result, error) {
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
