package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/session/local"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/access"
)

// Patching says when a build may be a patch build. The zero value leaves it to each image of the project.
type Patching struct {
	// Wanted, if set, wins over the project.
	Wanted *bool
	// InLoop makes patch builds the default. Since nobody has asked for them then, they stay out of the engine.
	InLoop bool
	// Changes is set by a caller that watches the files.
	Changes *patchbuild.Changes
	// IsSynced is true if the caller writes the saves of the requested images into their containers.
	IsSynced bool
}

// allows reports whether an image may get patch builds.
func (p Patching) allows(image spec.Image) bool { return *cmp.Or(p.Wanted, image.Patch, &p.InLoop) }

// refusePatch keeps a patch build from every place from which its lower layers could be passed on unasked.
func (b *batch) refusePatch(ctx context.Context, own Member) error {
	request := b.request
	isForTilt := request.AsChoosesImage && request.Skaffold == nil
	if request.Skaffold != nil && request.Skaffold.Push || isForTilt && !request.Load {
		return errors.New("a patch build is not for pushing")
	}
	if child := cmp.Or(own.Child, b.childOf(ctx, own)); child != "" {
		return fmt.Errorf("%s is built on it", child)
	}
	if request.Patching.InLoop && (own.Hooks != nil || own.Inputs(ctx, false).WrittenByBuild) {
		return errors.New("its hooks may look for it in the engine")
	}
	if request.Load && !own.OnlyNeeded {
		return b.checkNodesTakePatch(ctx, len(own.Mappings) > 0)
	}
	return nil
}

// childOf returns the name of an image in the batch that is built on this one, if any. An extra name is no child.
func (b *batch) childOf(ctx context.Context, base Member) string {
	isBase := func(need build.Need) bool {
		name, _ := image.ParseName(need.Name)
		return local.IsSameName(base.Alias, name) || local.IsSameName(base.Name, name)
	}
	for _, each := range b.members {
		if each.Name == base.Name || !slices.ContainsFunc(each.Needs(ctx, b.options), isBase) {
			continue
		}
		if _, isExtraName := each.Builder.(spec.ExtraName); !isExtraName {
			return each.Name
		}
		if child := b.childOf(ctx, each); child != "" {
			return child
		}
	}
	return ""
}

// checkNodesTakePatch takes whether the patch build has files that no whole build would have.
func (b *batch) checkNodesTakePatch(ctx context.Context, isNeeded bool) error {
	options, inLoop := b.session.options, b.request.Patching.InLoop
	if options.Load.Via == detect.ViaRegistry {
		return errors.New("it goes through a registry, and a patch build is not for pushing")
	}
	mayFallBack := options.Load.Via == "" && (options.Load.Registry.Fallback || options.Rollout == rollout.SetImage)
	if !mayFallBack && !inLoop {
		return nil
	}
	for _, node := range b.session.loader.Connections().Nodes {
		if node.Platform.OS != "linux" {
			continue
		}
		// A loop does not wait here, since every save would wait again for a node that is out of reach.
		isReached := node.IsConnected() || (!inLoop || isNeeded) && node.Connect(ctx) == nil
		if !isReached {
			return fmt.Errorf("node %s has not been reached yet", node.Name)
		}
		if inLoop && node.UsesOwnEngine() {
			return errors.New("the cluster runs in your engine, where the name must stay fit for pushing")
		}
	}
	return nil
}

func (j *Job) warnOfPatching(ctx context.Context) {
	wanted, patch := j.batch.request.Patching.Wanted, j.result.Patch
	if wanted != nil && *wanted && !j.result.FromDockerfile {
		event.WarnOncef(ctx, "%s gets whole builds, since only a Dockerfile's image can be patched", j.own.Name)
	}
	if patch != nil && patch.Files() > 0 && patch.Below.ID == "" {
		event.WarnOncef(ctx, "%s is a patch build, and not for pushing: its lower layers keep the files that were "+
			"changed or deleted; run `devload build --patch=false` first", j.own.Name)
	}
}

// Nodes returns the nodes that a sync may write to. It has none if images go through a registry.
// The session must be connected.
func (s *Session) Nodes() []*access.Node {
	if s.options.Load.Via == detect.ViaRegistry {
		return nil
	}
	return s.loader.Connections().Nodes
}
