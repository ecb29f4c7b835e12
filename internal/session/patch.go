package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/detect"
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
	// Refuse, if set, gives the caller's own reason for a whole build to follow a patch.
	Refuse func(patch *patchbuild.Patch) error
	// OnPatch, if set, is called as soon as a patch's files are known. Calls may overlap.
	OnPatch func(ctx context.Context, patch *patchbuild.Patch)
}

func (b *batch) memberCalled(name string) member {
	return b.members[slices.IndexFunc(b.members, func(each member) bool { return each.Name == name })]
}

func (b *batch) patcher() *patchbuild.Patcher {
	patching := b.request.Patching
	return &patchbuild.Patcher{
		InCache: patching.InLoop,
		Changes: patching.Changes,
		Sources: b.session.imageOptions(),
		Image: func(name string) (key string, mayPatch bool) {
			own := b.memberCalled(name)
			b.mu.Lock()
			defer b.mu.Unlock()
			b.hasDockerfile[name] = true
			return cmp.Or(own.Key, own.Alias), *cmp.Or(patching.Wanted, own.Patch, &patching.InLoop)
		},
		Refuse: b.refusePatch,
		OnPatch: func(ctx context.Context, patch *patchbuild.Patch) {
			if patching.OnPatch != nil {
				patching.OnPatch(ctx, patch)
			}
		},
		OnWhole: b.onWhole,
		OnBuilt: func(outcome patchbuild.Outcome) {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.outcomes[outcome.Name] = outcome
		},
	}
}

// refusePatch keeps a patch build from every place from which its lower layers could be passed on unasked.
func (b *batch) refusePatch(ctx context.Context, patch *patchbuild.Patch) error {
	request, own := b.request, b.memberCalled(patch.Name)
	isForTilt := request.AsChoosesImage && request.Skaffold == nil
	if request.Skaffold != nil && request.Skaffold.Push || isForTilt && !request.Load {
		return errors.New("a patch build is not for pushing")
	}
	if child := b.childOf(ctx, own); child != "" {
		return fmt.Errorf("%s is built on it", child)
	}
	if request.Patching.InLoop && (own.Hooks != nil || own.Inputs(ctx, false).WrittenByBuild) {
		return errors.New("its hooks may look for it in the engine")
	}
	if request.Load && !own.onlyNeeded {
		if err := b.checkNodesTakePatch(ctx); err != nil {
			return err
		}
	}
	if request.Patching.Refuse != nil {
		return request.Patching.Refuse(patch)
	}
	return nil
}

// childOf returns the name of an image in the batch that is built on this one, if any. A second name is no child.
func (b *batch) childOf(ctx context.Context, base member) string {
	isBase := func(need build.Need) bool {
		name, _ := image.ParseName(need.Name)
		return isSameName(base.Alias, name) || isSameName(base.Name, name)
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

func (b *batch) checkNodesTakePatch(ctx context.Context) error {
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
		isReached := node.IsConnected() || !inLoop && node.Connect(ctx) == nil
		if !isReached {
			return fmt.Errorf("node %s has not been reached yet", node.Name)
		}
		if inLoop && node.UsesOwnEngine() {
			return errors.New("the cluster runs in your engine, where the name must stay fit for pushing")
		}
	}
	return nil
}

func (b *batch) onWhole(name, reason string, isNews bool) {
	message := fmt.Sprintf("%s gets a whole build: %s", name, reason)
	if isNews {
		b.session.observer.OnNote(message)
	} else {
		b.session.observer.OnDetail(message)
	}
}

// outcomeOf says how an image was made, and gives the warnings about that. A second name shares its original's outcome.
func (b *batch) outcomeOf(own member) patchbuild.Outcome {
	name := own.Name
	if second, isExtraName := own.Builder.(spec.ExtraName); isExtraName {
		if at := slices.IndexFunc(b.members, func(each member) bool { return each.Alias == second.Of }); at >= 0 {
			name = b.members[at].Name
		}
	}
	b.mu.Lock()
	outcome, hasDockerfile := b.outcomes[name], b.hasDockerfile[name]
	b.mu.Unlock()
	warn := b.session.observer.OnStandingWarning
	if wanted := b.request.Patching.Wanted; wanted != nil && *wanted && !hasDockerfile {
		warn(own.Name + " gets whole builds, since only a Dockerfile's image can be patched")
	}
	if outcome.Patch != nil && outcome.Patch.Files() > 0 && outcome.Base == nil {
		warn(own.Name + " is a patch build, and not for pushing: its lower layers keep the files that were " +
			"changed or deleted; run `devload build --patch=false` first")
	}
	return outcome
}

// WriteInto applies a layer to the files of a running container. The session must be connected.
// It may run beside a load.
func (s *Session) WriteInto(ctx context.Context, node, container string, layer []byte) error {
	nodes := s.loader.Connections().Nodes
	at := slices.IndexFunc(nodes, func(each *access.Node) bool { return each.Name == node })
	if at < 0 || s.options.Load.Via == detect.ViaRegistry || !nodes[at].IsConnected() {
		return fmt.Errorf("devload has no connection to node %s", node)
	}
	conn, err := nodes[at].Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	writer, canWrite := conn.Store.(store.FileWriter)
	if !canWrite {
		return errors.ErrUnsupported
	}
	return writer.WriteInto(ctx, container, layer)
}
