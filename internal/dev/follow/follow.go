// Package follow is the cluster's half of `devload dev`. It keeps the workloads on the newest build of each image,
// says where each build stands, and shows the pods' logs and troubles. All of that rests on one view of the cluster.
package follow

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/internal/workload/handover"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// Options are the settings of a Follower.
type Options struct {
	Namespace string // Empty means all.
	// OnOutage, if set, is called when the view's watches break, and again while the server fails. It must not block.
	OnOutage func()
}

// Outcome is where a build stands.
type Outcome struct {
	// State is StateStarting, StateReady, StateFailed or StateIdle. An idle build has no workload, and then Err has
	// the code NoWorkload, or it has no pods.
	State     event.State
	Reason    string // It is one short line for the image's row.
	Err       error
	Workloads []event.Workload
	Pods      []corev1.Pod // They run the build.
}

// Follower follows the builds that it is given. Its methods may be called from any goroutine, and never block.
type Follower struct {
	ctx     context.Context //nolint:containedctx // A delivery outlasts the call that starts it.
	stop    context.CancelFunc
	running sync.WaitGroup
	client  *apiClient
	view    *workload.View
	leases  *handover.Keeper

	mu       sync.Mutex
	images   map[image.Name]*followed // The key is the image's own name, whatever route it takes.
	expected []image.Name
	changed  chan struct{} // It is closed and replaced when any of the above changes.
	// lastRefresh is when a silence last made a delivery list the cluster.
	lastRefresh time.Time
}

// followed is what outlasts the deliveries of one image.
type followed struct {
	latest *delivery // It is nil before the first delivery, and after Drop.
	// ended is closed once the last delivery has made its last change and its last report.
	ended chan struct{}
	syncs int // It counts the syncs that have begun and not ended.
	proof *proof
}

// Start begins to watch the cluster. The Follower emits its logs, news and warnings into ctx, and ends with it.
func Start(ctx context.Context, api *kube.Client, options Options) *Follower {
	ctx, stop := context.WithCancel(ctx)
	leases := handover.NewKeeper()
	view := workload.NewView(options.Namespace, options.OnOutage, leases.NoteRemoval)
	f := &Follower{
		ctx: ctx, stop: stop, client: newAPIClient(api), view: view, leases: leases,
		images: map[image.Name]*followed{}, changed: make(chan struct{}),
	}
	f.running.Go(func() { f.client.keep(ctx, f.view.Run) })
	f.running.Go(f.showPods)
	f.running.Go(func() {
		f.client.keep(ctx, func(ctx context.Context, api *kube.Client) { leases.Run(ctx, api, view) })
	})
	return f
}

// Close returns when all of the Follower's goroutines have ended. The pods stay as they are.
func (f *Follower) Close() {
	f.mu.Lock()
	f.stop() // Under the lock, so that no goroutine starts after the wait has begun.
	f.mu.Unlock()
	f.running.Wait()
}

// SetAPI makes all work go on with another client. It does nothing for the present one.
func (f *Follower) SetAPI(api *kube.Client) { f.client.set(api) }

// API returns the present client.
func (f *Follower) API() *kube.Client { return f.client.current() }

// Expect names all images that the loop will deliver. A pod that waits for one of them has not failed.
func (f *Follower) Expect(names []image.Name) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.expected = slices.Clone(names)
	f.noteChange()
}

// Deliver makes this the newest build of its image. The same build may be delivered again.
//
// report is called with each change of the outcome, in order, until the next Deliver or Drop of the image. A call that
// is under way then still ends before the next delivery's first. report must not block.
// The first outcome rests on the cluster as it is at the call, or later.
func (f *Follower) Deliver(build loaders.ImageReport, options rollout.Options, report func(Outcome)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ctx.Err() != nil {
		return
	}
	own := f.followedAs(build.OwnName())
	if own.latest != nil && own.latest.build.ID == build.ID {
		build = unmoved(build)
	}
	own.drop()
	ctx, cancel := context.WithCancel(event.About(f.ctx, string(build.OwnName())))
	next := &delivery{
		follower: f, image: own, build: build, tracker: rollout.NewTracker(build, options), report: report,
		cancel: cancel,
	}
	earlier, ended := own.ended, make(chan struct{})
	own.latest, own.ended = next, ended
	own.proof.noteDelivery(build, options.Synced)
	f.noteChange()
	f.running.Go(func() {
		defer close(ended)
		if earlier != nil {
			<-earlier // No change for an older build may arrive after one for this build.
		}
		next.run(ctx)
	})
}

