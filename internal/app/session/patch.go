package session

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/devload/devload/internal/app/patchbuild"
	"github.com/devload/devload/internal/load/access"
	"github.com/devload/devload/pkg/detect"
)

// Patching says when a build may be a patch build. The zero value leaves it to each image of the project.
type Patching struct {
	// Wanted, if set, wins over the project.
	Wanted *bool
	// ByDefault holds for an image of which neither the request nor the project says anything.
	ByDefault bool
	// Changes is set by a caller that watches the files.
	Changes *patchbuild.Changes
	// OnPatch, if set, is called before the engine gets a patch build. Calls may overlap.
	OnPatch func(ctx context.Context, patch *patchbuild.Patch)
}

func (b *batch) memberCalled(name string) member {
	return b.members[slices.IndexFunc(b.members, func(each member) bool { return each.Name == name })]
}

func (b *batch) patcher() *patchbuild.Patcher {
	patching := b.request.Patching
	return &patchbuild.Patcher{
		Changes: patching.Changes,
		Sources: b.session.imageOptions(),
		Image: func(name string) (key string, mayPatch bool) {
			own := b.memberCalled(name)
			return cmp.Or(own.Key, own.Alias), *cmp.Or(patching.Wanted, own.Patch, &patching.ByDefault)
		},
		OnPatch: func(ctx context.Context, patch *patchbuild.Patch) {
			b.notePatch(patch.Name, new(patch.Files()))
			if patching.OnPatch != nil {
				patching.OnPatch(ctx, patch)
			}
		},
		OnWhole: b.onWhole,
	}
}

func (b *batch) onWhole(name, reason string, isNews bool) {
	b.notePatch(name, nil)
	message := fmt.Sprintf("%s gets a whole build: %s", name, reason)
	if isNews {
		b.session.observer.OnNote(message)
	} else {
		b.session.observer.OnDetail(message)
	}
}

func (b *batch) notePatch(name string, files *int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.patches[name] = files
}

// patchOf counts the files of a patch build, and is nil for a whole one.
func (b *batch) patchOf(name string) *int {
	b.mu.Lock()
	files, wasTried := b.patches[name]
	b.mu.Unlock()
	if wanted := b.request.Patching.Wanted; wanted != nil && *wanted && !wasTried {
		warning := name + " gets whole builds, since only a Dockerfile's image can be patched"
		b.session.observer.OnStandingWarning(warning)
	}
	return files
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
	return conn.Store.WriteInto(ctx, container, layer)
}
