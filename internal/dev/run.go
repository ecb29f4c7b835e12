package dev

import (
	"cmp"
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/internal/workload/forward"
	"github.com/devload/devload/internal/workload/livesync"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/image"
)

// Options are the settings of Run.
type Options struct {
	Session  session.Options
	Request  session.BuildRequest
	Forwards []forward.Rule // Besides those of the project.
	// Sync, if set, says for all images whether saves go into the running containers. Otherwise the project does.
	Sync *bool
	// Rebuild asks for a round of all images.
	Rebuild  <-chan struct{}
	Observer Observer
}

// Observer is told what the rounds do, beyond what their session tells. Calls may overlap.
type Observer interface {
	session.Observer
	// OnError gets a failure that the loop survives.
	OnError(err error)
	// OnWatching follows a failure, after which nothing happens until the user acts.
	OnWatching()
	// OnLoaded is called when a round has stopped building and loading, however that went.
	OnLoaded()
	// OnRound is called when the images of a round have been rolled out, unless a newer round has replaced them.
	OnRound(summary Summary)
	// OnWorkloadReady tells of a rollout that no round's line covers, as of a workload that was applied later.
	OnWorkloadReady(result rollout.Result)
	// OnSynced is called when running containers have got a save. took counts from that.
	OnSynced(name image.Name, files, containers int, took time.Duration)
	OnPodLog(source, line string)
}

// Summary is how a round went.
type Summary struct {
	Images               []image.Name
	Build, Load, Rollout time.Duration
	Total                time.Duration // From the save.
	Results              []rollout.Result
	RolloutErr           error
}

// runner is what the rounds of one Run share.
type runner struct {
	Options // Its Request has the last project that could be read.
	folder  string
	session *session.Session
	// connect makes the session's connections last longer than the round that opens them.
	connect func(*session.Session) error
	// stale tells that the session knows a cluster which has been replaced, or has gained a node.
	stale      atomic.Bool
	everything chan struct{}

	link     *link
	nodes    *nodeWatch
	follower *follower
	pruner   *pruner
	ports    *ports
	preload  *preloader
	changes  patchbuild.Changes
	syncer   *livesync.Syncer
	lag      engineLag
}

// Run builds, loads and rolls out the requested images on each save, until ctx ends.
func Run(ctx context.Context, options Options) error {
	options.Session.Observer = options.Observer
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
		syncer:     livesync.New(options.Observer),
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

	defer r.lag.report(r.Observer)
	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r.link = newLink(api)
	r.nodes = &nodeWatch{only: r.Session.Load.Nodes, onJoined: r.onNodeJoined}
	r.pruner = newPruner(ctx)
	defer r.pruner.stop()
	r.follower = newFollower(ctx, r.link, r.Session.Scope(api), r.Observer, &background)
	r.ports = &ports{
		cluster: r.follower, namespace: cmp.Or(r.Session.Namespace, api.Namespace), observer: r.Observer,
	}
	defer r.ports.close()
	r.preload = newPreloader(r.Session, r.Observer)
	background.Go(func() { r.preload.run(ctx) })
	background.Go(func() { watchCluster(ctx, r.Session.Target, identity, r.onRecreated) })
	background.Go(func() { r.link.keep(ctx, r.nodes.follow) })
	background.Go(func() { r.link.keep(ctx, r.follower.follow) })
	background.Go(func() { r.passOnRebuilds(ctx) })
	loop := Loop{
		Project:    func() ([]build.Target, []string, error) { return r.readProject(ctx) },
		Bases:      r.bases,
		Round:      r.round,
		Everything: r.everything,
		OnError:    r.fail,
	}
	return loop.Run(ctx)
}

func (r *runner) fail(err error) {
	r.Observer.OnError(err)
	r.Observer.OnWatching()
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

func (r *runner) onRecreated() {
	r.follower.forget()
	r.nodes.forget()
	r.stale.Store(true)
	r.Observer.OnNote("The cluster is a new one; loading every image again")
	r.askForEverything()
}

func (r *runner) onNodeJoined(name string) {
	r.stale.Store(true)
	r.Observer.OnNote("Node " + name + " has joined; loading every image again")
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
	r.syncer.SetRules(r.syncRules(selected))
	if err := r.ports.open(ctx, r.Forwards, read.Forwards); err != nil {
		if isFirst {
			return nil, nil, err
		}
		r.Observer.OnError(err)
	}
	return targetsOf(selected), read.Files, nil
}

func (r *runner) bases(ctx context.Context, target build.Target) []build.Target {
	needed, _ := r.Request.Project.NeededBy(ctx, []spec.Image{{Target: target}}, build.Options{Args: r.Request.Args})
	return targetsOf(needed)
}

func targetsOf(images []spec.Image) []build.Target {
	var targets []build.Target
	for _, each := range images {
		if each.Hooks != nil {
			each.Builder = amidHooks{each.Builder}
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
