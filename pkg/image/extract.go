package image

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/format/ociarchive"
)

// markWasm sets Wasm on each container image for a wasm platform, so that a node can get just the binary in it.
func (s *Set) markWasm(images []found) {
	for _, each := range images {
		for _, variant := range each.variants {
			if variant.Wasm == nil && isWasm(variant.Platform) {
				variant.Wasm = &Wasm{
					Component: variant.Platform.OS == "wasip2",
					packed:    variant,
					module:    func(ctx context.Context) (module, error) { return s.extractModule(ctx, variant) },
				}
			}
		}
	}
}

// extractModule extracts the image's entrypoint from the topmost layer that has that file.
func (s *Set) extractModule(ctx context.Context, variant *Variant) (module, error) {
	content, err := variant.FetchAll(ctx)
	if err != nil {
		return module{}, err
	}
	var config ocispec.Image
	if err := json.Unmarshal(content.Config, &config); err != nil {
		return module{}, err
	}
	command := slices.Concat(config.Config.Entrypoint, config.Config.Cmd)
	if len(command) == 0 {
		return module{}, errors.New("the wasm image has no entrypoint that would name its module; " +
			"load the .wasm file itself")
	}
	file, _, _ := strings.Cut(command[0], "#") // runwasi takes FILE#EXPORT.
	if !path.IsAbs(file) {
		file = path.Join("/", config.Config.WorkingDir, file)
	}
	for position := range slices.Backward(content.Layers) {
		data, err := s.spooled(func(to io.Writer) error {
			return copyFromLayer(ctx, to, content, position, path.Clean(file))
		})
		if errors.Is(err, io.EOF) {
			continue
		}
		var binary module
		if err == nil {
			binary, err = moduleIn(data)
		}
		if err != nil {
			return module{}, fmt.Errorf("take %s out of the wasm image: %w", file, err)
		}
		return binary, nil
	}
	return module{}, fmt.Errorf(
		"the wasm image starts with %s, which is no file in it; load the .wasm file itself", file)
}

// copyFromLayer returns io.EOF if the layer lacks the file.
func copyFromLayer(ctx context.Context, to io.Writer, content *Content, position int, file string) error {
	stream, err := content.Open(ctx, position)
	if err != nil {
		return err
	}
	defer stream.Close()
	plain, err := ociarchive.LabelledCompression(content.Layers[position].MediaType).Decompress(stream)
	if err != nil {
		return err
	}
	defer plain.Close()
	entries := tar.NewReader(plain)
	for {
		header, err := entries.Next()
		if err != nil {
			return err
		}
		if header.Typeflag == tar.TypeReg && path.Join("/", header.Name) == file {
			if _, err := io.Copy(to, entries); err != nil {
				return err
			}
			_, err := io.Copy(io.Discard, plain) // The layer's digest is checked at its end.
			return err
		}
	}
}
