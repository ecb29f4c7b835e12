package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"
)

// commandsAtOnce stays below the ten sessions that sshd allows on a wrapper's one connection.
const commandsAtOnce = 4

// listedImage is a line of `nerdctl image ls`: one name, for one platform that the store has.
type listedImage struct {
	Name     string
	Digest   digest.Digest // The digest of its manifest or index, which nerdctl calls its ID.
	Platform string

	namespace string
}

func (n *Nerdctl) list(ctx context.Context) ([]listedImage, error) {
	n.listOnce.Do(func() {
		var lists [][]listedImage
		lists, n.listErr = mapAtOnce(n.searched, func(namespace string) ([]listedImage, error) {
			return n.listIn(ctx, namespace)
		})
		n.listed = slices.Concat(lists...)
	})
	return n.listed, n.listErr
}

func (n *Nerdctl) listIn(ctx context.Context, namespace string) ([]listedImage, error) {
	output, err := query(ctx, n.commandIn(namespace, "image ls", "--no-trunc", "--format=json")...)
	if err != nil {
		return nil, n.unreachable(err)
	}
	var images []listedImage
	for line := range bytes.Lines(output) {
		image := listedImage{namespace: namespace}
		if err := json.Unmarshal(line, &image); err != nil {
			return nil, fmt.Errorf("read the images that %s lists: %w; update nerdctl", n.Name(), err)
		}
		// BuildKit's attestations have the platform unknown/unknown.
		if image.Digest.Validate() == nil && !strings.HasPrefix(image.Platform, "unknown") {
			images = append(images, image)
		}
	}
	return images, nil
}

// mapAtOnce converts the inputs side by side, and keeps their order.
func mapAtOnce[In, Out any](inputs []In, convert func(In) (Out, error)) ([]Out, error) {
	outputs := make([]Out, len(inputs))
	var group errgroup.Group
	group.SetLimit(commandsAtOnce)
	for i, input := range inputs {
		group.Go(func() (err error) {
			outputs[i], err = convert(input)
			return err
		})
	}
	err := group.Wait()
	return outputs, err
}

// Tags lists the names of all images.
func (n *Nerdctl) Tags(ctx context.Context) ([]string, error) {
	listed, err := n.list(ctx)
	return tagsOf(listed), err
}

// tagsOf spells names as Docker does. It leaves out the records that CRI keeps under an image's digests.
func tagsOf(listed []listedImage) []string {
	var tags []string
	for _, each := range listed {
		named, err := reference.ParseNamed(each.Name)
		_, isTagged := named.(reference.Tagged)
		if err == nil && isTagged {
			tags = append(tags, reference.FamiliarString(named))
		}
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}

// matches returns one line for each image and namespace that the text stands for. A name beats the start of an ID.
func matches(listed []listedImage, wanted string) []listedImage {
	var byName, byID []listedImage
	named, nameErr := reference.ParseDockerRef(wanted)
	for _, each := range listed {
		switch {
		case nameErr == nil && each.isCalled(named):
			byName = appendOnce(byName, each)
		case each.hasID(wanted):
			byID = appendOnce(byID, each)
		}
	}
	if len(byName) > 0 {
		return byName
	}
	return byID
}

// hasID accepts a short ID only after "sha256:", since a name such as db would otherwise match an unrelated image.
func (l listedImage) hasID(wanted string) bool {
	const shortIDLength = 12
	digits, hasAlgorithm := strings.CutPrefix(wanted, "sha256:")
	isID := len(digits) >= shortIDLength || (hasAlgorithm && digits != "")
	return isID && strings.HasPrefix(l.Digest.Encoded(), digits)
}

func (l listedImage) isCalled(named reference.Named) bool {
	pinned, isPinned := named.(reference.Digested)
	if !isPinned {
		return l.Name == named.String()
	}
	own, err := reference.ParseNamed(l.Name)
	return err == nil && own.Name() == named.Name() && l.Digest == pinned.Digest()
}

func (l listedImage) isSameImage(other listedImage) bool {
	return l.namespace == other.namespace && l.Digest == other.Digest
}

func appendOnce(images []listedImage, next listedImage) []listedImage {
	if slices.ContainsFunc(images, next.isSameImage) {
		return images
	}
	return append(images, next)
}
