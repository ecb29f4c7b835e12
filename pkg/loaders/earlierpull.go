package loaders

import (
	"context"
	"fmt"
	"slices"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/driver/noderuntime"
	"github.com/devload/devload/pkg/image"
)

// warnOfEarlierPulls warns of each image that the node has now, but that its kubelet may refuse
// because it once pulled the same image from another repository. An ordinary load asks nothing for this.
func (j *job) warnOfEarlierPulls(ctx context.Context, items []*item) {
	if j.KubeletVersion == "" {
		return // The nodes were found without the API server.
	}
	for _, it := range items {
		if it.report.Status != Loaded && it.report.Status != Present {
			continue
		}
		pulled := j.pulledElsewhere(ctx, it)
		if pulled == "" || !j.verifiesPulls(ctx) {
			continue
		}
		j.loader.emit(Event{Kind: Warning, Text: fmt.Sprintf(
			"pods on %s may be refused %s: the node once pulled the same image from %s, and its kubelet "+
				"keeps a pulled image for that repository; change the image in any way, or have pods name %s",
			j.Name, it.source.Name.Short(), pulled.Repository(), pulled.Short())})
	}
}

// pulledElsewhere returns the name under which the node pulled the image from another repository, or nothing.
func (j *job) pulledElsewhere(ctx context.Context, it *item) image.Name {
	var aliases []string
	for name, id := range j.before.Names {
		if id == it.id && name != it.name {
			aliases = append(aliases, name)
		}
	}
	if noderuntime.PulledElsewhere(it.name, aliases) == "" {
		return ""
	}
	// A load can write a name with a digest too, and that is no pull.
	stored, _ := j.inventory(ctx) // Without the list, every such name counts.
	aliases = slices.DeleteFunc(aliases, func(alias string) bool {
		return slices.ContainsFunc(stored, func(s Stored) bool { return s.Name == alias && s.Ours })
	})
	return image.Name(noderuntime.PulledElsewhere(it.name, aliases))
}

func (j *job) verifiesPulls(ctx context.Context) bool {
	api, err := j.loader.host.api()
	return err == nil && api.PullVerificationOf(ctx, j.Name, j.KubeletVersion) != kube.NeverVerify
}
