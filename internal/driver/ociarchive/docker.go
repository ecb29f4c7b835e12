package ociarchive

import (
	"archive/tar"
	"encoding/json"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// DockerEntry is an image in the manifest.json of `docker save`.
type DockerEntry struct {
	Config   string   `json:"Config"`
	RepoTags []string `json:"RepoTags"`
	Layers   []string `json:"Layers"`
}

// WriteDocker streams the archive in the form of `docker save`, which every Docker and podman loads.
func (a Archive) WriteDocker(to io.Writer) error {
	out := &writer{tar: tar.NewWriter(to), written: map[string]bool{}}
	if err := a.dockerEntries(out); err != nil {
		return err
	}
	return out.tar.Close()
}

// DockerSize is the length of what WriteDocker writes.
func (a Archive) DockerSize() int64 {
	out := &writer{written: map[string]bool{}}
	_ = a.dockerEntries(out) // WriteDocker fails alike.
	return out.size + 2*blockSize
}

func (a Archive) dockerEntries(out *writer) error {
	for _, layer := range a.Layers {
		out.entry(BlobPath(layer.Digest), layer.Size, layer.Copy)
	}
	var entries []DockerEntry
	for _, image := range a.Images {
		var manifest ocispec.Manifest
		if err := json.Unmarshal(image.Manifest, &manifest); err != nil {
			return err
		}
		entry := DockerEntry{Config: BlobPath(digest.FromBytes(image.Config)), RepoTags: []string{image.Name}}
		for _, layer := range manifest.Layers {
			entry.Layers = append(entry.Layers, BlobPath(layer.Digest))
		}
		out.bytes(entry.Config, image.Config)
		entries = append(entries, entry)
	}
	listing, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	out.bytes("manifest.json", listing)
	return out.err
}
