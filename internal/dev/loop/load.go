package loop

import (
	"context"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/event"
)

// needsLoad is false for a build that a newer save has made useless, since its pods would only be started twice.
func (t *track) needsLoad() bool {
	made := t.built
	return made != nil && made != t.loaded && made.failure == nil && made.version >= t.urgent && !t.member.OnlyNeeded
}

// advanceLoad never cancels a load. That would close the connections, and the next build shares most of its layers.
func (l *Loop) advanceLoad(ctx context.Context, t *track) {
	if t.step != nil || !t.needsLoad() || t.retry != nil && !t.retry.isBuild && !l.hasCome(t.retry.at()) {
		return
	}
	made, loading := t.built, event.About(ctx, string(t.name))
	t.step = &step{}
	l.spawn(func() func(context.Context) {
		loaded, err := l.steps.Load(loading, made.Build)
		return func(ctx context.Context) {
			t.step = nil
			switch {
			case t.built != made || t.member.OnlyNeeded || made.version < l.clusterSince:
			case err == nil:
				made.Build = loaded
				t.loaded, t.retry, t.needsWhole = made, nil, loaded.Deleted != ""
			case problem.CodeOf(err) == problem.ImageNotFound:
				// Someone has removed the build from the engine.
				made.failure = err
				l.markChanged(ctx, t, change{isUnsure: true, canWait: true})
				t.putOff(ctx, err, true)
			case isPassing(err):
				t.putOff(ctx, err, false)
			default:
				made.failure, t.retry = err, nil
				failAndWatch(ctx, string(t.name), err)
			}
		}
	})
}
