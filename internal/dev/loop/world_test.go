package loop

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/dev/follow"
	"github.com/devload/devload/internal/project"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// world is a disk, builders, nodes and pods in memory, with a loop that runs on them in synctest's time.
//
// The image NAME is built from the files in /NAME. A build's reference spells out its files and its bases' files.
// As a real patch build does, a build reads again only the paths that its orders have named.
type world struct {
	t    *testing.T
	loop *Loop
	// ctx ends the loop and the world's own goroutines.
	ctx context.Context //nolint:containedctx // It is the test's.

	mu       sync.Mutex
	services map[string]*service
	jobs     int
	disk     map[string]string
	watched  []*fakeFiles
	events   []event.Event
	building int
	// outageEnds is when the nodes are back.
	outageEnds time.Time
	// deploys counts the runs of the deploy command. It is nil for a project that has none.
	deploys    *int
	deployed   string // The chart that the cluster has.
	onDeploy   func()
	hasCluster bool // The workloads exist.
}

type service struct {
	buildTime, loadTime, startTime   time.Duration
	isOnlyBase, isAbsent, cannotLoad bool
	// command, if set, runs during each build, and may write files.
	command func()

	read      map[string]string // The files as its builds know them.
	lastOrder Order
	builds    int
	isBusy    bool
	onNodes   map[image.Name]bool
	running   string
	starts    int
	delivery  int
}

const (
	projectFile = "/devload.yaml"
	chartFile   = "/chart/values.yaml"
	// A build fails if a file has this content, and a pod crashes if one has the other.
	syntaxError, crash = "syntax error", "crash"
)

func quick() *service {
	return &service{buildTime: 200 * time.Millisecond, loadTime: 100 * time.Millisecond, startTime: time.Second}
}

func taking(buildTime time.Duration) *service {
	slow := quick()
	slow.buildTime = buildTime
	return slow
}

func newWorld(t *testing.T, services map[string]*service) *world {
	t.Helper()
	w := &world{t: t, services: services, jobs: 4, disk: map[string]string{}, hasCluster: true, onDeploy: func() {}}
	for name, each := range services {
		each.onNodes = map[image.Name]bool{}
		w.disk["/"+name+"/main"] = "first"
	}
	return w
}

func (w *world) withDeploy() *world {
	w.deploys, w.hasCluster = new(0), false
	return w
}

// start runs the loop until the test ends.
func (w *world) start() *world {
	ctx, stop := context.WithCancel(context.Background())
	w.ctx = event.Listen(ctx, w.hear)
	w.loop = New(w)
	ended := make(chan error)
	go func() { ended <- w.loop.Run(w.ctx) }()
	w.t.Cleanup(func() {
		stop()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			w.t.Errorf("the loop ended with %v", err)
		}
	})
	return w
}

func (w *world) locked(work func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	work()
}

// settle lets more time pass than any work takes.
func (w *world) settle() *world {
	time.Sleep(time.Hour)
	synctest.Wait()
	return w
}

func whole(alias string) image.Name { return image.Name("docker.io/library/" + alias + ":dev") }

func aliasOf(name string) string { return strings.TrimSuffix(path.Base(name), ":dev") }

// hear checks that "ready" is said only of files that the loop could know to be the newest.
func (w *world) hear(e event.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, e)
	saysReady := e.Kind == event.Ready || e.State == event.StateReady && e.Image != event.Deploy
	if !saysReady || slices.ContainsFunc(w.watched, (*fakeFiles).isAhead) {
		return
	}
	name := aliasOf(e.Image)
	if own := w.services[name]; own.command == nil && own.running != w.wanted(name) {
		w.t.Errorf("%s says that %s is ready with %q, and the disk has %q", e.Kind, name, own.running, w.wanted(name))
	}
}

func (w *world) heard(kind event.Kind, name string) (found []event.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, each := range w.events {
		if each.Kind == kind && (name == "" || each.Image == name || each.Image == string(whole(name))) {
			found = append(found, each)
		}
	}
	return found
}

func (w *world) row(name string) event.Event {
	synctest.Wait()
	all := w.heard(event.Status, name)
	return all[len(all)-1]
}

