package loaders

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/internal/base/fanout"
	"github.com/devload/devload/pkg/image"
)

// fetchAtOnce bounds the exports that an engine runs side by side.
const fetchAtOnce = 4

// laggardPatience is how long a node may hold up those that share a read with it. On a busy machine, every node is late now and then.
const laggardPatience = 3 * time.Second

// parcel is the layers that go to one node, in the order in which all nodes get them.
type parcel struct {
	layers   []parcelLayer
	receiver *fanout.Receiver
}

type parcelLayer struct {
	item     *item
	position int
	source   int // Its place in the shared order.
}

func (p parcelLayer) digest() digest.Digest { return p.item.content.Layers[p.position].Digest }
func (p parcelLayer) size() int64           { return p.item.content.Layers[p.position].Size }

// deliver takes probed nodes through the remaining steps, reading each layer once for all.
func (l *Loader) deliver(ctx context.Context, jobs []*job) {
	ctx = l.rests.listen(ctx)
	l.fetch(ctx, jobs)
	jobs = slices.DeleteFunc(jobs, func(j *job) bool { return len(j.items) == 0 })
	parcels, sources := pack(jobs)
	if l.options.DryRun {
		for i, j := range jobs {
			j.pretend(parcels[i])
		}
		return
	}
	wants := make([][]int, len(jobs))
	for i, p := range parcels {
		for _, layer := range p.layers {
			wants[i] = append(wants[i], layer.source)
		}
	}
	// A node that is held up by a frozen one must be freed before it counts as stalled itself.
	receivers, stop := fanout.Share(ctx, sources, wants, min(laggardPatience, l.options.StallTimeout/2))
	defer stop()
	var running sync.WaitGroup
	for i, j := range jobs {
		parcels[i].receiver = receivers[i]
		running.Go(func() {
			if j.finish(ctx, parcels[i]) {
				l.deliver(ctx, []*job{j})
			}
		})
	}
	running.Wait()
}

// fetch asks each image's source for the layers that any of the nodes lacks.
func (l *Loader) fetch(ctx context.Context, jobs []*job) {
	needs := map[*image.Variant][]*item{}
	for _, j := range jobs {
		for _, it := range j.items {
			needs[it.variant] = append(needs[it.variant], it)
		}
	}
	if len(needs) == 0 {
		return
	}
	defer l.step("", "fetch")()
	var group errgroup.Group
	group.SetLimit(fetchAtOnce)
	for variant, items := range needs {
		group.Go(func() error {
			var wanted []int
			for _, it := range items {
				wanted = append(wanted, it.layers...)
			}
			slices.Sort(wanted)
			content, err := variant.Fetch(ctx, slices.Compact(wanted))
			for _, it := range items {
				if it.content = content; err != nil {
					it.report.fail(err)
				}
			}
			return nil
		})
	}
	_ = group.Wait() // Failures are in the reports.
	for _, j := range jobs {
		// An image that relied on a failed one's layers finds them missing, and is sent again in full.
		j.settle()
	}
}

// pack leaves out the layers that a node holds packed, and gives the rest one order for all nodes.
// The layers that most nodes lack come first, so that a node which lacks few is done before the others.
func pack(jobs []*job) (parcels []*parcel, sources []fanout.Source) {
	first := map[digest.Digest]parcelLayer{}
	takers := map[digest.Digest]int{}
	for _, j := range jobs {
		p, has := &parcel{}, map[digest.Digest]bool{}
		for _, it := range j.items {
			for _, position := range it.layers {
				layer := parcelLayer{item: it, position: position}
				blob := layer.digest()
				if j.blobs[blob] || has[blob] {
					continue
				}
				has[blob], first[blob] = true, cmp.Or(first[blob], layer)
				takers[blob]++
				p.layers = append(p.layers, layer)
			}
		}
		parcels = append(parcels, p)
	}
	mostTakersFirst := func(a, b parcelLayer) int {
		return cmp.Or(cmp.Compare(takers[b.digest()], takers[a.digest()]), bottomFirst(a, b))
	}
	places := map[digest.Digest]int{}
	for place, layer := range slices.SortedFunc(maps.Values(first), mostTakersFirst) {
		places[layer.digest()] = place
		sources = append(sources, func(ctx context.Context) (io.ReadCloser, error) { return layer.item.content.Open(ctx, layer.position) })
	}
	for _, p := range parcels {
		for i := range p.layers {
			p.layers[i].source = places[p.layers[i].digest()]
		}
		slices.SortFunc(p.layers, func(a, b parcelLayer) int { return cmp.Compare(a.source, b.source) })
	}
	return parcels, sources
}

func bottomFirst(a, b parcelLayer) int {
	return cmp.Or(cmp.Compare(a.item.order, b.item.order), cmp.Compare(a.position, b.position))
}

func (j *job) pretend(p *parcel) {
	for _, layer := range p.layers {
		layer.item.report.BytesToSend += layer.size()
		layer.item.report.LayersPresent--
	}
	for _, it := range j.items {
		it.report.Status, it.report.Reason = Skipped, dryRunReason
	}
}
