package build

import (
	"context"

	"github.com/devload/devload/pkg/build/patchbuild"
)

// Job is the build of one image. It has two steps: Patch says which files have changed, and Finish makes the image.
type Job struct {
	target Target
	bases  []edge
	// inEngine is true if another target will look for this image in the engine.
	inEngine bool
	state    jobState

	patch   *patchbuild.Patch
	planned chan struct{} // Closed once patch is set.
	refusal chan error    // The caller's one answer to the patch build.

	result Result
	// builtFrom holds its bases and their bases, since a base's ONBUILD instruction may read any of them.
	builtFrom map[string]Result
	failure   error
	ended     chan struct{} // Closed once result and failure are set.
}

func newJob(target Target) *Job {
	return &Job{target: target, planned: make(chan struct{}), refusal: make(chan error, 1), ended: make(chan struct{})}
}

// Patch returns as soon as the files of a patch build are known. The build then pauses until Finish.
// With Target.SyncsEarly, they may also be the saved files alone, ahead of a whole build.
// If there are neither, Patch returns nil when the build has ended.
func (j *Job) Patch() *patchbuild.Patch {
	select {
	case <-j.planned:
	case <-j.ended:
	}
	return j.patch
}

// Finish waits for the image. Given a refusal, it makes a whole build in place of a patch build, and names that reason.
// If the builder has failed after making an image, as in a hook, the result still describes that image.
func (j *Job) Finish(refusal error) (Result, error) {
	j.decide(refusal)
	<-j.ended
	return j.result, j.failure
}

// decide ignores every answer but the first.
func (j *Job) decide(refusal error) {
	select {
	case j.refusal <- refusal:
	default:
	}
}

// offer hands a patch build to the caller of Patch, and returns the refusal that Finish is given.
func (j *Job) offer(patch *patchbuild.Patch) error {
	j.patch = patch
	close(j.planned)
	return <-j.refusal
}

// offerEarly hands the saved files to the caller of Patch, unless that has had a patch build. It says why it cannot.
func (j *Job) offerEarly(ctx context.Context, steps *patchbuild.Job) error {
	if !j.target.SyncsEarly || j.patch != nil {
		return nil
	}
	early, err := steps.Early(ctx)
	if early != nil {
		_ = j.offer(early) // The build is a whole one anyway.
	}
	return err
}
