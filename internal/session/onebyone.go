package session

import (
	"context"
	"slices"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/event"
)

// This file is for a caller that builds each image at its own pace, and decides itself when to run the project's
// hooks, load, roll out and prune. Once the session is connected, calls for different images may overlap.

// Members returns the images that the request builds: first those that are only needed, and then those asked for.
// The request must have its Project.
func (r BuildRequest) Members(ctx context.Context) ([]Member, error) {
	ctx = event.Drop(ctx, event.Warning) // Each build gives its own.
	options := build.Options{Args: r.Args}
	selected, err := r.selectImages()
	if err != nil {
		return nil, err
	}
	members, err := r.withNeeded(ctx, selected, options)
	if err != nil {
		return nil, err
	}
	byAlias := map[string]*Member{}
	for i, each := range members {
		byAlias[each.Alias] = &members[i]
	}
	for i, child := range members {
		asked := child.Image
		asked.Name = asked.Alias
		for _, needed := range r.Project.NeededForBuild(ctx, []spec.Image{asked}, r.Tag, options) {
			base := byAlias[needed.Name]
			if base == nil {
				continue // A file has changed meanwhile. The child's build finds that base.
			}
			members[i].Bases = append(members[i].Bases, base.Alias)
			base.Children = append(base.Children, child.Alias)
			if !child.isExtraName() {
				base.Child = child.Name
			}
		}
	}
	return members, nil
}

func (m Member) isExtraName() bool {
	_, isExtraName := m.Builder.(spec.ExtraName)
	return isExtraName
}

// Base is the latest try at an image that another may need.
type Base struct {
	Member    Member
	Build     Build
	HasFailed bool
}

// StartMember starts to build one image, on the given builds of its bases. It builds any other base itself.
func (s *Session) StartMember(ctx context.Context, request BuildRequest, own Member, bases []Base) (*Job, error) {
	request.Load = true
	b, err := s.prepareFor(ctx, request, []Member{own})
	if err != nil {
		return nil, err
	}
	last := len(b.members) - 1
	for i, needed := range b.members[:last] {
		at := slices.IndexFunc(bases, func(each Base) bool { return each.Member.Alias == needed.Alias })
		if at < 0 {
			continue
		}
		base := bases[at]
		if base.HasFailed {
			return nil, problem.BuildFailed.Errorf("%s was not built, since it needs %s", own.Name, base.Member.Name)
		}
		// An image that is built on a patch build would keep its hidden files, under a name that may be pushed.
		if base.Build.result.Patch == nil || base.Build.InEngine() || own.isExtraName() {
			b.members[i] = base.Member
			b.members[i].Built = &base.Build.result
		}
	}
	if err := b.start(ctx); err != nil {
		return nil, err
	}
	for _, each := range b.jobs[:last] {
		if each.own.Built == nil {
			b.unattended.Go(func() { each.run(ctx) })
		}
	}
	return b.jobs[last], nil
}

// Bases returns the aliases of the images that this build has found that it needs.
func (j *Job) Bases() (aliases []string) {
	for _, each := range j.batch.members[:len(j.batch.members)-1] {
		aliases = append(aliases, each.Alias)
	}
	return aliases
}

// End records the image, or returns why there is none.
func (j *Job) End(ctx context.Context) (Build, error) {
	b := j.batch
	b.unattended.Wait()
	if _, err := b.running.Wait(ctx); err != nil {
		return Build{}, err
	}
	j.warnOfPatching(ctx)
	if j.own.Intermediate {
		j.replaceIntermediate(ctx)
		return Build{Took: j.result.Took, OnlyNeeded: true, result: j.result}, nil
	}
	options := b.session.imageOptions()
	options.IDsOnly = true
	images, err := b.session.open(ctx, options, j.result.Source)
	if err != nil {
		return Build{}, err
	}
	defer images.Close()
	made, err := j.record(ctx, images.Images[0])
	if err == nil {
		j.builds = []Build{made}
	}
	return made, err
}

// Tidy removes the build that this one has replaced. It may run beside the load, but not beside the image's next build.
func (j *Job) Tidy(ctx context.Context) {
	for _, made := range j.builds {
		j.batch.session.dropReplaced(ctx, j.batch.earlier, made.entry)
	}
	j.batch.warnOfChildrenLeftBehind(ctx, j.builds)
}

// LoadBuild returns the build with its load's report. The session must be connected, and need not have made the build.
func (s *Session) LoadBuild(ctx context.Context, made Build) (Build, error) {
	images, err := s.open(ctx, s.imageOptions(), made.entry.ImageSource())
	if err != nil {
		return made, err
	}
	defer images.Close()
	loaded, err := s.loadBuild(ctx, made, images)
	if len(loaded) == 0 {
		return made, err
	}
	return loaded[0], err
}

// EngineIsDown reports whether the engine, which this session has reached before, has stopped answering.
func (s *Session) EngineIsDown(ctx context.Context) bool { return s.engines.EngineIsDown(ctx) }
