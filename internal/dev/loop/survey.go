package loop

import (
	"context"
	"time"

	"github.com/devload/devload/pkg/build"
)

// A survey reads which files an image is built from. That may run a program, so no load waits for it.

// surveySettings is for an image that is new, or whose settings have been read anew.
func (l *Loop) surveySettings(ctx context.Context, t *track) {
	t.firstSurveys++
	l.survey(ctx, t, false, func(inputs build.Inputs, _ bool) { t.files.Set(inputs) }, func() { t.firstSurveys-- })
}

// surveyBuild is for a build that has ended. It may have been the first to read a file, which was not watched then.
func (l *Loop) surveyBuild(ctx context.Context, t *track, began time.Time, hasFailed bool) {
	watch := func(inputs build.Inputs, runsCommand bool) {
		t.files.SetSince(began, inputs)
		if runsCommand {
			t.files.Look(ctx) // What the command wrote must not come later, and pass for a save.
		} else {
			t.files.LookSoon()
		}
	}
	l.survey(ctx, t, hasFailed, watch, func() {})
}

// survey runs an image's surveys in turn, so that older inputs never replace newer ones.
func (l *Loop) survey(
	ctx context.Context, t *track, afterFailure bool, watch func(_ build.Inputs, runsCommand bool), finish func(),
) {
	member, earlier, ended := t.member, t.surveying, make(chan struct{})
	t.surveys, t.surveying = t.surveys+1, ended
	l.spawn(func() func(context.Context) {
		defer close(ended)
		if earlier != nil {
			<-earlier
		}
		inputs := l.steps.Inputs(ctx, member, afterFailure)
		runsCommand := inputs.WrittenByBuild || member.Hooks != nil
		watch(inputs, runsCommand)
		return func(ctx context.Context) {
			t.surveys--
			finish()
			l.endCommand(ctx, t)
			t.setRunsCommand(runsCommand && !t.isDropped)
		}
	})
}
