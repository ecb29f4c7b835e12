package containerdtest

import (
	"context"
	"fmt"

	"github.com/containerd/containerd/v2/core/metadata"
	"github.com/containerd/containerd/v2/pkg/gc"
	"github.com/containerd/containerd/v2/plugins"
	"github.com/containerd/plugin"
	"github.com/containerd/plugin/registry"
	"google.golang.org/grpc"

	// These packages export no constructor. They register their services as plugins.
	_ "github.com/containerd/containerd/v2/plugins/leases"
	_ "github.com/containerd/containerd/v2/plugins/services/containers"
	_ "github.com/containerd/containerd/v2/plugins/services/images"
	_ "github.com/containerd/containerd/v2/plugins/services/introspection"
	_ "github.com/containerd/containerd/v2/plugins/services/leases"
	_ "github.com/containerd/containerd/v2/plugins/services/namespaces"
	_ "github.com/containerd/containerd/v2/plugins/services/snapshots"
	_ "github.com/containerd/containerd/v2/plugins/services/version"
)

// grpcService is a plugin that serves a part of the API.
type grpcService interface {
	Register(server *grpc.Server) error
}

// registerPlugins starts containerd's plugins on top of the server's stores, as cmd/containerd/server/server.go does.
func registerPlugins(ctx context.Context, server *grpc.Server, s *Server, root string) error {
	registrations := []plugin.Registration{
		provide(plugins.EventPlugin, "exchange", s.cri, nil),
		provide(plugins.SnapshotPlugin, Snapshotter, s.db.Snapshotter(Snapshotter), map[string]string{
			plugins.SnapshotterRootDir: s.cri.snapshotRoot,
		}),
		provide(plugins.MetadataPlugin, "bolt", s.db, nil),
		provide(plugins.GCPlugin, "scheduler", collector{db: s.db}, nil),
		provide(plugins.GRPCPlugin, "cri", s.cri, nil),
	}
	noneDisabled := func(*plugin.Registration) bool { return false }
	registrations = append(registrations, registry.Graph(noneDisabled)...)

	started := plugin.NewPluginSet()
	for _, registration := range registrations {
		initContext := plugin.NewContext(ctx, started, map[string]string{plugins.PropertyRootDir: root})
		initContext.Config = registration.Config
		loaded := registration.Init(initContext)
		if err := started.Add(loaded); err != nil {
			return err
		}
		instance, err := loaded.Instance()
		if err != nil {
			return fmt.Errorf("start the plugin %s: %w", registration.URI(), err)
		}
		if service, ok := instance.(grpcService); ok {
			if err := service.Register(server); err != nil {
				return err
			}
		}
	}
	return nil
}

// provide offers a value that exists already as a plugin.
func provide[Instance any](kind plugin.Type, id string, value Instance, exports map[string]string) plugin.Registration {
	return plugin.Registration{Type: kind, ID: id, InitFn: func(initContext *plugin.InitContext) (any, error) {
		initContext.Meta.Exports = exports
		return value, nil
	}}
}

// collector takes the place of plugins/gc/scheduler.go, whose timers would make tests depend on the clock.
type collector struct{ db *metadata.DB }

func (c collector) ScheduleAndWait(ctx context.Context) (gc.Stats, error) {
	return c.db.GarbageCollect(ctx)
}
