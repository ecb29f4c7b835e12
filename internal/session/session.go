// Package session is one resolved context and its connections. Over those it builds, loads, rolls out and prunes,
// for the command line and for the Go API alike.
//
// A Session resolves the kubeconfig once. Detection, the guard and every write then use one API client,
// so they all concern the same cluster.
package session

import (
	"cmp"
	"context"
	"io"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/session/userconfig"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/clients"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders"
	"github.com/devload/devload/pkg/loaders/access"
)

// Options are the settings of a session.
type Options struct {
	Target detect.Options
	// CheckContext, if set, may refuse Target.Context when the project's file names a context at some place.
	CheckContext func(given, current, named, place string) error
	// Wait is how long to wait for a cluster that is still starting.
	Wait            time.Duration
	AllowedContexts []string
	Namespace       string // Empty means the context's.
	AllNamespaces   bool
	File            string    // The project's file. Empty means whatever describes the current folder.
	EarlierFiles    []string  // The files that were named before File. Only compose's are merged.
	Profiles        []string  // The profiles to turn on in the project's file.
	Stdin           io.Reader // What the source "-" reads.

	// CacheSize is the most bytes of fetched images to keep. Nil leaves it to the user's configuration.
	CacheSize *int64
	Offline   bool // Takes registries' images from the cache alone.

	// Load says how to reach and load the nodes. The session fills in Allowed, Clients, Namespace and SSH.Targets.
	Load    loaders.Options
	Rollout rollout.Mode // Empty means none.
	// Prune removes superseded builds after a load, except for the newest Keep of each image.
	Prune bool
	Keep  int

	// followed is set once the context and the namespace have been taken from the project.
	followed *followed
}

// Session is one cluster, the user's engines and the connections to the nodes. Each is opened on first need.
// Calls of its methods must not overlap, unless a method says otherwise.
type Session struct {
	options Options
	// engines never changes, so images can be opened while the cluster is still being looked for.
	engines *clients.Clients
	// clients shares those engines. Once the cluster is found, it holds the API client that found it.
	clients *clients.Clients

	cluster *detect.Cluster
	loader  *loaders.Loader // It holds the connections to the nodes.
	// closers release what has to last as long as the connections to the nodes.
	closers []func()
}

// New connects to nothing yet. The caller must Close the session.
func New(options Options) *Session {
	target := options.Target
	connections := clients.New(clients.Target{
		Kubeconfig: target.Kubeconfig, Context: target.Context, NodeEngine: target.NodeEngine,
	})
	return &Session{options: options, engines: connections, clients: connections}
}

// Close ends the connections.
func (s *Session) Close() {
	if s.loader != nil {
		s.loader.Close()
		s.loader = nil
	}
	for _, release := range s.closers {
		release()
	}
	s.engines.Close()
}

// IsOutdated reports whether buildx would now build in another engine than the one that this session reads.
func (s *Session) IsOutdated() bool { return s.engines.EngineIsReplaced() }

// API returns the client of the API server. purpose starts the error's message under --cluster, which has none.
func (s *Session) API(purpose string) (*kube.Client, error) {
	if err := s.needAPI(purpose); err != nil {
		return nil, err
	}
	return s.clients.API()
}

func (s *Session) hasAPI() bool { return s.options.Target.Cluster == "" }

func (s *Session) needAPI(purpose string) error {
	if s.hasAPI() {
		return nil
	}
	return problem.Usage.Errorf(
		"%s needs the API server, which --cluster does without; use --context", purpose)
}

// OptionalAPI returns nil for a cluster that was found through the engine alone.
func (s *Session) OptionalAPI() (*kube.Client, error) {
	if !s.hasAPI() {
		return nil, nil
	}
	return s.clients.API()
}

// Clients returns the clients. Once the cluster is found, their API client is the one that found it.
func (s *Session) Clients() *clients.Clients { return s.clients }

// Connections returns the connections to the nodes. The session must be connected.
func (s *Session) Connections() *access.Cluster { return s.loader.Connections() }

// Scope is the namespace of workloads and pods. Empty means all.
func (o Options) Scope(api *kube.Client) string {
	if o.AllNamespaces {
		return ""
	}
	return cmp.Or(o.Namespace, api.Namespace)
}

// Connect finds the cluster and starts to reach its nodes. The connections last until ctx ends, or until Close.
// It refuses at once what a rollout or a prune would refuse after the load.
func (s *Session) Connect(ctx context.Context) error { return s.connect(ctx, s.options.Load.Platforms) }

func (s *Session) connect(ctx context.Context, platforms []ocispec.Platform) error {
	if s.loader != nil {
		return nil
	}
	cluster, err := s.Cluster(ctx)
	if err != nil {
		return err
	}
	if s.options.Rollout != "" || s.options.Prune {
		if err := s.needAPI("a rollout, or a prune that spares what is in use,"); err != nil {
			return err
		}
	}
	options, err := s.loadOptions(platforms)
	if err != nil {
		return err
	}
	connected, err := loaders.Connect(ctx, cluster, options)
	if err != nil {
		return err
	}
	if s.options.Rollout != "" {
		if err := connected.MayWrite(ctx); err != nil {
			connected.Close()
			return err
		}
	}
	s.loader = connected
	return nil
}

// loadOptions adds the user's configuration to the session's own settings.
func (s *Session) loadOptions(platforms []ocispec.Platform) (loaders.Options, error) {
	user, err := userconfig.Load()
	if err != nil {
		return loaders.Options{}, err
	}
	options := s.options.Load
	options.Clients = s.clients
	options.Platforms = platforms
	options.RolloutFollows = s.options.Rollout != ""
	if s.options.followed == nil || !s.options.followed.setNamespace {
		options.Namespace = s.options.Namespace // The project's may not exist until its first deploy.
	}
	options.SSH = access.SSH{User: cmp.Or(options.SSH.User, user.SSH.User), Targets: user.SSH.Targets}
	options.Allowed = func(ctx context.Context, cluster *detect.Cluster) bool {
		return s.isAllowed(ctx, cluster, user)
	}
	// A registry changes the image's name, which does no harm if the workloads are given the new one.
	if s.options.Rollout == rollout.SetImage {
		options.Registry.Fallback = true
	}
	return options, nil
}
