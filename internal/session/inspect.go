package session

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/session/local"
	"github.com/devload/devload/internal/workload/doctor"
	"github.com/devload/devload/internal/workload/prune"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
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
	prune.Build
	Local LocalState `json:"local"`
}

// Listing is devload's builds on the nodes that answered.
type Listing struct {
	Images []ListedBuild `json:"images"`
	Nodes  []string      `json:"-"`
}

// Images lists the builds of the named images, or with no name, of all.
// The result is nil only if no node was asked; otherwise the error tells of the nodes that did not answer.
func (s *Session) Images(ctx context.Context, names []string) (*Listing, error) {
	filter, err := prune.ParseFilter(names)
	if err != nil {
		return nil, err
	}
	if err := s.followToLook(ctx, names); err != nil {
		return nil, err
	}
	if err := s.Connect(ctx); err != nil {
		return nil, err
	}
	use, err := s.imagesInUse(ctx)
	if err != nil {
		return nil, err
	}
	here := s.localImages(ctx)
	defer here.Close()
	inventories, err := s.inventories(ctx)
	filter = filter.Resolve(ctx, inventories)
	listing := &Listing{Images: []ListedBuild{}}
	for _, node := range inventories {
		listing.Nodes = append(listing.Nodes, node.Node)
		for _, each := range prune.Builds(node, use) {
			if filter.Takes(each) {
				listing.Images = append(listing.Images, ListedBuild{each, compareLocal(ctx, here, each)})
			}
		}
	}
	return listing, err
}

// imagesInUse makes do with one namespace for a user who may not see all.
func (s *Session) imagesInUse(ctx context.Context) (*prune.Use, error) {
	use := &prune.Use{}
	api, err := s.optionalAPI()
	if err != nil {
		return nil, err
	}
	if api == nil {
		event.Warnf(ctx, "without the API server, no image shows as in use")
		return use, nil
	}
	var namespace string
	workloadsErr := use.ReadWorkloads(ctx, api, namespace)
	if apierrors.IsForbidden(workloadsErr) {
		namespace = cmp.Or(s.options.Namespace, api.Namespace)
		_ = use.ReadWorkloads(ctx, api, namespace) // The warning below covers this too.
	} else if workloadsErr != nil {
		return nil, fmt.Errorf("find out which images are in use: %w", workloadsErr)
	}
	_, restErr := use.ReadTheRest(ctx, api, namespace)
	if err := cmp.Or(workloadsErr, restErr); err != nil && ctx.Err() == nil {
		event.Warnf(ctx, "more images may be in use than show as such: %s", err)
	}
	return use, nil
}

func (s *Session) localImages(ctx context.Context) *local.Images {
	here := local.List(ctx, s.resolver())
	for _, explanation := range here.Explanations {
		event.WarnOncef(ctx, "%s", explanation)
	}
	return here
}

func compareLocal(ctx context.Context, here *local.Images, onNode prune.Build) LocalState {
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

// Diagnose explains why images will not start. pod, if set, limits it to that one.
// accessFlags are repeated in the commands that the findings advise.
func (s *Session) Diagnose(ctx context.Context, pod *string, accessFlags []string) ([]doctor.Finding, error) {
	if err := s.followToLook(ctx, nil); err != nil {
		return nil, err
	}
	err := s.Connect(ctx)
	if code := problem.CodeOf(err); code == problem.ClusterUnreachable || code == problem.EngineUnreachable {
		return []doctor.Finding{doctor.Unreachable("cluster", doctor.Error, err)}, nil
	}
	if err != nil {
		return nil, err
	}
	api, err := s.optionalAPI()
	if err != nil {
		return nil, err
	}
	var pods []corev1.Pod
	if pod == nil {
		pods, err = doctor.ListPods(ctx, api, s.options.Namespace)
	} else {
		pods, err = doctor.FindPod(ctx, api, s.options.Scope, *pod)
	}
	if err != nil {
		return nil, err
	}
	here := s.localImages(ctx)
	defer here.Close()
	return doctor.Examine(ctx, doctor.Input{
		Cluster:     s.cluster,
		Nodes:       s.loader.Connections(),
		API:         api,
		Local:       here,
		NoEngine:    here.NoEngine,
		Pods:        pods,
		OnlyPods:    pod != nil,
		AccessFlags: accessFlags,
		ViaPod:      s.options.Load.Via == detect.ViaPod,
	}), nil
}
