package loaders

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/registry"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

// Registry has the settings of the registry route.
type Registry struct {
	// Push and Pull are HOST[:PORT][/PREFIX], for this machine and for pods. With no
	// Push, the cluster's registry is found. With no Pull, it is the cluster's name for Push.
	Push, Pull string
	CA         []byte // As PEM.
	PlainHTTP  bool   // Allows it beyond loopback.
	// Fallback lets a load use the registry when a node is out of reach, though that changes the image's name.
	Fallback bool
}

// audience is the nodes on which pods must be able to use one name for an image:
// its krustlet nodes, or all its others.
type audience struct {
	order    int
	krustlet bool
}

func (j *job) audienceOf(it *item) audience {
	return audience{it.order, j.Runtime == detect.KrustletRuntime}
}

// needsRegistry tells who gets an image through the registry.
func (l *Loader) needsRegistry(ctx context.Context, jobs []*job) func(audience) bool {
	if l.options.Via != "" || !l.options.Registry.Fallback {
		return func(audience) bool { return l.options.Via == detect.ViaRegistry }
	}
	var connecting sync.WaitGroup
	for _, j := range jobs {
		if len(j.items) > 0 {
			connecting.Go(func() { j.unreachable = j.connect(ctx) })
		}
	}
	connecting.Wait()
	diverted := map[audience]bool{}
	for _, j := range jobs {
		if j.unreachable == nil || problem.CodeOf(j.unreachable) == problem.NotAllowed || ctx.Err() != nil {
			continue
		}
		if _, err := l.findRegistry(ctx); err != nil {
			break // The node's own failure says more, and the others can still be loaded.
		}
		l.emit(Event{Kind: Warning, Text: fmt.Sprintf("using the registry, which changes the image's name and pins nothing, since %s is out of reach: %s", j.Name, j.unreachable)})
		for _, it := range j.items {
			diverted[j.audienceOf(it)] = true
		}
	}
	return func(a audience) bool { return diverted[a] }
}

// divert takes the items that go through the registry out of the jobs.
func divert(ctx context.Context, jobs []*job, needed func(audience) bool) map[audience][]target {
	targets := map[audience][]target{}
	for _, j := range jobs {
		j.items = slices.DeleteFunc(j.items, func(it *item) bool {
			who := j.audienceOf(it)
			if !needed(who) {
				return false
			}
			if j.packageWasm(ctx, it); it.report.Status == "" {
				targets[who] = append(targets[who], target{j.node, it})
			}
			return true
		})
	}
	return targets
}

// target is an image on a node that will pull it.
type target struct {
	node *node
	*item
}

func (l *Loader) throughRegistry(ctx context.Context, targets map[audience][]target, report *Report) {
	if len(targets) == 0 {
		return
	}
	found, stop, err := l.reachRegistry(ctx)
	if err == nil {
		defer stop()
	}
	var pulling sync.WaitGroup
	var pushes []*push
	for order, each := range report.Images {
		for _, who := range []audience{{order, false}, {order, true}} {
			if len(targets[who]) == 0 {
				continue
			}
			failure, p := err, &push{loader: l, targets: targets[who], report: &ImageReport{Name: each.Name, ID: each.ID, Ref: each.Ref}}
			if who.krustlet && len(targets[audience{order, false}]) > 0 {
				p.suffix = "-krustlet" // No one manifest serves both.
			}
			if pushes = append(pushes, p); failure == nil {
				failure = p.run(ctx, found, p.targets[0].source)
			}
			for _, t := range p.targets {
				pulling.Go(func() { p.settle(ctx, t, failure) })
			}
		}
	}
	pulling.Wait()
	for _, p := range pushes {
		p.enter(report)
	}
}

// enter gives the image its name in the registry: in an entry of its own, if other nodes have it under another.
func (p *push) enter(report *Report) {
	entry := &report.Images[p.targets[0].order]
	var rest []NodeReport
	for _, node := range entry.Nodes {
		if slices.ContainsFunc(p.targets, func(t target) bool { return t.node.Name == node.Name }) {
			p.report.Nodes = append(p.report.Nodes, node)
		} else {
			rest = append(rest, node)
		}
	}
	if slices.ContainsFunc(rest, func(node NodeReport) bool { return node.ID != "" }) {
		entry.Nodes = rest
		report.Images = append(report.Images, *p.report)
		return
	}
	p.report.Nodes = entry.Nodes
	*entry = *p.report
}

func (l *Loader) findRegistry(ctx context.Context) (*detect.Registry, error) {
	chosen := l.options.Registry
	found, err := detect.FindRegistry(ctx, l.cluster)
	switch {
	case problem.CodeOf(err) == problem.Usage:
		return nil, err
	case chosen.Push != "" && (err != nil || found.Push != chosen.Push):
		found = &detect.Registry{Push: chosen.Push, Pull: chosen.Push}
	case err != nil:
		return nil, err
	}
	found.Pull = cmp.Or(chosen.Pull, found.Pull)
	return found, nil
}

// reachRegistry returns the registry with an address that this machine can push to, until stop.
func (l *Loader) reachRegistry(ctx context.Context) (found *detect.Registry, stop func(), err error) {
	if err := l.MayWrite(ctx); err != nil {
		return nil, nil, err
	}
	if found, err = l.findRegistry(ctx); err != nil {
		return nil, nil, err
	}
	// A NodePort is on this machine's loopback only if this machine is a node, and then not under nftables.
	if found.Service == "" || found.Push != "" && slices.ContainsFunc(l.nodes, (*node).isThisMachine) && answers(ctx, found.Push) {
		return found, func() {}, nil
	}
	api, err := l.host.api()
	if err != nil {
		return nil, nil, err
	}
	found.Push, stop, err = api.Forward(ctx, found.Namespace, found.Service)
	return found, stop, problem.RegistryUnreachable.Default(err)
}

func answers(ctx context.Context, host string) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	opened, err := registry.Open(ctx, host+"/devload", registry.Pull, registry.Options{})
	if err == nil {
		opened.Close()
	}
	return err == nil
}

func hostOf(name image.Name) string {
	host, _, _ := strings.Cut(string(name), "/")
	return host
}

// pathIn is the repository's path in a registry: its name without the host that it had.
func pathIn(found *detect.Registry, name image.Name) string {
	repository := name.Repository()
	for _, own := range []string{found.Pull, found.Push, "docker.io/library"} {
		if path, ok := strings.CutPrefix(repository, own+"/"); ok {
			return path
		}
	}
	_, path, _ := strings.Cut(repository, "/")
	return path
}
