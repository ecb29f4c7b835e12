// Package noderuntime asks a node's container runtime what it holds, and gives it images.
package noderuntime

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/ociarchive"
)

// Runtime is the image store of one node. Calls must not overlap.
type Runtime interface {
	// Survey tells what the node holds now, at least as far as it bears on the wanted images.
	Survey(ctx context.Context, wanted []Wanted) (Holdings, error)
	// Blobs lists the layers that it holds packed.
	Blobs(ctx context.Context) (Digests, error)
	// Import stores and unpacks the archive's images. If it fails, their names may point at broken images.
	Import(ctx context.Context, archive ociarchive.Archive) error
	// Name points names at images that are already unpacked, each in one step.
	Name(ctx context.Context, images []ociarchive.Image) error
	// Records lists the names as the runtime stores them, which is ahead of what CRI knows.
	Records(ctx context.Context) ([]Record, error)
	// Remove deletes names, and no other name of the same image.
	Remove(ctx context.Context, names []string) error
	PruneMarker
	Close()
}

// Leaser is a Runtime whose failed Import leaves no name. Instead, what Import and Name wrote is held until Release.
type Leaser interface {
	Release(ctx context.Context)
}

// Stamper is a Runtime that can be told that an earlier build is wanted again.
type Stamper interface {
	// Stamp makes now the time at which these content references were loaded.
	Stamp(ctx context.Context, refs []string) error
}

// Wanted is an image that a node should hold.
type Wanted struct {
	Name, Ref string
	ID        digest.Digest
	Chains    []digest.Digest
	Spellings []string // Other ways in which a pod may write the repository.
}

// Digests is a set.
type Digests map[digest.Digest]bool

// Holdings is what a node has at one moment.
type Holdings struct {
	// Names gives the image ID that the kubelet would get for each name. The image may be broken.
	Names map[string]digest.Digest
	// Chains are the chain IDs of the unpacked layers.
	Chains Digests
	// WholeImages means that an import must bring every layer, unless the node has them all.
	WholeImages bool
}

// HasImage reports whether any name leads to the image.
func (h Holdings) HasImage(id digest.Digest) bool {
	return slices.Contains(slices.Collect(maps.Values(h.Names)), id)
}

// Record is one stored name.
type Record struct {
	Name   string
	Target digest.Digest // Its manifest or index.
	Labels map[string]string
}

// ErrLayerMissing means that an import needed a layer that was in neither the archive nor the node.
var ErrLayerMissing = errors.New("the node lacks a layer that was left out")

// explained adds the remedy to the failures of a runtime that have a usual one.
type explained struct {
	error
	kind   error // Nil unless callers tell it apart.
	remedy string
}

func (e explained) Error() string        { return e.error.Error() + "; " + e.remedy }
func (e explained) Unwrap() error        { return e.error }
func (e explained) Is(target error) bool { return target == e.kind }

func layerMissing(err error) error { return explained{err, ErrLayerMissing, "load again"} }

func runtimeDown(err error) error {
	return explained{error: err, remedy: "check that the node's container runtime runs, then load again"}
}

// failed names the step that an error, if there is one, comes from.
func failed(step string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", step, explain(err))
}

func explain(err error) error {
	has := func(text string) bool { return strings.Contains(err.Error(), text) }
	switch _, done := errors.AsType[explained](err); {
	case done:
	case has("no space left on device"):
		return explained{error: err, remedy: "free some of the node's disk, then load again"}
	case has("failed to get reader from content store"), has("parent snapshot") && has("not found"):
		return layerMissing(err)
	case has("connection refused"), has("failed to dial"), has("cannot access socket"), has("code = Unavailable"), has(": unavailable"):
		return runtimeDown(err)
	}
	return err
}
