package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/devload/devload/internal/app/project"
	"github.com/devload/devload/internal/app/record"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// round builds some of a project's images, records them, and with a loader, loads each as it is ready.
type round struct {
	app     *app
	request buildRequest
	record  record.Record
	targets []build.Target          // Under the names that they are built with.
	entries map[string]record.Build // By those names.
	options build.Options
	loader  *loaders.Loader
}

type builtImage struct {
	loaders.ImageReport
	cluster        loaders.ClusterReport
	projectName    string
	order          int
	took, loadTook time.Duration
}

func (a *app) newRound(request buildRequest, names []string) (*round, error) {
	project, err := project.Load(a.file)
	if err != nil {
		return nil, err
	}
	selected, err := project.Select(names)
	if err != nil {
		return nil, err
	}
	if request.ordered {
		selected = meantBy(request.as, selected)
	}
	r := &round{app: a, request: request, entries: map[string]record.Build{}}
	if r.targets, err = request.rename(selected); err != nil {
		return nil, err
	}
	if r.options.Args, err = request.buildArgs(); err != nil {
		return nil, err
	}
	r.options.Sources = request.imageOptions()
	r.options.Sources.OnWarning = a.showWarning
	r.options.OnWarning = a.showWarning
	var all []string
	for _, target := range project.Targets {
		all = append(all, target.Name)
	}
	for i, target := range r.targets {
		r.entries[target.Name] = record.Build{Image: selected[i].Name, Order: slices.Index(all, selected[i].Name), Name: target.Name}
	}
	if r.record, err = a.record(); err != nil {
		return nil, err
	}
	if err := r.record.KeepOnly(all); err != nil {
		a.showWarning(fmt.Sprintf("the build record keeps an image that the project has dropped: %s", err))
	}
	return r, nil
}

// showWarning prints a warning of the library once, though each image and each round of dev repeats it.
func (a *app) showWarning(message string) {
	_, shown := a.shownWarnings.LoadOrStore(message, true)
	if !shown {
		a.warn("%s", message)
	}
}

// remember records a build. That may fail where no later `devload load` is needed to deliver it.
func (r *round) remember(entry record.Build) error {
	err := r.record.Save(entry, r.app.showWarning)
	if err != nil && (r.loader != nil || r.request.skaffold != nil) {
		r.app.showWarning(fmt.Sprintf("plain `devload load` will find an earlier build, or none: %s", err))
		return nil
	}
	return err
}

func (r *round) run(ctx context.Context) ([]builtImage, error) {
	var mu sync.Mutex
	var built []builtImage
	var failures []error
	unfinished := map[string]*buildLog{}
	options := r.options
	options.Log = func(target build.Target) io.Writer {
		mu.Lock()
		defer mu.Unlock()
		unfinished[target.Name] = r.app.newBuildLog(target.Name)
		return unfinished[target.Name]
	}
	options.OnBuilt = func(result build.Result) {
		mu.Lock()
		unfinished[result.Target.Name].done()
		delete(unfinished, result.Target.Name)
		mu.Unlock()
		images, err := r.take(ctx, result)
		mu.Lock()
		defer mu.Unlock()
		built, failures = append(built, images...), append(failures, err)
	}
	_, err := build.Run(ctx, r.targets, options)
	for _, target := range r.targets {
		if log := unfinished[target.Name]; log != nil && ctx.Err() == nil {
			log.showFailure()
		}
	}
	slices.SortStableFunc(built, func(a, b builtImage) int { return a.order - b.order })
	return built, errors.Join(append([]error{err}, failures...)...)
}

func (r *round) take(ctx context.Context, result build.Result) (built []builtImage, err error) {
	options := image.Options{IDsOnly: r.loader == nil && r.request.skaffold == nil}
	images, err := r.app.opener([]image.Source{result.Source})(ctx, options)
	if err != nil {
		return nil, err
	}
	defer images.Close()
	entry := r.entries[result.Target.Name]
	entry.Source, entry.Ref = result.Source.From, string(images.Images[0].Ref())
	if err := errors.Join(r.remember(entry), r.handToSkaffold(ctx, result, images.Images[0])); err != nil {
		return nil, err
	}
	report, start := &loaders.Report{}, time.Now()
	if r.loader != nil {
		report, err = r.loader.Load(ctx, images.Images)
	} else {
		for _, each := range images.Images {
			report.Images = append(report.Images, loaders.ImageReport{Name: each.Name, ID: each.ID(), Ref: each.Ref()})
		}
	}
	for _, each := range report.Images {
		built = append(built, builtImage{ImageReport: each, cluster: report.Cluster, projectName: entry.Image, order: entry.Order, took: result.Took, loadTook: time.Since(start)})
	}
	return built, err
}
