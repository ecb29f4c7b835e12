// Package dev is `devload dev`. It connects the loop, which decides what to do when, to the files, the builders and
// the cluster.
package dev

import (
	"cmp"
	"context"
	"os"
	"sync"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/dev/control"
	"github.com/devload/devload/internal/dev/follow"
	"github.com/devload/devload/internal/dev/loop"
	"github.com/devload/devload/internal/dev/watch"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/internal/workload/forward"
	"github.com/devload/devload/internal/workload/livesync"
	"github.com/devload/devload/internal/workload/podnews"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// Options are the settings of Run.
type Options struct {
	Session  session.Options
	Request  session.BuildRequest
	Forwards []forward.Rule // These are added to the project's.
	// Sync, if set, says for all images whether saves go into the running containers. Otherwise the project does.
	Sync *bool
	// Rebuild takes an image's whole name, event.Deploy, or an empty name for all images.
	Rebuild <-chan string
	// Printed, if set, has all that the command prints, so that a log of it is not taken for a save.
	Printed *watch.Printed
}

// runner implements loop.Steps.
type runner struct {
	Options
	folder string
	// lasting is for the work that outlasts the step which starts it.
	lasting    context.Context //nolint:containedctx // It ends with Run, and belongs to no call.
	background sync.WaitGroup

	loop     *loop.Loop
	watcher  *watch.Watcher
	sessions *sessions
	follower *follow.Follower
	nodes    *nodeWatch
	ports    *forward.Ports
	pruner   *pruner
	preload  *preloader
	hooks    sharedHooks
	synced   livesync.Ledger
	lag      engineLag

	mu     sync.Mutex
	latest session.BuildRequest // It has the last project that could be read.
	images map[image.Name]*imageWork
}

// Run builds, loads and rolls out the requested images on each save, until ctx ends.
func Run(ctx context.Context, options Options) error {
	r := &runner{Options: options, images: map[image.Name]*imageWork{}}
	r.folder, _ = os.Getwd() // Reading the project reports a failure.
	r.loop = loop.New(r)
	// This comes first, since a `devload wait` may have been started together with dev.
	defer r.serveWait(ctx)()

	var err error
	r.Session, err = options.Session.ForProject(ctx, options.Request, spec.ToDevelop)
	if err != nil {
		return err
	}
	r.Session.Prune = true
	r.Session.Rollout = cmp.Or(r.Session.Rollout, rollout.SetImage)

	defer r.lag.report(ctx)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r.lasting = ctx
	r.sessions = newSessions(ctx, r.Session)
	defer r.sessions.close()
	first, err := r.sessions.use(ctx)
	if err != nil {
		return err
	}
	first.release()
	// A later `kubectl config use-context` must not take the loop to another cluster.
	r.Session.Target.Context = first.api.Context
	r.sessions.options = r.Session

	r.watcher, err = watch.New(ctx, watch.Options{Printed: r.Printed})
	if err != nil {
		return err
	}
	defer r.watcher.Close()
	r.startBackground(ctx, first)
	defer func() {
		stop()
		r.ports.Close()
		r.follower.Close()
		r.background.Wait()
	}()
	return r.loop.Run(ctx)
}

// serveWait only warns of a failure, since dev is of use without `devload wait`.
func (r *runner) serveWait(ctx context.Context) (stop func()) {
	project, err := control.Key(r.Session)
	if err == nil {
		stop, err = control.Serve(ctx, project, r.wait)
	}
	if err != nil {
		event.Warnf(ctx, "`devload wait` will not find this dev: %s", err)
		return func() {}
	}
	return stop
}

// wait quotes a crashing program, since the caller does not see dev's screen.
func (r *runner) wait(ctx context.Context, names []string) ([]control.Image, error) {
	images, err := r.loop.Wait(ctx, names)
	if problem.CodeOf(err) == problem.RolloutFailed {
		err = podnews.WithLog(ctx, r.follower.API(), err)
	}
	return images, err
}

func (r *runner) startBackground(ctx context.Context, first *connection) {
	identity, _ := first.api.Identity(ctx) // On a failure, the first identity that is seen later counts.
	cluster := newClusterWatch(r.watcher, r.Session.Target, identity)
	r.follower = follow.Start(ctx, first.api, follow.Options{
		Namespace: r.Session.Scope(first.api), OnOutage: cluster.doubt,
	})
	r.nodes = newNodeWatch(r.Session.Load.Nodes, func(name string) { r.onNodeJoined(ctx, name) })
	r.sessions.onOpened = func(opened *connection) {
		r.nodes.know(opened.api, opened.nodes)
		r.follower.SetAPI(opened.api)
	}
	r.sessions.onOpened(first)
	r.ports = &forward.Ports{Cluster: r.follower, Namespace: cmp.Or(r.Session.Namespace, first.api.Namespace)}
	r.pruner = newPruner(r.sessions)
	r.preload = newPreloader(r.Session)

	r.background.Go(func() { cluster.run(ctx, func() { r.onRecreated(ctx) }) })
	r.background.Go(func() { r.nodes.run(ctx) })
	r.background.Go(func() { r.pruner.run(ctx) })
	r.background.Go(func() { r.preload.run(ctx) })
	r.background.Go(func() { r.passOnRebuilds(ctx) })
}

// fail reports a failure that the loop survives.
func fail(ctx context.Context, err error) { event.Emit(ctx, event.Event{Kind: event.Failed, Err: err}) }

func (r *runner) passOnRebuilds(ctx context.Context) {
	for {
		select {
		case name := <-r.Rebuild:
			if name == "" {
				r.preload.again()
			}
			r.loop.Rebuild(name)
		case <-ctx.Done():
			return
		}
	}
}

func (r *runner) onRecreated(ctx context.Context) {
	event.Notef(ctx, "The cluster is a new one; loading every image again")
	r.follower.Forget()
	r.nodes.forget()
	r.sessions.renew()
	r.preload.again()
	r.loop.ClusterReplaced()
}

func (r *runner) onNodeJoined(ctx context.Context, name string) {
	event.Notef(ctx, "Node %s has joined; loading every image again", name)
	r.sessions.renew()
	r.preload.again()
	r.loop.NodeJoined()
}
