package loop

import (
	"context"
	"slices"
	"time"

	"github.com/devload/devload/internal/dev/deploy"
	"github.com/devload/devload/pkg/build"
)

// description is the state of the files that describe the project.
type description struct {
	files   Files
	pending pending
	// mustReread is true from a change of those files until they have been read. Without it, a new plan is due only
	// because a build has needed other bases than the plan says.
	mustReread bool
	isReading  bool

	plan    Plan // The last good one.
	version version
	failure error
}

func (p *description) isBehind() bool { return p.pending.version > p.version }

func (l *Loop) advanceProject(ctx context.Context) {
	p := &l.project
	if !p.isBehind() || p.isReading || !l.hasCome(p.pending.restAt) {
		return
	}
	p.pending.begin()
	p.isReading = true
	included, reread, began := l.nextVersion(), p.mustReread, time.Now()
	l.spawn(func() func(context.Context) {
		plan, err := l.steps.Plan(ctx, reread)
		if err == nil && reread {
			l.watchPlan(began, plan)
		}
		return func(ctx context.Context) {
			p.isReading, p.version = false, included
			p.mustReread = p.mustReread && p.isBehind()
			if reread || err != nil {
				p.failure = err
			}
			if err != nil {
				failAndWatch(ctx, "", err)
				if reread {
					// Plan again from the last good project, since a build may have found other bases meanwhile.
					p.pending.add(l.nextVersion(), time.Now())
				}
				return
			}
			l.adopt(ctx, plan, reread)
		}
	})
}

// watchPlan takes the time at which the project's files were read.
func (l *Loop) watchPlan(read time.Time, plan Plan) {
	l.project.files.SetSince(read, build.Inputs{Files: plan.Files})
	if plan.Deploy == nil {
		l.deploy.files.Set()
	} else {
		l.deploy.files.Set(deploy.Inputs(*plan.Deploy))
	}
}

// adopt takes a new plan. If the project was read anew, any setting of any image may have changed.
func (l *Loop) adopt(ctx context.Context, plan Plan, wasRead bool) {
	l.adoptDeploy(plan.Deploy)
	l.project.plan = plan
	var images, changed []*track
	for _, member := range plan.Members {
		t := l.byAlias[member.Alias]
		if t == nil {
			t = &track{isDropped: true, disk: disk{files: l.watch(ctx), changed: map[string]bool{}}}
			l.byAlias[member.Alias] = t
		}
		before, isNew := t.member, t.isDropped
		if !isNew && member.OnlyNeeded && !before.OnlyNeeded {
			l.undeliver(t)
		}
		t.name, t.member, t.isDropped = NameOf(member), member, false
		if isNew || wasRead {
			l.surveySettings(ctx, t)
		}
		if isNew || wasRead || !isSameSet(before.Bases, member.Bases) || before.Child != member.Child {
			changed = append(changed, t)
		}
		images = append(images, t)
	}
	for _, t := range images {
		t.bases = nil
		for _, alias := range t.member.Bases {
			// Images that need each other would wait for ever. Their builds report the cycle.
			if base := l.byAlias[alias]; !slices.Contains(base.member.Bases, t.member.Alias) {
				t.bases = append(t.bases, base)
			}
		}
	}
	for _, t := range l.images {
		if !slices.Contains(images, t) {
			l.drop(ctx, t)
			images = append(images, t)
		}
	}
	l.images = images
	for _, t := range changed {
		l.markChanged(ctx, t, change{isUnsure: true, canWait: !wasRead})
	}
}

func (l *Loop) drop(ctx context.Context, t *track) {
	if t.isDropped {
		return
	}
	if t.isBuilding() {
		t.step.cancel()
	}
	l.undeliver(t)
	t.isDropped, t.built, t.retry, t.command = true, nil, nil, nil
	l.survey(ctx, t, false, func(build.Inputs, bool) { t.files.Set() }, func() {})
}

func (l *Loop) undeliver(t *track) {
	t.loaded, t.delivery = nil, nil
	l.steps.Drop(t.name)
}
