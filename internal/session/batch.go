package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/session/record"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/loaders"
)

// batch builds some of a project's images side by side, records them, and may load each as soon as it is built.
type batch struct {
	session *Session
	request BuildRequest
	record  record.Record
	members []member
	options build.Options
	earlier []record.Build // The record from before the batch.

	mu   sync.Mutex
	logs map[string]BuildLog // Of the builds that have not succeeded yet.
	// hasDockerfile and outcomes are what the patcher has said, by the names that are built.
	hasDockerfile map[string]bool
	outcomes      map[string]patchbuild.Outcome
	builds        []Build
	failures      []error
}

func (s *Session) newBatch(
	ctx context.Context, request BuildRequest, selected []member, platforms []ocispec.Platform,
) (*batch, error) {
	b := &batch{
		session: s, request: request,
		logs: map[string]BuildLog{}, hasDockerfile: map[string]bool{}, outcomes: map[string]patchbuild.Outcome{},
	}
	b.options = build.Options{
		Platforms: platforms,
		Args:      request.Args,
		Jobs:      cmp.Or(request.Jobs, request.Project.Jobs),
		Sources:   s.imageOptions(),
		Clients:   s.engines,
		Log:       b.startLog,
		Shortcut:  b.patcher(),
	}
	var err error
	b.members, err = request.withNeeded(ctx, selected, b.options)
	if err != nil {
		return nil, err
	}
	for _, each := range b.members {
		for _, warning := range slices.Concat(each.Warnings, platformWarnings(each.Image, platforms)) {
			s.observer.OnStandingWarning(warning)
		}
	}
	b.record, err = s.record()
	if err != nil || request.Project.Partial {
		return b, err
	}
	if err := b.record.KeepOnly(request.Project.Keys()); err != nil {
		s.observer.OnStandingWarning("the build record keeps an image that the project has dropped: " + err.Error())
	}
	return b, nil
}

func (b *batch) run(ctx context.Context) ([]Build, error) {
	if err := b.runHooks(ctx, spec.Hooks.Before); err != nil {
		return nil, err
	}
	var targets []build.Target
	for _, each := range b.members {
		targets = append(targets, each.Target)
	}
	b.earlier, _ = b.record.Builds() // There may be none.
	options := b.options
	options.OnBuilt = func(result build.Result) { b.onBuilt(ctx, result) }
	_, err := build.Run(ctx, targets, options)
	for _, target := range targets {
		if log := b.logs[target.Name]; log != nil && ctx.Err() == nil {
			log.Failed()
		}
	}
	if err == nil {
		err = b.runHooks(ctx, spec.Hooks.After)
	}
	// Another tool that names the image also builds its children itself.
	if err == nil && !b.request.AsChoosesImage {
		b.warnOfChildrenLeftBehind(ctx)
	}
	slices.SortStableFunc(b.builds, func(x, y Build) int { return x.entry.Order - y.entry.Order })
	return b.builds, errors.Join(append([]error{err}, b.failures...)...)
}

// runHooks runs one side of the hooks that surround the batch's images, each once.
func (b *batch) runHooks(ctx context.Context, side func(spec.Hooks, context.Context, io.Writer) error) error {
	var done []spec.Hooks
	for _, each := range b.members {
		if each.Hooks == nil || slices.Contains(done, each.Hooks) {
			continue
		}
		done = append(done, each.Hooks)
		log := b.session.observer.OnBuildStart("hooks")
		if err := side(each.Hooks, ctx, log); err != nil {
			log.Failed()
			return problem.BuildFailed.Default(err)
		}
		log.Succeeded()
	}
	return nil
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
	own := b.memberCalled(result.Target.Name)
	if own.Intermediate {
		b.replaceIntermediate(ctx, own, result.Source)
		return nil, nil
	}
	options := b.session.imageOptions()
	options.IDsOnly = own.onlyNeeded || !b.handsOn()
	images, err := b.session.open(ctx, options, result.Source)
	if err != nil {
		return nil, err
	}
	defer images.Close()
	built, outcome := images.Images[0], b.outcomeOf(own)
	entry := record.Build{
		Image:    own.Identity(),
		Order:    slices.Index(b.request.Project.Names(), own.Alias),
		Name:     own.Name,
		Source:   result.Source.From,
		Ref:      string(built.Ref()),
		Profiles: strings.Join(b.session.options.Profiles, ","),
		Notes:    outcome.Notes,
	}
	if base := outcome.Base; base != nil {
		entry.Base = record.Base{ID: base.ID, Tagged: base.Tagged.UnixNano(), Names: len(base.Tags)}
	}
	// The record comes last, so that skaffold's copy in the engine does not pass for a newer build.
	var handErr error
	if !own.onlyNeeded {
		handErr = b.handToSkaffold(ctx, result.Source, built)
	}
	saveErr := b.save(entry)
	if handErr != nil || saveErr != nil {
		return nil, errors.Join(saveErr, handErr)
	}

	var dropping sync.WaitGroup
	defer dropping.Wait()
	dropping.Go(func() { b.session.dropReplaced(ctx, b.earlier, entry) })

	began := time.Now()
	report := &loaders.Report{Images: []loaders.ImageReport{{Name: built.Name, ID: built.ID(), Ref: built.Ref()}}}
	if b.request.Load && !own.onlyNeeded {
		report, err = b.session.loader.Load(ctx, images.Images)
	}
	var builds []Build
	for _, each := range report.Images {
		made := Build{
			ImageReport: each,
			Took:        result.Took,
			LoadTook:    time.Since(began),
			OnlyNeeded:  own.onlyNeeded,
			cluster:     report.Cluster,
			entry:       entry,
		}
		if outcome.Patch != nil {
			made.Patched, made.Deleted = new(outcome.Patch.Files()), outcome.Patch.Deleted()
		}
		builds = append(builds, made)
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
