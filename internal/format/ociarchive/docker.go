package ociarchive

import (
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
	out := newTarWriter(to)
	if err := a.addDockerFiles(out); err != nil {
		return err
	}
	return out.tar.Close()
}

// DockerSize is the length of what WriteDocker writes.
func (a Archive) DockerSize() int64 {
	out := newTarMeasurer()
	_ = a.addDockerFiles(out) // If this fails, so will WriteDocker, which reports it.
	return out.size + trailerSize
}

func (a Archive) addDockerFiles(out *tarWriter) error {
	for _, layer := range a.Layers {
		out.addStream(BlobPath(layer.Digest), layer.Size, layer.Copy)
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
		out.addBytes(entry.Config, image.Config)
		entries = append(entries, entry)
	}
	listing, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	out.addBytes("manifest.json", listing)
	return out.err
}
