package loaders

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/kubelet"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// An image is stored under a derived ID in two cases: the kubelet has a pull record for its own ID and would refuse
// it, or that ID has an older content reference, which pods would report in place of their tag.
// The config then gets a line break at the end, which changes its digest and none of its settings.
// The layers stay the same, so none is sent for this.

// chooseIDs gives each pending target an ID that pods can use, or fails it if the kubelet would accept none.
func (j *job) chooseIDs(ctx context.Context) error {
	if j.node.Runtime == detect.KrustletRuntime {
		return nil
	}
	pulls, err := j.node.ReadPulls(ctx, j.conn, j.before.Names)
	if err != nil {
		return err
	}
	// Only a name that sorts first can hide another, so in this order each target sees where those names will point.
	names := maps.Clone(j.before.Names)
	byName := func(a, b *target) int { return strings.Compare(a.wanted.Name, b.wanted.Name) }
	for _, t := range slices.SortedFunc(slices.Values(j.pending()), byName) {
		if err := j.chooseID(ctx, t, pulls, names); err != nil {
			t.fail(err)
			continue
		}
		names[t.wanted.Name] = t.wanted.ID
	}
	return nil
}

func (j *job) chooseID(ctx context.Context, t *target, pulls kubelet.Pulls, names map[string]digest.Digest) error {
	own, repository := t.variant.ID, t.image.Name.Repository()
	t.takeID(own, nil, "")
	if pulls.Judge(own, repository) == kubelet.PullRequired {
		return fmt.Errorf("its kubelet has the imagePullCredentialsVerificationPolicy %s, and refuses every image "+
			"of %s that it has not pulled; load with `devload load --via registry`, or change that policy",
			pulls.Verification.Policy, repository)
	}
	why := j.whyUnusable(t, own, pulls, names)
	// A build that has a derived ID keeps it. Otherwise that ID would lose its names, and no prune would find it.
	stored := j.before.Names[t.wanted.Ref]
	mayBeDerived := j.node.Runtime == detect.Containerd && stored != "" && stored != own
	if why == "" && !mayBeDerived {
		return nil
	}
	content, err := t.variant.Fetch(ctx, nil)
	if err != nil {
		return err
	}
	config := derive(content.Config)
	for j.whyUnusable(t, digest.FromBytes(config), pulls, names) != "" {
		config = derive(config)
	}
	if why == "" && digest.FromBytes(config) != stored {
		return nil
	}
	if why == "" {
		why = "an earlier load gave it that"
	}
	t.takeID(digest.FromBytes(config), config, why)
	return nil
}

func derive(config []byte) []byte { return slices.Concat(config, []byte("\n")) }

// whyUnusable says what keeps pods from using an ID under the target's name, if anything does.
func (j *job) whyUnusable(t *target, id digest.Digest, pulls kubelet.Pulls, names map[string]digest.Digest) string {
	repository := t.image.Name.Repository()
	if pulls.Judge(id, repository) == kubelet.IDRefused {
		sources := pulls.PulledFrom(id)
		if len(sources) == 0 || slices.Contains(sources, repository) {
			return "the kubelet once pulled this image, and may refuse its own ID to a pod without the same pull secret"
		}
		return "the kubelet once pulled this image from " + strings.Join(sources, " and ") +
			", and refuses its own ID under any other name"
	}
	if j.node.Runtime != detect.Containerd || t.image.Name.IsRef() || t.image.Name.Tag() == "" {
		return ""
	}
	// An older content reference would take the place of the tag in the status of pods.
	reported := t.image.Name
	for name, named := range names {
		if named == id && image.Name(name).Tag() != "" {
			reported = min(reported, image.Name(name))
		}
	}
	if reported.IsRef() {
		return "pods would otherwise report it as " + reported.Short()
	}
	return ""
}

// takeID sets the ID under which the node stores the image. config is nil for the image's own ID.
func (t *target) takeID(id digest.Digest, config []byte, why string) {
	t.wanted.ID, t.report.ID, t.derivedConfig = id, id, config
	t.report.Reason = ""
	if config != nil {
		t.report.Reason = fmt.Sprintf("it has the derived ID %.19s, since %s", id, why)
	}
}

// storeImage returns the image as the node stores it.
func (t *target) storeImage() store.Image {
	stored := store.Image{
		Wanted: t.wanted, MediaType: t.content.MediaType, Manifest: t.content.Manifest, Config: t.content.Config,
	}
	if t.derivedConfig == nil {
		return stored
	}
	var manifest ocispec.Manifest
	_ = json.Unmarshal(stored.Manifest, &manifest) // Its source has read it in the same way.
	manifest.Config = ocispec.Descriptor{
		MediaType: manifest.Config.MediaType, Digest: t.wanted.ID, Size: int64(len(t.derivedConfig)),
	}
	stored.Config = t.derivedConfig
	stored.Manifest, _ = json.Marshal(manifest)
	return stored
}

// digestsOn lists the digests by which a pod's status may name the image. A pod that started before the image
// got a derived ID has the image's own ID.
func (t *target) digestsOn(node store.State) []digest.Digest {
	digests := node.DigestsOf(t.wanted.ID)
	if t.derivedConfig != nil {
		digests = slices.Concat(digests, node.DigestsOf(t.variant.ID), []digest.Digest{t.variant.ID})
	}
	return digests
}

// announceDerivedIDs explains each derived ID that this load has stored.
func (j *job) announceDerivedIDs(ctx context.Context, targets []*target) {
	for _, t := range targets {
		if t.derivedConfig != nil && t.action.writeRef {
			event.Warnf(ctx, "on %s, %s keeps its layers and settings, but %s",
				j.node.Name, t.image.Name.Short(), t.report.Reason)
		}
	}
}
