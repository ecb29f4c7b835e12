package store

import (
	"maps"
	"slices"
	"strings"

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
	// Bases are the chain IDs of earlier builds' layers, which a delta could be applied to.
	Bases []digest.Digest
	// Packed marks an artifact whose layers are no file systems, and must not be unpacked.
	Packed bool
	// Typed is the name as the user wrote it, which is most likely how pods write it.
	Typed string
	// Spellings are the other ways in which a pod may write the repository.
	Spellings []string
	// EngineID is what the user's engine calls the image, if that is its source.
	EngineID digest.Digest
}

// ChainIDs name each layer together with all the layers below it, as a node's snapshots do.
func ChainIDs(diffIDs []digest.Digest) []digest.Digest {
	return identity.ChainIDs(slices.Clone(diffIDs))
}

// Digests is a set.
type Digests map[digest.Digest]bool

// Parents gives the chain ID that each snapshot was made on. That is empty for a bottom layer.
type Parents map[digest.Digest]digest.Digest

// Chains returns the snapshots as a set.
func (p Parents) Chains() Digests {
	chains := Digests{}
	for chain := range p {
		chains[chain] = true
	}
	return chains
}

// HasWhole reports whether the top one of these chain IDs was unpacked from its own layer.
// A snapshot that a delta has made has another parent than the chain ID below it.
func (p Parents) HasWhole(chains []digest.Digest) bool {
	parent, has := p[chains[len(chains)-1]]
	if len(chains) == 1 {
		return has && parent == ""
	}
	return has && parent == chains[len(chains)-2]
}

// State is what a node holds at one moment.
type State struct {
	// Names gives the image ID that the kubelet would get for each name. The image may be broken.
	Names map[string]digest.Digest
	// Chains has the entries of Wanted.Chains that the node holds.
	Chains Digests
	// Parents gives the snapshot below each of Wanted.Chains and Wanted.Bases that the node has.
	Parents Parents
	// WholeImages means that a commit must bring every layer of an image, unless the node has them all.
	// It is not among the Capabilities, since Docker shows only in its images which kind of store it has.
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

// DigestsOf lists the digests that the image was pulled or imported with.
// A pod's status prefers them to the image's ID.
func (s State) DigestsOf(id digest.Digest) (digests []digest.Digest) {
	for name, named := range s.Names {
		_, after, hasDigest := strings.Cut(name, "@")
		if hasDigest && named == id {
			digests = append(digests, digest.Digest(after))
		}
	}
	return digests
}

// HasLayers reports whether all the image's layers are ready for a container.
func (s State) HasLayers(image Wanted) bool {
	return !slices.ContainsFunc(image.Chains, func(chain digest.Digest) bool { return !s.Chains[chain] })
}

// CanRun reports whether a pod can start from the image, by its name and by its content reference.
// CRI's names alone would not show that, since CRI also lists broken images.
func (s State) CanRun(image Wanted) bool {
	return s.Names[image.Name] == image.ID && s.Names[image.Ref] == image.ID && s.HasLayers(image)
}