// save writes a file. Empty content deletes it.
func (w *world) save(file, content string) { w.locked(func() { w.write(file, content, true) }) }

func (w *world) saveUnnoticed(file, content string) {
	w.locked(func() { w.write(file, content, false) })
}

func (w *world) write(file, content string, hasEvent bool) {
	before := w.disk[file]
	w.disk[file] = content
	if content == "" {
		delete(w.disk, file)
	}
	for _, each := range w.watched {
		if hasEvent && before != content {
			each.hear(file)
		}
	}
}

func filesOf(name string, disk map[string]string) map[string]string {
	own := maps.Clone(disk)
	maps.DeleteFunc(own, func(file, _ string) bool { return path.Dir(file) != "/"+name || path.Ext(file) == ".o" })
	return own
}

// baseIn returns the image that the file /NAME/from names.
func baseIn(name string, files map[string]string) string { return files["/"+name+"/from"] }

// wanted is what a build of the files on disk gives.
func (w *world) wanted(name string) string {
	text := fmt.Sprint(filesOf(name, w.disk))
	if base := baseIn(name, w.disk); base != "" {
		text += " on " + w.wanted(base)
	}
	return text
}

func (w *world) basesOf(name string) (bases []string) {
	for base := baseIn(name, w.disk); base != "" && base != name; base = baseIn(base, w.disk) {
		bases = append(bases, base+":dev")
	}
	return bases
}

func (w *world) Plan(ctx context.Context, reread bool) (Plan, error) {
	_ = sleep.For(ctx, 5*time.Millisecond)
	w.mu.Lock()
	defer w.mu.Unlock()
	if reread && w.disk[projectFile] == syntaxError {
		return Plan{}, problem.Config.Errorf("devload.yaml has a syntax error")
	}
	plan := Plan{Files: []string{projectFile}, Jobs: w.jobs}
	plan.Request.Project = &project.Project{}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(w.services)), func(name string) bool {
		return w.services[name].isAbsent
	})
	for _, name := range names {
		member := session.Member{OnlyNeeded: w.services[name].isOnlyBase, Bases: w.basesOf(name)}
		member.Name, member.Alias = name+":dev", name+":dev"
		for _, child := range names {
			if slices.Contains(w.basesOf(child), member.Alias) {
				member.Children = append(member.Children, child+":dev")
			}
		}
		plan.Members = append(plan.Members, member)
		plan.Request.Project.Images = append(plan.Request.Project.Images, member.Image)
	}
	if w.deploys != nil {
		plan.Deploy = &spec.Deploy{Watch: []string{chartFile}}
	}
	return plan, nil
}

func (w *world) Inputs(ctx context.Context, member session.Member, _ bool) build.Inputs {
	_ = sleep.For(ctx, 20*time.Millisecond)
	name := aliasOf(member.Name)
	return build.Inputs{Trees: []string{"/" + name}, WrittenByBuild: w.services[name].command != nil}
}

// begin checks that an image's steps never overlap.
func (w *world) begin(name string) (own *service, end func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	own = w.services[name]
	if own.isBusy {
		w.t.Errorf("two steps of %s overlap", name)
	}
	own.isBusy = true
	return own, func() { w.locked(func() { own.isBusy = false }) }
}

func (w *world) Build(ctx context.Context, order Order) (Product, error) {
	name := aliasOf(order.Member.Name)
	own, end := w.begin(name)
	defer end()
	var product Product
	var err error
	w.locked(func() {
		own.builds, w.building = own.builds+1, w.building+1
		if w.building > w.jobs {
			w.t.Errorf("%d builds run at once", w.building)
		}
		own.lastOrder = order
		product, err = w.assemble(name, order)
	})
	defer w.locked(func() { w.building-- })
	if err := sleep.For(ctx, own.buildTime); err != nil {
		return Product{}, err
	}
	if own.command != nil {
		own.command()
	}
	return product, err
}

