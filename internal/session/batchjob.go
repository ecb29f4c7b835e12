package session

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/devload/devload/internal/session/record"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// Job is the build of one image. A caller of StartMember calls Patch, Build, End and Tidy, in that order.
type Job struct {
	// Refusal is why a whole build must take the place of the patch build. The caller may set it before Build.
	Refusal error

	batch   *batch
	own     Member
	running *build.Job

	result  build.Result
	isBuilt bool
	builds  []Build
	loadErr error
}

// Patch returns as soon as the files of a patch build are known, and sets Refusal if the session has a reason.
// It returns nil if the image gets a whole build anyway.
func (j *Job) Patch(ctx context.Context) *patchbuild.Patch {
	patch := j.running.Patch()
	if patch != nil && len(patch.Entries) > 0 {
		j.Refusal = j.batch.refusePatch(ctx, j.own)
	}
	return patch
}

// Build waits for the image.
func (j *Job) Build() build.Result {
	result, err := j.running.Finish(j.Refusal)
	j.result, j.isBuilt = result, err == nil
	return result
}

// run takes the job through all its steps. The batch reports any failure.
func (j *Job) run(ctx context.Context) {
	j.Patch(ctx)
	j.Build()
	if !j.isBuilt {
		return
	}
	j.warnOfPatching(ctx)
	if j.own.Intermediate {
		j.replaceIntermediate(ctx)
	} else {
		j.loadErr = j.recordAndLoad(ctx)
	}
}

// recordAndLoad loads the image only if the request asks for that.
func (j *Job) recordAndLoad(ctx context.Context) error {
	b, own := j.batch, j.own
	options := b.session.imageOptions()
	options.IDsOnly = own.OnlyNeeded || !b.handsOn()
	images, err := b.session.open(ctx, options, j.result.Source)
	if err != nil {
		return err
	}
	defer images.Close()
	made, err := j.record(ctx, images.Images[0])
	if err != nil {
		return err
	}

	var dropping sync.WaitGroup
	defer dropping.Wait()
	dropping.Go(func() { b.session.dropReplaced(ctx, b.earlier, made.entry) })

	j.builds = []Build{made}
	if b.request.Load && !own.OnlyNeeded {
		j.builds, err = b.session.loadBuild(ctx, made, images)
	}
	return err
}

func (j *Job) record(ctx context.Context, built *image.Image) (Build, error) {
	event.Emit(ctx, event.Event{
		Kind: event.Built, Image: string(built.Name), Ref: string(built.Ref()), Duration: j.result.Took,
	})
	made := Build{
		ImageReport: loaders.ImageReport{Name: built.Name, ID: built.ID(), Ref: built.Ref()},
		Took:        j.result.Took,
		OnlyNeeded:  j.own.OnlyNeeded,
		entry:       j.entryFor(built),
		result:      j.result,
	}
	if j.result.Patch != nil {
		made.Patched = new(j.result.Patch.Files())
	}
	// An extra name shares the patch build of its image, whose own job follows up on the deletion.
	if j.result.Patch != nil && j.running.Patch() != nil {
		made.Deleted = j.result.Patch.Deleted()
	}
	// The record comes last, so that skaffold's copy in the engine does not pass for a newer build.
	var handErr error
	if !j.own.OnlyNeeded {
		handErr = j.batch.handToSkaffold(ctx, j.result.Source, built)
	}
	return made, errors.Join(j.batch.save(ctx, made.entry), handErr)
}

// loadBuild returns the build with the load's report, or nothing if the load has failed before it had one.
func (s *Session) loadBuild(ctx context.Context, made Build, opened *image.Set) (loaded []Build, _ error) {
	began := time.Now()
	report, err := s.load(ctx, opened.Images)
	for _, each := range report.Images {
		made.ImageReport, made.cluster, made.LoadTook = each, report.Cluster, time.Since(began)
		loaded = append(loaded, made)
	}
	return loaded, err
}

func (j *Job) entryFor(built *image.Image) record.Build {
	entry := record.Build{
		Image:    j.own.Identity(),
		Order:    slices.Index(j.batch.request.Project.Names(), j.own.Alias),
		Name:     j.own.Name,
		Source:   j.result.Source.From,
		Ref:      string(built.Ref()),
		Profiles: strings.Join(j.batch.session.options.Profiles, ","),
		Notes:    j.result.Notes,
		Caches:   j.result.Caches,
	}
	if j.result.Patch != nil {
		entry.Base = j.result.Patch.Below
	}
	return entry
}

// save records a build. A failure is only a warning if no later load depends on the record.
func (b *batch) save(ctx context.Context, entry record.Build) error {
	err := b.record.Save(ctx, entry)
	if err != nil && b.handsOn() {
		event.WarnOncef(ctx, "plain `devload load` will find an earlier build, or none: %s", err)
		return nil
	}
	return err
}
