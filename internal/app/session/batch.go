package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/app/project"
	"github.com/devload/devload/internal/app/record"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/loaders"
)

// batch builds some of a project's images side by side, records them, and may load each as soon as it is built.
type batch struct {
	session   *Session
	request   BuildRequest
	record    record.Record
	targets   []build.Target          // Under the names that they are built with.
	entries   map[string]record.Build // By those names.
	platforms []ocispec.Platform

	mu       sync.Mutex
	logs     map[string]BuildLog // Of the builds that have not succeeded yet.
	builds   []Build
	failures []error
}

func (s *Session) newBatch(request BuildRequest) (*batch, error) {
	var err error
	request.Project, err = s.readProject(request.Project)
	if err != nil {
		return nil, err
	}
	selected, err := request.Project.Select(request.Names)
	if err != nil {
		return nil, err
	}
	if request.AsChoosesImage {
		selected = targetsMeantBy(request.As, selected)
	}
	b := &batch{session: s, request: request, entries: map[string]record.Build{}, logs: map[string]BuildLog{}}
	b.targets, err = request.rename(selected)
	if err != nil {
		return nil, err
	}
	var all []string
	for _, target := range request.Project.Targets {
		all = append(all, target.Name)
	}
	for i, target := range b.targets {
		own := selected[i].Name
		b.entries[target.Name] = record.Build{Image: own, Order: slices.Index(all, own), Name: target.Name}
	}
	b.record, err = s.record()
	if err != nil {
		return nil, err
	}
	if err := b.record.KeepOnly(all); err != nil {
		s.observer.OnStandingWarning("the build record keeps an image that the project has dropped: " + err.Error())
	}
	return b, nil
}

// rename applies As and Tag.
func (r BuildRequest) rename(targets []build.Target) ([]build.Target, error) {
	if r.As != "" && len(targets) > 1 {
		return nil, problem.Usage.Errorf("BuildRequest.As names one image, and %d would be built; "+
			"name the one to build, or use BuildRequest.Tag", len(targets))
	}
	renamed := slices.Clone(targets)
	for i, target := range targets {
		name := target.Name
		if r.As != "" {
			name = project.WithDefaultTag(r.As)
		}
		if r.Tag != "" {
			name = project.WithTag(name, r.Tag)
		}
		renamed[i].Name = name
		rival := slices.IndexFunc(renamed[:i], func(earlier build.Target) bool { return earlier.Name == name })
		switch {
		case rival < 0:
		case targets[rival].Name == target.Name:
			return nil, problem.Usage.Errorf("the project lists %s twice; give each image its own name", target.Name)
		default:
			return nil, problem.Usage.Errorf("BuildRequest.Tag would call two images %s; build each by itself", name)
		}
	}
	return renamed, nil
}

func (b *batch) run(ctx context.Context) ([]Build, error) {
	s := b.session
	_, err := build.Run(ctx, b.targets, build.Options{
		Platforms: b.platforms,
		Args:      b.request.Args,
		Sources:   s.imageOptions(),
		Clients:   s.engines,
		OnWarning: s.observer.OnStandingWarning,
		Log:       b.startLog,
		OnBuilt:   func(result build.Result) { b.onBuilt(ctx, result) },
	})
	for _, target := range b.targets {
		if log := b.logs[target.Name]; log != nil && ctx.Err() == nil {
			log.Failed()
		}
	}
	slices.SortStableFunc(b.builds, func(x, y Build) int { return x.entry.Order - y.entry.Order })
	return b.builds, errors.Join(append([]error{err}, b.failures...)...)
}

func (b *batch) startLog(target build.Target) io.Writer {
	b.mu.Lock()
	defer b.mu.Unlock()
	log := b.session.observer.OnBuildStart(target.Name)
	b.logs[target.Name] = log
	return log
}

func (b *batch) onBuilt(ctx context.Context, result build.Result) {
	b.mu.Lock()
	b.logs[result.Target.Name].Succeeded()
	delete(b.logs, result.Target.Name)
	b.mu.Unlock()

	builds, err := b.recordAndLoad(ctx, result)

	b.mu.Lock()
	defer b.mu.Unlock()
	b.builds = append(b.builds, builds...)
	b.failures = append(b.failures, err)
}

func (b *batch) recordAndLoad(ctx context.Context, result build.Result) ([]Build, error) {
	options := b.session.imageOptions()
	options.IDsOnly = !b.handsOn()
	images, err := b.session.open(ctx, options, result.Source)
	if err != nil {
		return nil, err
	}
	defer images.Close()
	built := images.Images[0]
	entry := b.entries[result.Target.Name]
	entry.Source = result.Source.From
	entry.Ref = string(built.Ref())
	// The record comes last, so that skaffold's copy in the engine does not pass for a newer build.
	handErr := b.handToSkaffold(ctx, result.Source, built)
	saveErr := b.save(entry)
	if handErr != nil || saveErr != nil {
		return nil, errors.Join(saveErr, handErr)
	}

	began := time.Now()
	report := &loaders.Report{Images: []loaders.ImageReport{{Name: built.Name, ID: built.ID(), Ref: built.Ref()}}}
	if b.request.Load {
		report, err = b.session.loader.Load(ctx, images.Images)
	}
	var builds []Build
	for _, each := range report.Images {
		builds = append(builds, Build{
			ImageReport: each, Took: result.Took, LoadTook: time.Since(began), cluster: report.Cluster, entry: entry,
		})
	}
	return builds, err
}

// handsOn reports whether the images go to the nodes or to skaffold at once, so that no later load is needed.
func (b *batch) handsOn() bool { return b.request.Load || b.request.Skaffold != nil }

// save records a build. A failure is only a warning if no later load depends on the record.
func (b *batch) save(entry record.Build) error {
	warn := b.session.observer.OnStandingWarning
	err := b.record.Save(entry, warn)
	if err != nil && b.handsOn() {
		warn(fmt.Sprintf("plain `devload load` will find an earlier build, or none: %s", err))
		return nil
	}
	return err
}
