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

// Job is one image of a Batch. Its steps are Patch, Build and Load, in that order. Batch.End reports any failure.
type Job struct {
	// Refusal is why a whole build must take the place of the patch build. The caller may set it before Build.
	Refusal error

	batch   *Batch
	own     member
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

// Load records the image if it was built, and loads it if the request asks for that.
func (j *Job) Load(ctx context.Context) {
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

func (j *Job) recordAndLoad(ctx context.Context) error {
	b, own, result := j.batch, j.own, j.result
	options := b.session.imageOptions()
	options.IDsOnly = own.onlyNeeded || !b.handsOn()
	images, err := b.session.open(ctx, options, result.Source)
	if err != nil {
		return err
	}
	defer images.Close()
	built := images.Images[0]
	event.Emit(ctx, event.Event{
		Kind: event.Built, Image: string(built.Name), Ref: string(built.Ref()), Duration: result.Took,
	})
	entry := j.entryFor(built)
	// The record comes last, so that skaffold's copy in the engine does not pass for a newer build.
	var handErr error
	if !own.onlyNeeded {
		handErr = b.handToSkaffold(ctx, result.Source, built)
	}
	if err := errors.Join(b.save(ctx, entry), handErr); err != nil {
		return err
	}

	var dropping sync.WaitGroup
	defer dropping.Wait()
	dropping.Go(func() { b.session.dropReplaced(ctx, b.earlier, entry) })

	began := time.Now()
	report := &loaders.Report{Images: []loaders.ImageReport{{Name: built.Name, ID: built.ID(), Ref: built.Ref()}}}
	if b.request.Load && !own.onlyNeeded {
		report, err = b.session.load(ctx, images.Images)
	}
	for _, each := range report.Images {
		made := Build{
			ImageReport: each,
			Took:        result.Took,
			LoadTook:    time.Since(began),
			OnlyNeeded:  own.onlyNeeded,
			cluster:     report.Cluster,
			entry:       entry,
		}
		if result.Patch != nil {
			made.Patched, made.Deleted = new(result.Patch.Files()), result.Patch.Deleted()
		}
		j.builds = append(j.builds, made)
	}
	return err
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
	}
	if j.result.Patch != nil {
		entry.Base = j.result.Patch.Below
	}
	return entry
}

// save records a build. A failure is only a warning if no later load depends on the record.
func (b *Batch) save(ctx context.Context, entry record.Build) error {
	err := b.record.Save(ctx, entry)
	if err != nil && b.handsOn() {
		event.WarnOncef(ctx, "plain `devload load` will find an earlier build, or none: %s", err)
		return nil
	}
	return err
}
