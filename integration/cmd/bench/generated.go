//go:build linux

package main

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/integration/lab/process"
)

const (
	tarBlock = 512
	// A layer is its one file, after a header and before two empty blocks.
	layerOverhead = 3 * tarBlock
)

// generate streams an image of uncompressed layers into the main engine, which is far cheaper than building it.
func (r *rig) generate(ctx context.Context, name string, layerSizes ...int64) (image, error) {
	reader, writer := io.Pipe()
	loaded := make(chan error, 1)
	go func() {
		load := r.lab.Engine.Docker(ctx, "load")
		load.Stdin = reader
		err := process.Run(load)
		loaded <- errors.Join(err, reader.Close())
	}()
	made, err := writeArchive(writer, name, layerSizes)
	return made, errors.Join(err, writer.Close(), <-loaded)
}

// writeArchive uses Docker's own format, in which a layer's name need not be its digest, so one pass is enough.
func writeArchive(to io.Writer, name string, layerSizes []int64) (image, error) {
	buffered := bufio.NewWriterSize(to, 1<<20)
	archive := tar.NewWriter(buffered)
	made := image{name: name}
	var paths []string
	for i, size := range layerSizes {
		size -= size % tarBlock
		path, digester := fmt.Sprintf("layer%d.tar", i), digest.Canonical.Digester()
		if err := archive.WriteHeader(&tar.Header{Name: path, Mode: 0o644, Size: size + layerOverhead}); err != nil {
			return image{}, err
		}
		if err := writeLayer(io.MultiWriter(archive, digester.Hash()), fmt.Sprintf("ballast%d", i), size); err != nil {
			return image{}, err
		}
		paths, made.diffIDs = append(paths, path), append(made.diffIDs, digester.Digest())
	}
	var err error
	made.id, err = writeDocuments(archive, made, paths)
	return made, errors.Join(err, archive.Close(), buffered.Flush())
}

// writeDocuments writes the config and the manifest for the layers at these paths, and returns the image's ID.
func writeDocuments(archive *tar.Writer, made image, paths []string) (digest.Digest, error) {
	id, err := writeDocument(archive, "config.json", ocispec.Image{
		Platform: ocispec.Platform{OS: "linux", Architecture: runtime.GOARCH},
		RootFS:   ocispec.RootFS{Type: "layers", DiffIDs: made.diffIDs},
	})
	if err != nil {
		return "", err
	}
	manifest := []map[string]any{{"Config": "config.json", "RepoTags": []string{made.name}, "Layers": paths}}
	_, err = writeDocument(archive, "manifest.json", manifest)
	return id, err
}

// writeLayer repeats a random megabyte, which is cheap to make and beyond the reach of gzip.
func writeLayer(to io.Writer, file string, size int64) error {
	layer := tar.NewWriter(to)
	if err := layer.WriteHeader(&tar.Header{Name: file, Mode: 0o644, Size: size, Format: tar.FormatGNU}); err != nil {
		return err
	}
	noise := make([]byte, 1<<20)
	_, _ = rand.Read(noise) // It never fails.
	for left := size; left > 0; left -= int64(len(noise)) {
		if _, err := layer.Write(noise[:min(left, int64(len(noise)))]); err != nil {
			return err
		}
	}
	return layer.Close()
}

func writeDocument(archive *tar.Writer, path string, document any) (digest.Digest, error) {
	text, err := json.Marshal(document)
	if err != nil {
		return "", err
	}
	if err := archive.WriteHeader(&tar.Header{Name: path, Mode: 0o644, Size: int64(len(text))}); err != nil {
		return "", err
	}
	_, err = archive.Write(text)
	return digest.FromBytes(text), err
}
