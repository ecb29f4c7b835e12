package session

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project"
	"github.com/devload/devload/internal/session/local"
	"github.com/devload/devload/internal/session/named"
	"github.com/devload/devload/internal/session/record"
	"github.com/devload/devload/internal/session/userconfig"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// Load puts images on the nodes. The caller shows the result, and then passes it to Finish.
func (s *Session) Load(ctx context.Context, sources []image.Source) (Result, error) {
	if err := s.followProject(ctx, namesIn(sources)); err != nil {
		return Result{}, err
	}
	return s.loadSources(ctx, s.resolver().ResolveAll(ctx, sources), Matching{})
}

// LoadNamed is Load for the named images that this machine has. If it has none, the cluster is left alone.
func (s *Session) LoadNamed(ctx context.Context, request named.Request) (Result, error) {
	names := namesIn(request.Sources)
	for _, use := range request.Uses {
		names = append(names, use.Name)
	}
	if err := s.followProject(ctx, names); err != nil {
		return Result{}, err
	}
	search := named.Search{
		Request:          request,
		Resolver:         s.resolver(),
		NodesTakeDigests: func() bool { return s.nodesTakeDigests(ctx) },
		ProjectNames: sync.OnceValue(func() []string {
			read, err := project.Load(ctx, s.options.Project())
			if err != nil {
				return nil // A load needs no project.
			}
			return read.Names()
		}),
	}
	sources, passedOver, err := search.Run(ctx)
	if err != nil || len(sources) == 0 {
		return Result{NothingToLoad: err == nil, PassedOver: passedOver}, err
	}
	result, err := s.loadSources(ctx, sources, Matching{ExactTags: request.ExactTags})
	result.PassedOver = passedOver
	return result, request.ExcuseRefusal(ctx, err)
}

// LoadLastBuilds is Load for what was last built in the project, and for what the project preloads.
// as, if set, renames the only build.
func (s *Session) LoadLastBuilds(ctx context.Context, as string) (Result, error) {
	if err := s.followLastBuilds(ctx); err != nil {
		return Result{}, err
	}
	preload, err := s.preloadOfProject(ctx, as)
	if err != nil {
		return Result{}, err
	}
	builds, err := s.lastBuilds()
	if errors.Is(err, record.ErrNoBuilds) && len(preload) > 0 {
		s.warnOfUnbuilt(ctx)
	} else if err != nil {
		return Result{}, err
	}
	var sources []image.Source
	for _, each := range builds {
		sources = append(sources, each.ImageSource())
	}
	if as != "" {
		if len(sources) > 1 {
			return Result{}, problem.Usage.Errorf(
				"--as names one image, and this project has built %d; name the one to load", len(sources))
		}
		sources[0].As = as
	}
	match := Matching{preloaded: namesOf(preload)}
	return s.openAndLoad(ctx, match, func(options image.Options) (*image.Set, error) {
		images, err := s.open(ctx, options, slices.Concat(sources, thirdParties(preload))...)
		if problem.CodeOf(err) == problem.ImageNotFound && !s.canOpen(ctx, sources) {
			return nil, problem.ImageNotFound.Errorf(
				"the last build is gone, or is in another engine; run `devload build` again")
		}
		if err == nil {
			s.warnOfMovedTags(ctx, builds)
		}
		return images, err
	})
}

// canOpen reports whether these sources open by themselves, so that a failure can be blamed on the right ones.
func (s *Session) canOpen(ctx context.Context, sources []image.Source) bool {
	options := s.imageOptions()
	options.IDsOnly = true
	images, err := image.Open(ctx, options, sources...)
	if err == nil {
		images.Close()
	}
	return err == nil
}

// warnOfMovedTags warns if another tool has given one of the names to a newer image in the engine.
func (s *Session) warnOfMovedTags(ctx context.Context, builds []record.Build) {
	resolver := s.resolver()
	for _, each := range builds {
		if each.EngineID() == "" {
			continue
		}
		current, err := resolver.Inspect(ctx, each.Name)
		if err == nil && current.ID != each.EngineID() {
			event.Warnf(ctx, "the engine's %s is not what `devload build` last made; "+
				"that build is loaded, and `devload load %[1]s` loads the engine's", each.Name)
		}
	}
}

func (s *Session) loadSources(ctx context.Context, sources []image.Source, match Matching) (Result, error) {
	return s.openAndLoad(ctx, match, func(options image.Options) (*image.Set, error) {
		return s.open(ctx, options, sources...)
	})
}

// openAndLoad finds the cluster and reaches its nodes while the images open.
func (s *Session) openAndLoad(
	ctx context.Context, match Matching, open func(image.Options) (*image.Set, error),
) (Result, error) {
	began := time.Now()
	connecting, stop := context.WithCancel(ctx)
	s.closers = append(s.closers, stop)
	found := start(func() (*detect.Cluster, error) { return s.Cluster(connecting) })
	connected := start(func() (*detect.Cluster, error) {
		cluster, err := found()
		if err != nil {
			return nil, err
		}
		return cluster, s.Connect(connecting)
	})

	options := s.imageOptions()
	var lacksCluster atomic.Bool
	options.Platforms = func() []ocispec.Platform {
		cluster, err := found()
		lacksCluster.Store(err != nil)
		return s.platformsToFetch(cluster)
	}
	images, err := open(options)
	if err != nil {
		stop()
		_, _ = connected()
		if lacksCluster.Load() {
			_, err = found() // The images were opened for no platform, so their failure may mean nothing.
		}
		return Result{}, err
	}
	defer images.Close()
	if _, err := connected(); err != nil {
		return Result{}, err
	}
	workloads := s.listWorkloads(ctx)
	report, err := s.loadOpened(ctx, images)
	result := Result{Report: report, Loaded: true, LoadTook: time.Since(began), match: match}
	if err == nil {
		result.workloads = workloads
	}
	return result, err
}

