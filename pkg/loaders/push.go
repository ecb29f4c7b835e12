package loaders

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/registry"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

const uploadsAtOnce = 4

// push is one image on its way into a registry.
type push struct {
	loader     *Loader
	targets    []target
	report     *ImageReport
	suffix     string // For its repository.
	repository *registry.Repository

	changed   bool // The registry did not have the name at this image before.
	plainHTTP bool

	mu                   sync.Mutex
	layers, layersPushed int
	sent, total          int64
}

func (p *push) run(ctx context.Context, found *detect.Registry, source *image.Image) (err error) {
	defer p.loader.step("", "push")()
	path, ref := pathIn(found, source.Name)+p.suffix, source.Ref().Tag()
	tags := []string{ref}
	if tag := source.Name.Tag(); tag != "" && tag != ref {
		tags = append(tags, tag) // Last, so that a failure leaves it where it was.
	}
	pulled, err := image.ParseName(found.Pull + "/" + path + ":" + tags[len(tags)-1])
	if err != nil || string(pulled) != found.Pull+"/"+path+":"+tags[len(tags)-1] {
		return problem.Usage.Errorf("pods would not take %q for a registry; name it as HOST:PORT, or with a dot in it", found.Pull)
	}
	options := p.loader.options.Registry
	if p.repository, err = registry.Open(ctx, found.Push+"/"+path, registry.Push, registry.Options{CA: options.CA, PlainHTTP: options.PlainHTTP}); err != nil {
		return err
	}
	defer p.repository.Close()
	p.report.Source, p.report.Name, p.report.Ref = source.Name, pulled, image.Name(pulled.Repository()+":"+ref)
	mediaType, manifest, err := p.pushVariants(ctx, p.variantsOf(source))
	if err != nil {
		return err
	}
	for _, tag := range tags {
		if held, err := p.repository.Manifest(ctx, tag); err == nil && slices.Equal(held, manifest) {
			continue
		}
		if p.changed = true; !p.loader.options.DryRun {
			if err := p.repository.PutManifest(ctx, tag, mediaType, manifest); err != nil {
				return err
			}
		}
	}
	p.plainHTTP = p.repository.PlainHTTP()
	return nil
}

// variantsOf also serves the nodes that --nodes leaves out, since they pull the same tags.
func (p *push) variantsOf(source *image.Image) (variants []*image.Variant) {
	for _, t := range p.targets {
		variants = append(variants, t.variant)
	}
	if cluster := p.loader.cluster; cluster != nil && len(p.loader.options.Platforms) == 0 && source.Wasm() == nil {
		for _, platform := range cluster.Platforms() {
			if variant, err := source.For(platform); err == nil {
				variants = append(variants, variant)
			}
		}
	}
	slices.SortFunc(variants, func(a, b *image.Variant) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(variants, func(a, b *image.Variant) bool { return a.ID == b.ID })
}

// pushVariants returns the one manifest, or for nodes of several platforms an index.
func (p *push) pushVariants(ctx context.Context, variants []*image.Variant) (mediaType string, manifest []byte, err error) {
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex}
	for _, variant := range variants {
		content, err := p.pushBlobs(ctx, variant)
		if err != nil {
			return "", nil, err
		}
		if len(variants) == 1 {
			return content.MediaType, content.Manifest, nil
		}
		entry := ocispec.Descriptor{MediaType: content.MediaType, Digest: digest.FromBytes(content.Manifest), Size: int64(len(content.Manifest)), Platform: &variant.Platform}
		if index.Manifests = append(index.Manifests, entry); !p.loader.options.DryRun {
			if err := p.repository.PutManifest(ctx, entry.Digest.String(), entry.MediaType, content.Manifest); err != nil {
				return "", nil, err
			}
		}
	}
	manifest, err = json.Marshal(index)
	return index.MediaType, manifest, err
}

