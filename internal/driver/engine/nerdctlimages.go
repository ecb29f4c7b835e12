package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/program"
	"github.com/devload/devload/internal/format/ociarchive"
)

// NerdctlImage is an image in one namespace.
type NerdctlImage struct {
	Image
	Variants []NerdctlVariant // There is at least one.

	namespace string
	// isCopy is true if devload loaded it there, as it does when the cluster runs on the same containerd.
	isCopy bool
}

// NerdctlVariant is an image for one platform.
type NerdctlVariant struct {
	Config   digest.Digest
	Platform ocispec.Platform

	listedPlatform string
}

// Image looks up a name, an ID or a digest reference. It leaves out the layers and the size.
func (n *Nerdctl) Image(ctx context.Context, wanted string) (Image, error) {
	found, err := n.Find(ctx, wanted)
	return found.Image, err
}

// Find is Image with what it takes to read the image. If namespaces hold different images under the name, it fails.
func (n *Nerdctl) Find(ctx context.Context, wanted string) (NerdctlImage, error) {
	listed, err := n.list(ctx)
	if err != nil {
		return NerdctlImage{}, err
	}
	candidates, err := mapAtOnce(matches(listed, wanted), func(match listedImage) (NerdctlImage, error) {
		return n.describe(ctx, match, listed)
	})
	if err != nil {
		return NerdctlImage{}, err
	}
	candidates = withoutCopies(candidates)
	switch {
	case len(candidates) == 0:
		return NerdctlImage{}, n.notFound(wanted)
	case slices.ContainsFunc(candidates, candidates[0].differsFrom):
		return NerdctlImage{}, n.ambiguous(wanted, candidates)
	}
	return candidates[0], nil
}

// withoutCopies drops the copies that earlier loads made, of this build of the image or of an older one.
// A copy that is newer than every original came from elsewhere, so it stays: the user may mean that one.
func withoutCopies(candidates []NerdctlImage) []NerdctlImage {
	return slices.DeleteFunc(slices.Clone(candidates), func(loaded NerdctlImage) bool {
		return loaded.isCopy && slices.ContainsFunc(candidates, func(original NerdctlImage) bool {
			return !original.isCopy && (original.Tagged.After(loaded.Tagged) || original.includes(loaded))
		})
	})
}

// includes reports whether the image has every variant of another. A load copies only the node's platform.
func (i NerdctlImage) includes(other NerdctlImage) bool {
	for _, variant := range other.Variants {
		if !slices.ContainsFunc(i.Variants, func(own NerdctlVariant) bool { return own.Config == variant.Config }) {
			return false
		}
	}
	return true
}

// differsFrom compares the configs, since the same image gets another manifest when it is saved and loaded.
func (i NerdctlImage) differsFrom(other NerdctlImage) bool {
	return !i.includes(other) || !other.includes(i)
}

func (n *Nerdctl) notFound(wanted string) error {
	place := "in any namespace"
	switch {
	case n.namespace != "":
		place = fmt.Sprintf("in the namespace %s, which %s chooses", n.namespace, namespaceVariable)
	case n.kind == finchKind:
		place = "in its own namespace"
	}
	return problem.ImageNotFound.Errorf(
		"%s has no image %q %s; build or pull it first, or check the name with `%[1]s images`",
		n.Name(), wanted, place)
}

func (n *Nerdctl) ambiguous(wanted string, candidates []NerdctlImage) error {
	var places []string
	for _, each := range candidates {
		namespace := cmp.Or(each.namespace, "its own namespace")
		places = append(places, fmt.Sprintf("%.12s in %s", each.ID.Encoded(), namespace))
	}
	return problem.Usage.Errorf(
		"%s has different images as %q: %s; choose the namespace with %s, or load one by its ID",
		n.Name(), wanted, strings.Join(places, ", "), namespaceVariable)
}

// inspectedImage is an entry of `nerdctl image inspect --mode=native`.
type inspectedImage struct {
	Image struct {
		Name      string
		Target    ocispec.Descriptor
		UpdatedAt time.Time
	}
	ImageConfigDesc ocispec.Descriptor
	ImageConfig     ocispec.Platform
}

// describe asks for the image by its digest, so that a name which moves meanwhile cannot mix two images.
func (n *Nerdctl) describe(ctx context.Context, match listedImage, listed []listedImage) (NerdctlImage, error) {
	lines := slices.DeleteFunc(slices.Clone(listed), func(other listedImage) bool { return !match.isSameImage(other) })
	var platforms []string
	for _, line := range lines {
		platforms = append(platforms, line.Platform)
	}
	slices.Sort(platforms)
	image := NerdctlImage{
		Image:     Image{ID: match.Digest, Store: ContainerdStore, Tags: tagsOf(lines)},
		namespace: match.namespace,
	}
	for _, platform := range slices.Compact(platforms) {
		inspected, err := n.inspect(ctx, match, platform)
		if err != nil {
			return image, fmt.Errorf("look up %s with %s: %w; if it has just been replaced, try again",
				match.Name, n.Name(), err)
		}
		image.isCopy = inspected.Image.Target.Annotations[ociarchive.FormatAnnotation] != ""
		image.Tagged = inspected.Image.UpdatedAt
		image.Variants = append(image.Variants, NerdctlVariant{
			Config:         inspected.ImageConfigDesc.Digest,
			Platform:       inspected.ImageConfig,
			listedPlatform: platform,
		})
	}
	image.Platform = image.Variants[0].Platform
	return image, nil
}

func (n *Nerdctl) inspect(ctx context.Context, image listedImage, platform string) (inspectedImage, error) {
	args := []string{"--mode=native", "--platform=" + platform, image.Digest.String()}
	output, err := query(ctx, n.commandIn(image.namespace, "image inspect", args...)...)
	if err != nil {
		return inspectedImage{}, err
	}
	var entries []inspectedImage
	if err := json.Unmarshal(output, &entries); err != nil {
		return inspectedImage{}, err
	}
	// There is an entry for each of the image's names.
	for _, entry := range entries {
		if entry.Image.Name == image.Name && entry.ImageConfigDesc.Digest.Validate() == nil {
			return entry, nil
		}
	}
	return inspectedImage{}, errors.New("it is gone, or has no config")
}

// Save writes one platform of an image as an archive.
func (n *Nerdctl) Save(ctx context.Context, image NerdctlImage, variant NerdctlVariant, to io.Writer) error {
	words := n.commandIn(image.namespace, "save", "--platform="+variant.listedPlatform, image.ID.String())
	stderr, err := program.Run(ctx, words, to, exitGrace)
	if err != nil {
		return commandError(ctx, err, stderr)
	}
	return nil
}

// BuiltAs returns the ID of what has just been built under a name, which no other image may have.
func (n *Nerdctl) BuiltAs(ctx context.Context, name string) (digest.Digest, error) {
	listed, err := n.listIn(ctx, n.namespace)
	if err != nil {
		return "", err
	}
	found := matches(listed, name)
	if len(found) != 1 {
		return "", fmt.Errorf("%s does not have the image that it built; check `%[1]s images`", n.Name())
	}
	return found[0].Digest, nil
}

// Untag removes a name from the user's namespace.
func (n *Nerdctl) Untag(ctx context.Context, name string) error {
	_, err := query(ctx, n.Command("rmi", name)...)
	return err
}