// unmoved returns the report of a load that has found the build there already. Pods that were made for the build
// have it then, even where their status cannot show that.
func unmoved(build loaders.ImageReport) loaders.ImageReport {
	build.Nodes = slices.Clone(build.Nodes)
	for i, node := range build.Nodes {
		if node.Status == loaders.Loaded {
			build.Nodes[i].Status = loaders.Present
		}
	}
	return build
}

// Drop stops following an image. Its pods stay as they are.
func (f *Follower) Drop(name image.Name) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.followedAs(name).drop()
	f.noteChange()
}

// Forget drops all builds. It is for a cluster that has been made anew, and so lacks them.
func (f *Follower) Forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, each := range f.images {
		each.drop()
	}
	f.noteChange()
}

// BeginSync returns the namespace's pods from the view. Until end is called, the image's containers may be ahead of
// its delivered build, so its workloads are not changed and its outcome is not reported. end may be called twice.
func (f *Follower) BeginSync(name image.Name) (pods []corev1.Pod, end func()) {
	contents, _ := f.view.Contents()
	f.mu.Lock()
	defer f.mu.Unlock()
	own := f.followedAs(name)
	own.syncs++
	f.leases.Follow(name, nil) // A pod that gets the files is no longer outgoing.
	if f.ctx.Err() == nil {
		own.proof.noteSync(f.ctx)
	}
	return slices.Clone(contents.Pods), sync.OnceFunc(func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		own.syncs--
		f.noteChange()
	})
}

// Outgoing returns a function that reports whether a rollout is about to replace a pod.
// A rollout that has failed replaces none, so the old pods go on serving.
func (f *Follower) Outgoing() func(corev1.Pod) bool {
	var underWay []*delivery
	f.mu.Lock()
	for _, each := range f.images {
		if each.latest != nil && each.syncs == 0 && !each.latest.hasEnded.Load() {
			underWay = append(underWay, each.latest)
		}
	}
	f.mu.Unlock()
	var rollouts []*rollout.Rollout
	for _, each := range underWay {
		scene, _ := f.scene()
		rollouts = append(rollouts, each.tracker.Plan(scene).Rollouts...)
	}
	return func(pod corev1.Pod) bool {
		return slices.ContainsFunc(rollouts, func(each *rollout.Rollout) bool { return each.WillReplace(pod) })
	}
}

// followedAs needs the lock.
func (f *Follower) followedAs(name image.Name) *followed {
	if f.images[name] == nil {
		f.images[name] = &followed{proof: newProof(f.client.current, &f.running)}
	}
	return f.images[name]
}

// noteChange needs the lock.
func (f *Follower) noteChange() {
	close(f.changed)
	f.changed = make(chan struct{})
}

// drop needs the Follower's lock.
func (i *followed) drop() {
	if i.latest != nil {
		i.latest.cancel()
		i.latest = nil
	}
}

// news are the channels of which one is closed when a scene is outdated.
type news struct{ ofCluster, ofBuilds <-chan struct{} }

// scene returns the cluster and the builds as they are now.
func (f *Follower) scene() (rollout.Scene, news) {
	contents, clusterChanged := f.view.Contents()
	scene := rollout.Scene{API: f.API(), Contents: contents}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(f.images)) {
		if latest := f.images[name].latest; latest != nil {
			scene.Builds = append(scene.Builds, latest.build)
		}
	}
	for _, name := range f.expected {
		if f.images[name] == nil || f.images[name].latest == nil {
			scene.Expected = append(scene.Expected, name)
		}
	}
	return scene, news{ofCluster: clusterChanged, ofBuilds: f.changed}
}

func (f *Follower) isSyncing(own *followed) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return own.syncs > 0
}

func (f *Follower) showPods() {
	pods := newPodView(f.ctx, f.client, &f.running)
	for {
		scene, next := f.scene()
		pods.update(scene, f.view.Warnings())
		select {
		case <-next.ofCluster:
		case <-next.ofBuilds:
		case <-f.ctx.Done():
			return
		}
	}
}
