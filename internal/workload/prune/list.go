package prune

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/access"
)

// LocalState compares a build on a node with what this machine has under its name.
type LocalState string

const (
	localSame    LocalState = "same"
	localDiffers LocalState = "differs"
	localAbsent  LocalState = "absent"
)

// ListedBuild is one image that devload put on one node.
type ListedBuild struct {
	Build
	Local LocalState `json:"local"`
}

// Listing is devload's builds on the nodes that answered.
type Listing struct {
	Images []ListedBuild `json:"images"`
	Nodes  []string      `json:"-"`
}

// Local is the images on this machine.
type Local interface {
	Names(yield func(image.Name) bool)
	// Matches reports whether the image of that name has the ID, or one of the content references.
	Matches(ctx context.Context, name image.Name, id string, refs ...image.Name) bool
}

// List returns the builds that the filter takes. The error names the nodes that did not answer.
func List(ctx context.Context, cluster *access.Cluster, filter Filter, use *Use, here Local) (*Listing, error) {
	nodes, err := inventories(ctx, cluster)
	filter = filter.resolve(ctx, nodes)
	listing := &Listing{Images: []ListedBuild{}}
	for _, node := range nodes {
		listing.Nodes = append(listing.Nodes, node.Node)
		for _, each := range buildsOn(node, use) {
			if filter.takes(each) {
				listing.Images = append(listing.Images, ListedBuild{each, compareLocal(ctx, here, each)})
			}
		}
	}
	return listing, err
}

func compareLocal(ctx context.Context, here Local, onNode Build) LocalState {
	state := localAbsent
	for name := range here.Names {
		if name.Repository() != onNode.Ref.Repository() || len(onNode.Names) > 0 && name != onNode.Names[0] {
			continue
		}
		if here.Matches(ctx, name, onNode.ID.String(), onNode.Ref) {
			return localSame
		}
		state = localDiffers
	}
	return state
}

// ReadVisibleUse reads as much as the user may see, which is enough for a listing but not for a prune.
// If all namespaces are forbidden, it reads the fallback namespace, or else the context's. api may be nil.
func ReadVisibleUse(ctx context.Context, api *kube.Client, fallback string) (*Use, error) {
	use := &Use{}
	if api == nil {
		event.Warnf(ctx, "without the API server, no image shows as in use")
		return use, nil
	}
	var namespace string
	workloadsErr := use.readWorkloads(ctx, api, namespace)
	if apierrors.IsForbidden(workloadsErr) {
		namespace = cmp.Or(fallback, api.Namespace)
		_ = use.readWorkloads(ctx, api, namespace) // The warning below covers this too.
	} else if workloadsErr != nil {
		return nil, fmt.Errorf("find out which images are in use: %w", workloadsErr)
	}
	_, restErr := use.readTheRest(ctx, api, namespace)
	if err := cmp.Or(workloadsErr, restErr); err != nil && ctx.Err() == nil {
		event.Warnf(ctx, "more images may be in use than show as such: %s", err)
	}
	return use, nil
}
