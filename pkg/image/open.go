package image

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cache/pulled"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/clients"
)

// Options are the settings of Open.
type Options struct {
	Stdin io.Reader // What "-" reads.
	// IDsOnly promises that only names, IDs and platforms will be read, so that nerdctl need not export the image.
	IDsOnly bool
	// Clients is optional; see package clients.
	Clients *clients.Clients

	// The remaining options concern registry:// sources.
	RegistryCA        []byte // As PEM.
	RegistryPlainHTTP bool   // Allows plain HTTP to hosts other than loopback.
	// Platforms, if set, returns the platforms that are worth fetching from an index.
	Platforms func() []ocispec.Platform
	// CacheSize is the most bytes of fetched images to keep in the user's cache folder. Zero means no cache.
	// A layer is cached when it is read, or by Set.FillCache.
	CacheSize int64
	// Offline contacts no registry. Images come from the cache; a ThirdParty image may also come from the engine.
	Offline bool
}

// Set holds open images. They can be read until Close.
type Set struct {
	Images []*Image

	options Options
	engine  func() (engine.Local, error)
	mirrors func() []string
	pulled  *pulled.Cache

	isFilling atomic.Bool

	mu      sync.Mutex
	remotes []*remoteImage
	closers []io.Closer
}

// openAtOnce bounds the requests to the engine.
const openAtOnce = 8

// newSet returns a set with no images. It connects to nothing until that is needed.
func newSet(ctx context.Context, options Options) *Set {
	set := &Set{options: options}
	connections, release := clients.OrNew(options.Clients, clients.Target{})
	set.onClose(closer(release))
	set.engine = sync.OnceValues(func() (engine.Local, error) { return connect(ctx, connections) })
	set.mirrors = sync.OnceValue(func() []string { return mirrorsOfEngine(ctx, connections) })
	set.pulled = pulled.New(ctx, pulled.Options{Limit: options.CacheSize, Offline: options.Offline})
	set.onClose(closer(func() { set.pulled.Close(ctx) }))
	return set
}

// Open describes the images of all sources, in their order. It fails if any source does.
func Open(ctx context.Context, options Options, sources ...Source) (*Set, error) {
	set := newSet(ctx, options)
	opened := make([][]*Image, len(sources))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(openAtOnce)
	for i, source := range sources {
		if slices.Contains(sources[:i], source) {
			continue
		}
		group.Go(func() (err error) {
			opened[i], err = set.open(groupCtx, source)
			return err
		})
	}
	err := group.Wait()
	if err == nil {
		set.Images, err = distinct(slices.Concat(opened...))
	}
	if err != nil {
		set.Close()
		return nil, err
	}
	return set, nil
}

// Close frees the temporary files and the connections. It leaves Options.Clients open.
func (s *Set) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, resource := range slices.Backward(s.closers) {
		_ = resource.Close() // Nothing is lost, since they were only read.
	}
	s.closers = nil
}

func (s *Set) onClose(resource io.Closer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closers = append(s.closers, resource)
}

type closer func()

func (c closer) Close() error {
	c()
	return nil
}

func (s *Set) open(ctx context.Context, source Source) ([]*Image, error) {
	if source.As != "" {
		if _, err := ParseName(source.As); err != nil {
			return nil, err
		}
	}
	images, err := s.find(ctx, source.Resolve())
	if err != nil {
		return nil, err
	}
	if source.From == "-" {
		source.From = stdinName // The messages of named quote From.
	}
	s.markWasm(images)
	return named(source, images)
}

func (s *Set) find(ctx context.Context, source Source) ([]found, error) {
	_, reference := source.stated()
	switch source.Kind() {
	case StdinSource:
		return s.fromStdin(ctx)
	case RegistrySource:
		return s.fromRegistry(ctx, reference, source.mayFallBack)
	case CacheSource:
		return s.fromCache(ctx, digest.Digest(reference))
	case PathSource:
		return s.fromPath(ctx, reference)
	default:
		images, err := s.fromEngine(ctx, reference)
		if source.guessed != "" {
			err = mentionFile(reference, err) // The user may have meant a path.
		}
		return images, err
	}
}

// named gives the images of a source their final names.
func named(source Source, images []found) ([]*Image, error) {
	var result []*Image
	for _, each := range images {
		typed := cmp.Or(source.As, each.name)
		if typed == "" {
			return nil, problem.Usage.Errorf("the image in %s has no name; give it one with --as NAME", source.From)
		}
		name, err := ParseName(typed)
		if err != nil {
			return nil, problem.Usage.Errorf(
				"the image in %s needs another name, which --as gives: %w", source.From, err)
		}
		result = append(result, &Image{Name: name, Typed: typed, Variants: each.variants})
	}
	// A content reference that the source itself gives is not checked. The source may
	// hold only some of that image's platforms, which gives it another ID.
	if source.As == "" {
		return result, nil
	}
	return result, checkRenamed(source, result)
}

// checkRenamed makes sure that Source.As names one image, and is not the content reference of another.
func checkRenamed(source Source, images []*Image) error {
	for _, each := range images {
		if each.ID() != images[0].ID() {
			return problem.Usage.Errorf("%s holds several images, and --as names one; "+
				"save each by itself, or leave --as out", source.From)
		}
		if each.Name.IsRef() && each.Name != each.Ref() {
			return problem.Usage.Errorf("%s is the content reference of another image, and this one's is %s; "+
				"give --as an ordinary tag", each.Name.Short(), each.Ref().Short())
		}
	}
	return nil
}

// distinct drops an image that is listed again, and refuses two different images with one name.
func distinct(images []*Image) ([]*Image, error) {
	var result []*Image
	byName := map[Name]*Image{}
	for _, next := range images {
		switch earlier := byName[next.Name]; {
		case earlier == nil:
			byName[next.Name] = next
			result = append(result, next)
		case earlier.ID() != next.ID():
			return nil, problem.Usage.Errorf("two different images are both called %s; "+
				"load one of them by itself, with --as", next.Name.Short())
		}
	}
	return result, nil
}
