package patchbuild

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/pkg/build/dockerfile"
)

// early is a sync that comes before its whole build.
type early struct {
	patch *Patch
	// config is that of the last whole build.
	config ocispec.Image
	// floor counts the layers below the first instruction that carries a changed file.
	floor int
	// before is what the last whole build has in the layers above those.
	before map[string]layerEntry
	// sources are the changed paths of the context, by the places that they may have in the image.
	sources map[string]string
}

// NotCarriedError is why a save cannot be synced: no COPY takes its files into the image.
type NotCarriedError struct{ File string }

func (e NotCarriedError) Error() string { return e.File + " is not itself in the image" }

// Early is for a caller that writes saves into containers, after Plan has failed. It returns the saved files that the
// last whole build has carried into the image unchanged, as if that would happen again. The result is no image.
// Whole then says what else the containers need. Early returns nil and no error if more than files has changed.
func (j *Job) Early(ctx context.Context) (*Patch, error) {
	if len(j.changes) == 0 {
		return nil, nil
	}
	// A build that was cancelled at its very end has taken the name. The cache may still describe the one before.
	if j.base == nil {
		j.base = &base{Job: j, listings: map[int]*table{}}
		if err := j.base.readConfig(ctx); err != nil {
			return nil, err
		}
	}
	r, err := newResolver(j.base, j.plan.stepsOfImage())
	if err != nil {
		return nil, err
	}
	made := &early{config: j.base.config, floor: len(j.last.DiffIDs), sources: map[string]string{}}
	for _, each := range j.changes {
		for _, route := range r.routesOf(each.path) {
			made.sources[route.Path] = each.path
			made.floor = min(made.floor, r.layersBelow(route.Line))
		}
	}
	if len(made.sources) == 0 {
		return nil, NotCarriedError{File: j.changes[0].path}
	}
	// The engine may drop the last whole build as soon as the next one has its name.
	made.before, err = j.base.filesAbove(ctx, made.floor)
	if err != nil {
		return nil, err
	}
	for _, each := range j.changes {
		if err := r.guess(each, made.before); err != nil {
			return nil, err
		}
	}
	made.patch, err = r.pack(ctx)
	if err != nil {
		return nil, err
	}
	made.patch.ID, made.patch.IsEarly = digest.FromString("early "+made.patch.ID.String()), true
	j.early = made
	return made.patch, nil
}

// stepsOfImage returns the instructions that make the image's own layers, with nothing but their kinds and lines.
func (p *plan) stepsOfImage() (steps []step) {
	for _, stage := range p.reading.Target.Chain() {
		for _, each := range stage.Steps {
			if each.Kind != dockerfile.Workdir {
				steps = append(steps, step{Step: dockerfile.Step{Kind: each.Kind, Line: each.Line}})
			}
		}
	}
	return steps
}

// layersBelow counts the layers that come before an instruction's.
func (r *resolver) layersBelow(line int) int {
	at := slices.IndexFunc(r.levels, func(each *level) bool { return each.line == line })
	for _, each := range r.levels[at+1:] {
		if each.position != noLayer {
			return each.position + 1
		}
	}
	return 0
}

// guess leaves a new file to the build, since only that can tell its owner and mode.
func (r *resolver) guess(c change, before map[string]layerEntry) (err error) {
	for _, route := range r.routesOf(c.path) {
		stored := before[route.Path]
		switch {
		case !stored.isCarried(c.before):
		case c.now.Kind == absentKind:
			r.entries[route.Path] = Entry{Path: route.Path, Action: Remove, Source: c.path}
		case c.now.Kind == fileKind:
			r.entries[route.Path], err = r.rewrite(route.Path, stored, c)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// OtherChangeError is why a save cannot be synced: its build has changed more than the saved files.
type OtherChangeError struct{ Path string }

func (e OtherChangeError) Error() string { return fmt.Sprintf("its build has also changed %s", e.Path) }

var errOtherBuild = errors.New("its build has changed more than the layers that hold the saved files")
