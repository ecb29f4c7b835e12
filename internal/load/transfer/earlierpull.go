package transfer

import (
	"context"
	"slices"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/driver/store"
	"github.com/devload/devload/pkg/image"
)

// warnOfEarlierPulls warns of each image that the node has now, but that its kubelet may refuse
// because it once pulled the same image from another repository. Most loads need no request for this.
func (j *job) warnOfEarlierPulls(ctx context.Context, items []*item) {
	if j.node.KubeletVersion == "" {
		return // The nodes were found without the API server.
	}
	for _, it := range items {
		pulled := j.pulledElsewhere(ctx, it.wanted)
		if pulled == "" || !j.verifiesPulls(ctx) {
			continue
		}
		j.node.Cluster().Events.Warn(
			"pods on %s may be refused %s: the node once pulled the same image from %s, and its kubelet "+
				"keeps a pulled image for that repository; change the image in any way, or have pods name %s",
			j.node.Name, it.Image.Name.Short(), pulled.Repository(), pulled.Short())
	}
}

// pulledElsewhere returns the name under which the node pulled the image from another repository, or nothing.
func (j *job) pulledElsewhere(ctx context.Context, loaded store.Wanted) image.Name {
	var aliases []string
	for name, id := range j.before.Names {
		if id == loaded.ID && name != loaded.Name {
			aliases = append(aliases, name)
		}
	}
	if store.PulledElsewhere(loaded.Name, aliases) == "" {
		return ""
	}
	ctx, watch := j.node.Watch(ctx)
	defer watch.Stop()
	// A load can write a name with a digest too, and that is no pull. Without the list, every such name counts.
	records, _ := j.store.List(ctx)
	ours := store.NamesOf(slices.DeleteFunc(records, func(record store.Record) bool { return !record.Ours }))
	aliases = slices.DeleteFunc(aliases, func(alias string) bool { return slices.Contains(ours, alias) })
	return image.Name(store.PulledElsewhere(loaded.Name, aliases))
}

func (j *job) verifiesPulls(ctx context.Context) bool {
	api, err := j.node.Cluster().Clients.API()
	return err == nil && api.PullVerificationOf(ctx, j.node.Name, j.node.KubeletVersion) != kube.NeverVerify
}