// load puts open images on the nodes, and emits Loaded for each that pods can start from.
func (s *Session) load(ctx context.Context, images []*image.Image) (*loaders.Report, error) {
	began := time.Now()
	report, err := s.loader.Load(ctx, images)
	for _, each := range report.Images {
		if each.Usable() && !s.options.Load.DryRun {
			event.Emit(ctx, event.Event{
				Kind: event.Loaded, Image: string(each.OwnName()), Ref: string(each.Ref),
				Sent: BytesSent(each), Duration: time.Since(began),
			})
		}
	}
	return report, err
}

// BytesSent is how much of an image left this machine. What nodes pull from a registry does not count.
func BytesSent(loaded loaders.ImageReport) int64 {
	sent := loaded.BytesPushed
	if loaded.Source == "" {
		for _, node := range loaded.Nodes {
			sent += node.BytesSent
		}
	}
	return sent
}

// platformsToFetch are the user's platforms, or else the nodes'. cluster is nil if it was not found.
func (s *Session) platformsToFetch(cluster *detect.Cluster) []ocispec.Platform {
	if cluster == nil || len(s.options.Load.Platforms) > 0 {
		return s.options.Load.Platforms
	}
	return cluster.Platforms()
}

// loadOpened tries again with a copy on this machine, if a registry fails while it sends an image's layers.
func (s *Session) loadOpened(ctx context.Context, images *image.Set) (*loaders.Report, error) {
	report, err := s.loadAndFillCache(ctx, images)
	for err != nil && ctx.Err() == nil && images.FallBack(ctx) {
		report, err = s.loadAndFillCache(ctx, images)
	}
	for i, loaded := range report.Images {
		report.Images[i].Cached = slices.ContainsFunc(images.Images, func(each *image.Image) bool {
			return each.Name == loaded.OwnName() && images.IsCached(each)
		})
	}
	return report, err
}

// loadAndFillCache fills the pull cache during the load, so that no node waits for layers that it has already.
func (s *Session) loadAndFillCache(ctx context.Context, images *image.Set) (*loaders.Report, error) {
	// The registry route may not need the layers at all, since a registry can share them among its repositories.
	if s.options.Load.DryRun || s.options.Load.Via == detect.ViaRegistry {
		return s.load(ctx, images.Images)
	}
	filling, stop := context.WithCancel(ctx)
	defer stop()
	wait := images.FillCache(filling)
	report, err := s.load(ctx, images.Images)
	if err != nil {
		stop()
	}
	if fillErr := wait(); fillErr != nil && filling.Err() == nil {
		event.Warnf(ctx, "%s", fillErr)
	}
	return report, err
}

func (s *Session) imageOptions() image.Options {
	return image.Options{
		Clients:           s.engines,
		Stdin:             s.options.Stdin,
		RegistryCA:        s.options.Load.Registry.CA,
		RegistryPlainHTTP: s.options.Load.Registry.PlainHTTP,
		CacheSize:         s.cacheSize(),
		Offline:           s.options.Offline,
	}
}

func (s *Session) cacheSize() int64 {
	if s.options.CacheSize != nil {
		return *s.options.CacheSize
	}
	user, err := userconfig.Load()
	if err != nil {
		return math.MaxInt64 // A load reports the broken file. Meanwhile nothing is trimmed on a guess.
	}
	return user.CacheLimit()
}

func (s *Session) open(ctx context.Context, options image.Options, sources ...image.Source) (*image.Set, error) {
	defer event.StartStep(ctx, "", "open")()
	return image.Open(ctx, options, sources...)
}

func (s *Session) resolver() *local.Resolver {
	recorded, _ := s.record() // The zero Record has no builds, so every name is then the engine's.
	return local.NewResolver(s.engines, recorded)
}

func (s *Session) lastBuilds() ([]record.Build, error) {
	recorded, err := s.record()
	if err != nil {
		return nil, err
	}
	return recorded.Builds()
}

func (s *Session) record() (record.Record, error) {
	home, err := project.Home(s.options.File)
	if err != nil {
		return record.Record{}, err
	}
	return record.Of(home), nil
}

// LocalImages lists the images on this machine. The caller must close them.
func (s *Session) LocalImages(ctx context.Context) *local.Images {
	return local.List(ctx, s.resolver())
}

// LoadIfHere spares the nodes a pull, if this machine has the image. The session must be connected.
func (s *Session) LoadIfHere(ctx context.Context, name string) error {
	choice := s.resolver().Resolve(ctx, name)
	choice.WarnIfAmbiguous(ctx)
	images, err := image.Open(ctx, s.imageOptions(), choice.Source)
	if err != nil {
		return nil // The nodes pull what is not here.
	}
	defer images.Close()
	_, err = s.loader.Load(ctx, images.Images)
	return err
}
