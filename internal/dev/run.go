package dev

import (
	"cmp"
	"context"
	"os"
	"sync"
	"sync/atomic"

	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/internal/workload/forward"
	"github.com/devload/devload/internal/workload/livesync"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/event"
)

// Options are the settings of Run.
type Options struct {
	Session  session.Options
	Request  session.BuildRequest
	Forwards []forward.Rule // These are added to the project's.
	// Sync, if set, says for all images whether saves go into the running containers. Otherwise the project does.
	Sync *bool
	// Rebuild asks for a round of all images.
	Rebuild <-chan struct{}
}

// runner is what the rounds of one Run share.
type runner struct {
	Options // Its Request has the last project that could be read.
	folder  string
	session *session.Session
	// connect makes the session's connections last longer than the round that opens them.
	connect func(*session.Session) error
	// stale is true if the session knows a cluster which has been replaced, or has gained a node.
	stale      atomic.Bool
	everything chan struct{}

	client   *apiClient
	nodes    *nodeWatch
	follower *follower
	pruner   *pruner
	ports    *ports
	preload  *preloader
	changes  patchbuild.Changes
	synced   livesync.Ledger
	lag      engineLag
}

// Run builds, loads and rolls out the requested images on each save, until ctx ends.
func Run(ctx context.Context, options Options) error {
	followed, err := options.Session.ForProject(ctx, options.Request, spec.ToDevelop)
	if err != nil {
		return err
	}
	options.Session = followed
	options.Session.Prune = true
	options.Session.Rollout = cmp.Or(options.Session.Rollout, rollout.SetImage)
	r := &runner{
		Options:    options,
		session:    session.New(options.Session),
		connect:    func(s *session.Session) error { return s.Connect(ctx) },
		everything: make(chan struct{}, 1),
	}
	defer func() { r.session.Close() }()
	r.folder, _ = os.Getwd() // Reading the project reports a failure.
	if err := r.connect(r.session); err != nil {
		return err
	}
	api, err := r.session.API("dev")
	if err != nil {
		return err
	}
	// A later `kubectl config use-context` must not take the loop to another cluster.
	r.Session.Target.Context = api.Context
	identity, _ := api.Identity(ctx) // On a failure, the first identity that is seen later counts.

	defer r.lag.report(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r.client = newAPIClient(api)
	r.nodes = &nodeWatch{only: r.Session.Load.Nodes, onJoined: func(name string) { r.onNodeJoined(ctx, name) }}
	r.pruner = newPruner(ctx)
	defer r.pruner.stop()
	r.follower = newFollower(ctx, r.client, r.Session.Scope(api), &background)
	r.ports = &ports{
		cluster: r.follower, namespace: cmp.Or(r.Session.Namespace, api.Namespace),
	}
	defer r.ports.close()
	r.preload = newPreloader(r.Session)
	background.Go(func() { r.preload.run(ctx) })
	background.Go(func() { watchCluster(ctx, r.Session.Target, identity, func() { r.onRecreated(ctx) }) })
	background.Go(func() { r.client.keep(ctx, r.nodes.follow) })
	background.Go(func() { r.client.keep(ctx, r.follower.follow) })
	background.Go(func() { r.passOnRebuilds(ctx) })
	loop := Loop{
		Project:    func() ([]build.Target, []string, error) { return r.readProject(ctx) },
		Bases:      r.bases,
		Round:      r.round,
		Everything: r.everything,
		OnError:    func(err error) { failAndWatch(ctx, err) },
	}
	return loop.Run(ctx)
}

// fail reports a failure that the loop survives.
func fail(ctx context.Context, err error) { event.Emit(ctx, event.Event{Kind: event.Failed, Err: err}) }

// failAndWatch reports a failure after which nothing happens until the user acts.
func failAndWatch(ctx context.Context, err error) {
	fail(ctx, err)
	event.Emit(ctx, event.Event{Kind: event.Watching})
}

func (r *runner) passOnRebuilds(ctx context.Context) {
	for {
		select {
		case <-r.Rebuild:
			r.askForEverything()
		case <-ctx.Done():
			return
		}
	}
}

func (r *runner) onRecreated(ctx context.Context) {
	r.follower.forget()
	r.nodes.forget()
	r.stale.Store(true)
	event.Notef(ctx, "The cluster is a new one; loading every image again")
	r.askForEverything()
}

func (r *runner) onNodeJoined(ctx context.Context, name string) {
	r.stale.Store(true)
	event.Notef(ctx, "Node %s has joined; loading every image again", name)
	r.askForEverything()
}

func (r *runner) askForEverything() {
	r.preload.again()
	select {
	case r.everything <- struct{}{}:
	default: // A round of all images is due already.
	}
}

// returnToFolder is for a current folder that has been removed and made anew, since a process stays in the removed one.
func (r *runner) returnToFolder() {
	_ = os.Chdir(r.folder) // While it is missing, the build says so.
}

// readProject keeps the project for the rounds, so that they go on while its file is broken.
func (r *runner) readProject(ctx context.Context) ([]build.Target, []string, error) {
	r.returnToFolder()
	read, err := r.session.ReadProject(ctx, r.Request, spec.ToDevelop)
	if err != nil {
		return nil, nil, err
	}
	selected, err := read.Select(r.Request.Names)
	if err != nil {
		return nil, nil, err
	}
	isFirst := r.Request.Project == nil
	r.Request.Project = read
	r.preload.set(read.Preload)
	r.synced.SetRules(r.syncRules(ctx, selected))
	if err := r.ports.open(ctx, r.Forwards, read.Forwards); err != nil {
		if isFirst {
			return nil, nil, err
		}
		fail(ctx, err)
	}
	return targetsOf(selected), read.Files, nil
}

func (r *runner) bases(ctx context.Context, target build.Target) []build.Target {
	needed := r.Request.Project.NeededBy(ctx, []spec.Image{{Target: target}}, build.Options{Args: r.Request.Args})
	return targetsOf(needed)
}

func targetsOf(images []spec.Image) []build.Target {
	var targets []build.Target
	for _, each := range images {
		if each.Hooks != nil {
			each.Builder = hookedBuilder{each.Builder}
		}
		targets = append(targets, each.Target)
	}
	return targets
}

// renewSession drops every client and connection. The new session has the same context's name.
func (r *runner) renewSession() {
	r.pruner.stop()
	r.session.Close()
	r.session = session.New(r.Session)
}
