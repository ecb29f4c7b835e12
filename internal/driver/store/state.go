package store

import (
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
)

// Wanted is an image that a node should hold.
type Wanted struct {
	Name string
	Ref  string // The content reference: a name that only ever means this image.
	ID   digest.Digest
	// Chains has the chain ID of each layer, bottom first. For a packed image it has the layers' own digests.
	Chains []digest.Digest
	// Packed marks an artifact whose layers are no file systems, and must not be unpacked.
	Packed bool
	// Spellings are the other ways in which a pod may write the repository.
	Spellings []string
	// EngineID is what the user's engine calls the image, if that is its source.
	EngineID digest.Digest
}

// ChainIDs name each layer together with all those below it, as a node's snapshots do.
func ChainIDs(diffIDs []digest.Digest) []digest.Digest {
	return identity.ChainIDs(slices.Clone(diffIDs))
}

// Digests is a set.
type Digests map[digest.Digest]bool

// State is what a node holds at one moment.
type State struct {
	// Names gives the image ID that the kubelet would get for each name. The image may be broken.
	Names map[string]digest.Digest
	// Chains are those of Wanted.Chains that the node has.
	Chains Digests
	// WholeImages means that a commit must bring every layer of an image, unless the node has them all.
	// It is no capability, since Docker shows only in its images which kind of store it has.
	WholeImages bool
}

// NewState returns the state of a node that holds nothing.
func NewState() State {
	return State{Names: map[string]digest.Digest{}, Chains: Digests{}}
}

// HasImage reports whether any name leads to the image.
func (s State) HasImage(id digest.Digest) bool {
	return slices.Contains(slices.Collect(maps.Values(s.Names)), id)
}

// HasLayers reports whether all the image's layers are ready for a container.
func (s State) HasLayers(image Wanted) bool {
	return !slices.ContainsFunc(image.Chains, func(chain digest.Digest) bool { return !s.Chains[chain] })
}

// CanRun reports whether a pod can start from the image, by its name and by its content reference.
// CRI's names alone would not show that, since it also lists broken images.
func (s State) CanRun(image Wanted) bool {
	return s.Names[image.Name] == image.ID && s.Names[image.Ref] == image.ID && s.HasLayers(image)
}
