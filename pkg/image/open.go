package image

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/cache"
	"github.com/devload/devload/internal/driver/clients"
	"github.com/devload/devload/internal/driver/engine"
)

// Options are the settings of Open.
type Options struct {
	Stdin io.Reader // What "-" reads.
	// OnWarning, if set, is told of a doubt about where an image came from.
	OnWarning func(message string)
	// IDsOnly promises that only names, IDs and platforms will be read, which spares some sources an export.
	IDsOnly bool
	// Clients are the connections that a session of devload shares. Other callers leave it nil.
	Clients *clients.Clients

	// The rest concerns registry:// sources.
	RegistryCA        []byte // As PEM.
	RegistryPlainHTTP bool   // Allows it beyond loopback.
	// Platforms, if set, is asked which of an index's platforms are worth fetching.
	Platforms func() []ocispec.Platform
}

// Set is open images. They can be read until Close.
type Set struct {
	Images []*Image

	options Options
	engine  func() (engine.Local, error)

	mu      sync.Mutex
	closers []io.Closer
}

// openAtOnce bounds the requests to the engine.
const openAtOnce = 8

// Open describes the images of all sources, in their order. It fails if any source does.
func Open(ctx context.Context, options Options, sources ...Source) (*Set, error) {
	set := &Set{options: options}
	set.engine = sync.OnceValues(func() (engine.Local, error) { return set.connect(ctx) })
	opened := make([][]*Image, len(sources))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(openAtOnce)
	for i, source := range sources {
		if slices.Index(sources, source) == i {
			group.Go(func() (err error) {
				opened[i], err = set.open(groupCtx, source)
				return err
			})
		}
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

// Close frees the connections and temporary files.
func (s *Set) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, resource := range slices.Backward(s.closers) {
		_ = resource.Close() // All were only read.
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
	var images []found
	var err error
	switch {
	case source.From == "-" && s.options.Stdin == nil:
		err = problem.Usage.Errorf("there is no standard input to read; pipe an archive in, as in `docker save IMAGE | devload load -`")
	case source.From == "-":
		source.From = "standard input"
		images, err = s.fromStream(ctx, s.options.Stdin)
		err = unreadable(ctx, source.From, err)
	case strings.HasPrefix(source.From, RegistryPrefix):
		images, err = s.fromRegistry(ctx, strings.TrimPrefix(source.From, RegistryPrefix))
	case strings.HasPrefix(source.From, cache.Prefix):
		images, err = s.fromCache(ctx, digest.Digest(strings.TrimPrefix(source.From, cache.Prefix)))
	case strings.HasPrefix(source.From, EnginePrefix):
		images, err = s.fromEngine(ctx, strings.TrimPrefix(source.From, EnginePrefix))
	case isImagePath(source.From):
		images, err = s.fromPath(ctx, source.From)
	default:
		images, err = s.fromEngine(ctx, source.From)
		err = mentionFile(source.From, err)
	}
	if err != nil {
		return nil, err
	}
	s.markWasm(images)
	return named(source, images)
}

func named(source Source, images []found) ([]*Image, error) {
	var result []*Image
	for _, each := range images {
		if source.As != "" {
			each.name = source.As
		}
		if each.name == "" {
			return nil, problem.Usage.Errorf("the image in %s has no name; give it one with --as NAME", source.From)
		}
		name, err := ParseName(each.name)
		if err != nil {
			return nil, problem.Usage.Errorf("the image in %s needs another name, which --as gives: %w", source.From, err)
		}
		next := &Image{Name: name, Typed: each.name, Variants: each.variants}
		if source.As != "" && len(result) > 0 && result[0].ID() != next.ID() {
			return nil, problem.Usage.Errorf("%s holds several images, and --as names one; save each by itself, or leave --as out", source.From)
		}
		// A source's own name is believed: it may hold a reference with only some of its platforms, which have another ID.
		if source.As != "" && name.IsRef() && name != next.Ref() {
			return nil, problem.Usage.Errorf("%s is the content reference of another image, and this one's is %s; give --as an ordinary tag", name.Short(), next.Ref().Short())
		}
		result = append(result, next)
	}
	return result, nil
}

func distinct(images []*Image) ([]*Image, error) {
	var result []*Image
	byName := map[Name]*Image{}
	for _, next := range images {
		switch earlier := byName[next.Name]; {
		case earlier == nil:
			byName[next.Name] = next
			result = append(result, next)
		case earlier.ID() != next.ID():
			return nil, problem.Usage.Errorf("two different images are both called %s; load one of them by itself, with --as", next.Name.Short())
		}
	}
	return result, nil
}