func (w *world) assemble(name string, order Order) (product Product, _ error) {
	own := w.services[name]
	if order.IsUnsure || order.Whole || own.read == nil {
		own.read = maps.Clone(w.disk)
	}
	for _, file := range order.Changed {
		own.read[file] = w.disk[file]
		if _, exists := w.disk[file]; !exists {
			delete(own.read, file)
			product.Deleted = file
		}
	}
	if order.IsUnsure || order.Whole {
		product.Deleted = ""
	}
	files := filesOf(name, own.read)
	if baseIn(baseIn(name, w.disk), w.disk) == name {
		return product, problem.Config.Errorf("these images need each other")
	}
	product.Bases = append([]string{}, w.basesOf(name)...)
	text := fmt.Sprint(files)
	if base := baseIn(name, files); base != "" {
		at := slices.IndexFunc(order.Bases, func(each session.Base) bool { return each.Member.Alias == base+":dev" })
		switch {
		case at < 0:
			text += " on " + w.wanted(base)
		case order.Bases[at].HasFailed:
			return product, problem.BuildFailed.Errorf("%s needs %s", name, base)
		default:
			text += " on " + string(order.Bases[at].Build.Ref)
		}
	}
	if strings.Contains(text, syntaxError) {
		return product, problem.BuildFailed.Errorf("%s has a syntax error", name)
	}
	product.Name, product.Ref = whole(name), image.Name(text)
	return product, nil
}

func (w *world) Load(ctx context.Context, made session.Build) (session.Build, error) {
	own, end := w.begin(aliasOf(string(made.Name)))
	defer end()
	var nodes map[image.Name]bool
	w.locked(func() { nodes = own.onNodes })
	if err := sleep.For(ctx, own.loadTime); err != nil {
		return made, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Now().Before(w.outageEnds) || own.cannotLoad {
		return made, Passing(errors.New("the node does not answer"))
	}
	nodes[made.Ref] = true
	return made, nil
}

var ready = follow.Outcome{State: event.StateReady, Workloads: []event.Workload{{Ready: true}}, Pods: []corev1.Pod{{}}}

func (w *world) Deliver(loaded session.Build, report func(follow.Outcome)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	own := w.services[aliasOf(string(loaded.Name))]
	if own.isBusy {
		w.t.Errorf("%s is delivered during a step, whose sync may have put its containers ahead", loaded.Name)
	}
	own.delivery++
	delivery, wanted, isOnNodes := own.delivery, string(loaded.Ref), own.onNodes[loaded.Ref]
	switch {
	case !w.hasCluster:
		report(follow.Outcome{State: event.StateIdle, Err: problem.NoWorkload.Errorf("nothing uses it")})
		return
	case own.running == wanted:
		report(ready)
		return
	}
	own.starts++
	time.AfterFunc(own.startTime, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		switch {
		case own.delivery != delivery:
		case !isOnNodes || strings.Contains(wanted, crash):
			report(follow.Outcome{State: event.StateFailed, Err: problem.RolloutFailed.Errorf("the pod crashes")})
		default:
			own.running = wanted
			report(ready)
		}
	})
}

func (w *world) Drop(name image.Name) {
	w.locked(func() { w.services[aliasOf(string(name))].delivery++ })
}

func (w *world) Ports(context.Context, []corev1.Pod) []string { return []string{"127.0.0.1:8080"} }

func (w *world) Deploy(ctx context.Context, _ spec.Deploy) error {
	var chart string
	w.locked(func() { chart = w.disk[chartFile] })
	if err := sleep.For(ctx, 2*time.Second); err != nil {
		return err
	}
	w.onDeploy()
	w.mu.Lock()
	defer w.mu.Unlock()
	*w.deploys++
	if chart == syntaxError {
		return errors.New("the chart has a syntax error")
	}
	w.deployed, w.hasCluster = chart, true
	return nil
}

// replaceCluster loses all images and pods. Without a deploy command, the user applies the manifests at once.
func (w *world) replaceCluster() {
	w.locked(func() {
		for _, each := range w.services {
			each.onNodes = map[image.Name]bool{}
			each.delivery++
		}
		w.hasCluster, w.deployed = w.deploys == nil, ""
	})
	w.loop.ClusterReplaced()
	synctest.Wait()
	w.locked(func() {
		for _, each := range w.services {
			each.running = ""
		}
	})
}
