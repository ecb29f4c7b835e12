// Package upload pushes an image to a registry. It sends only the layers that the registry lacks and cannot mount.
package upload

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/registry"
	"github.com/devload/devload/pkg/image"
)

// Request is one image to push into one repository.
type Request struct {
	Repository string           // HOST[:PORT]/PATH, as this machine reaches it.
	Tags       []string         // They are written in this order, after everything that they refer to.
	Variants   []*image.Variant // Distinct and sorted. Several make an index.
	Options    registry.Options
	DryRun     bool
	Mounts     *Mounts                 // Shared with other uploads. It may be nil.
	OnProgress func(sent, total int64) // It may be nil. One upload never calls it twice at once.
}

// Result is what an upload did, or in a dry run would do. A mounted layer counts as present, not as pushed.
type Result struct {
	Reached                  bool // The registry has answered, and let this user in.
	Changed                  bool // A tag was not at this image before.
	PlainHTTP                bool
	Layers, LayersPushed     int
	BytesPushed, BytesToPush int64 // BytesPushed includes what had to be sent again.
}

// uploader is the state of a running upload.
type uploader struct {
	Request
	host, path  string
	destination *registry.Repository

	mu     sync.Mutex
	result Result
}

// Run sends what the repository lacks, and then moves the tags. With an error, it returns the counts so far.
func (u Request) Run(ctx context.Context) (Result, error) {
	destination, err := registry.Open(ctx, u.Repository, registry.Push, u.Options)
	if err != nil {
		return Result{}, err
	}
	defer destination.Close()
	if u.Mounts == nil {
		u.Mounts = &Mounts{}
	}
	host, path, _ := strings.Cut(u.Repository, "/")
	running := &uploader{Request: u, host: host, path: path, destination: destination}
	err = running.pushImage(ctx)

	// After a failure, the HTTP client may still be reading a layer, and so counting.
	running.mu.Lock()
	defer running.mu.Unlock()
	running.OnProgress = nil
	running.result.Reached = true
	running.result.PlainHTTP = destination.PlainHTTP()
	return running.result, err
}

func (u *uploader) pushImage(ctx context.Context) error {
	mediaType, manifest, err := u.pushVariants(ctx)
	if err != nil {
		return err
	}
	for _, tag := range u.staleTags(ctx, manifest) {
		u.result.Changed = true
		if err := u.putManifest(ctx, tag, mediaType, manifest); err != nil {
			return err
		}
	}
	return nil
}

// staleTags returns the tags that are not at this manifest. That includes any tag that cannot be read.
func (u *uploader) staleTags(ctx context.Context, manifest []byte) []string {
	current := make([][]byte, len(u.Tags))
	var reading sync.WaitGroup
	for i, tag := range u.Tags {
		reading.Go(func() { current[i], _ = u.destination.Manifest(ctx, tag) })
	}
	reading.Wait()
	return slices.DeleteFunc(slices.Clone(u.Tags), func(tag string) bool {
		return bytes.Equal(current[slices.Index(u.Tags, tag)], manifest)
	})
}

// pushVariants returns what the tags must name: the one manifest, or for several platforms an index.
func (u *uploader) pushVariants(ctx context.Context) (mediaType string, manifest []byte, err error) {
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex}
	for _, variant := range u.Variants {
		content, err := u.pushBlobs(ctx, variant)
		if err != nil {
			return "", nil, err
		}
		if len(u.Variants) == 1 {
			return content.MediaType, content.Manifest, nil
		}
		entry := describeBlob(content.MediaType, content.Manifest)
		entry.Platform = &variant.Platform
		index.Manifests = append(index.Manifests, entry)
		if err := u.putManifest(ctx, entry.Digest.String(), entry.MediaType, content.Manifest); err != nil {
			return "", nil, err
		}
	}
	manifest, err = json.Marshal(index)
	return index.MediaType, manifest, err
}

func (u *uploader) putManifest(ctx context.Context, reference, mediaType string, manifest []byte) error {
	if u.DryRun {
		return nil
	}
	return u.destination.PutManifest(ctx, reference, mediaType, manifest)
}

func describeBlob(mediaType string, data []byte) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
}