// pushBlobs uploads what the registry lacks, and returns content whose manifest lists what it then has.
func (p *push) pushBlobs(ctx context.Context, variant *image.Variant) (*image.Content, error) {
	content, err := variant.Fetch(ctx, nil)
	if err != nil {
		return nil, err
	}
	layers, wanted, err := p.findLayers(ctx, content.Layers, variant.DiffIDs)
	if err == nil {
		content, err = variant.Fetch(ctx, wanted)
	}
	if err != nil {
		return nil, err
	}
	p.layers += len(layers)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(uploadsAtOnce)
	for _, position := range wanted {
		layers[position] = content.Layers[position]
		if !slices.ContainsFunc(layers[:position], func(l ocispec.Descriptor) bool { return l.Digest == layers[position].Digest }) {
			group.Go(func() error { return p.pushLayer(groupCtx, content, position) })
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	config := ocispec.Descriptor{Digest: digest.FromBytes(content.Config), Size: int64(len(content.Config))}
	_, has, err := p.repository.Has(ctx, config.Digest)
	if err == nil && !has && !p.loader.options.DryRun {
		err = p.repository.Upload(ctx, config, registry.Bytes(content.Config))
	}
	if err != nil {
		return nil, err
	}
	return content.Listing(layers)
}

// findLayers looks for each layer as the source has it, and as plain tar, which is how an engine saves it.
func (p *push) findLayers(ctx context.Context, described []ocispec.Descriptor, diffIDs []digest.Digest) (layers []ocispec.Descriptor, wanted []int, _ error) {
	layers = slices.Clone(described)
	for position, layer := range layers {
		size, has, err := p.repository.Has(ctx, layer.Digest)
		if err == nil && !has && position < len(diffIDs) && diffIDs[position] != layer.Digest {
			layer = ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayer, Digest: diffIDs[position]}
			size, has, err = p.repository.Has(ctx, layer.Digest)
		}
		if err != nil {
			return nil, nil, err
		}
		if size >= 0 {
			layer.Size = size
		}
		if layers[position] = layer; !has {
			wanted = append(wanted, position)
		}
	}
	return layers, wanted, nil
}

func (p *push) pushLayer(ctx context.Context, content *image.Content, position int) error {
	layer := content.Layers[position]
	// Fetching may have told its real digest.
	if _, has, err := p.repository.Has(ctx, layer.Digest); err != nil || has {
		return err
	}
	p.count(1, layer.Size, 0)
	if p.loader.options.DryRun {
		return nil
	}
	return p.repository.Upload(ctx, layer, func() (io.ReadCloser, error) {
		stream, err := content.Open(ctx, position)
		return countedReader{stream, p}, err
	})
}

func (p *push) count(layers int, total, sent int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.layersPushed, p.total, p.sent = p.layersPushed+layers, p.total+total, p.sent+sent
	if p.report.BytesPushed = p.sent; sent > 0 {
		p.loader.emit(Event{Kind: Progress, Node: "registry", Sent: min(p.sent, p.total), Total: p.total})
	}
}

type countedReader struct {
	io.ReadCloser
	push *push
}

func (r countedReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.push.count(0, 0, int64(n))
	return n, err
}

// settle gives a node its outcome, which only a pull by that node can tell.
func (p *push) settle(ctx context.Context, t target, pushErr error) {
	if pushErr != nil {
		t.report.fail(pushErr)
		return
	}
	t.report.LayersPresent = p.layers - p.layersPushed
	if p.loader.options.DryRun {
		t.report.Status, t.report.Reason, t.report.BytesToSend = Skipped, dryRunReason, p.total
		return
	}
	t.report.BytesSent, t.report.LayersSent = p.report.BytesPushed, p.layersPushed
	if err := p.provePull(ctx, t); err != nil {
		t.report.fail(err)
		return
	}
	if t.report.Status, t.report.RefUsable = Present, true; p.changed {
		t.report.Status = Loaded
	}
}
