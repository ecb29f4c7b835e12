package transfer

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/kubelet"
	"github.com/devload/devload/internal/driver/store"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

// A node knows some things by an image's ID alone, and they can make that ID useless under a new name.
// The image is then stored under a derived ID. Its config gets a line break at the end, which changes the config's
// digest and nothing that it says. The layers stay the same, so none travels for this.

// chooseIDs gives each pending item an ID that pods can use, or fails it if the kubelet would accept none.
func (j *job) chooseIDs(ctx context.Context) error {
	pulls, err := j.node.ReadPulls(ctx, j.conn, j.before.Names)
	if err != nil {
		return err
	}
	for _, it := range j.pending() {
		if err := j.chooseID(ctx, it, pulls); err != nil {
			it.Fail(err)
		}
	}
	return nil
}

func (j *job) chooseID(ctx context.Context, it *item, pulls kubelet.Pulls) error {
	if j.node.Runtime == detect.KrustletRuntime {
		return nil
	}
	own, repository := it.Variant.ID, it.Image.Name.Repository()
	it.takeID(own, nil, "")
	if pulls.Judge(own, repository) == kubelet.PullRequired {
		return fmt.Errorf("its kubelet has the imagePullCredentialsVerificationPolicy %s, and refuses every image of %s "+
			"that it has not pulled; load with Options.Via = ViaRegistry, or change that policy",
			pulls.Verification.Policy, repository)
	}
	why := j.whyUnusable(it, own, pulls)
	// A build keeps its derived ID, or the ID that it left would hold its layers on the node for ever.
	stored := j.before.Names[it.wanted.Ref]
	mayBeDerived := j.node.Runtime == detect.Containerd && stored != "" && stored != own
	if why == "" && !mayBeDerived {
		return nil
	}
	content, err := it.Variant.Fetch(ctx, nil)
	if err != nil {
		return err
	}
	config := derive(content.Config)
	for j.whyUnusable(it, digest.FromBytes(config), pulls) != "" {
		config = derive(config)
	}
	if why == "" && digest.FromBytes(config) != stored {
		return nil
	}
	if why == "" {
		why = "an earlier load gave it that"
	}
	it.takeID(digest.FromBytes(config), config, why)
	return nil
}

func derive(config []byte) []byte { return slices.Concat(config, []byte("\n")) }

// whyUnusable says what keeps pods from using an ID under the item's name, if anything does.
func (j *job) whyUnusable(it *item, id digest.Digest, pulls kubelet.Pulls) string {
	repository := it.Image.Name.Repository()
	if pulls.Judge(id, repository) == kubelet.IDRefused {
		sources := pulls.PulledFrom(id)
		if len(sources) == 0 || slices.Contains(sources, repository) {
			return "the kubelet once pulled this image, and may ask pods for the credentials that it took"
		}
		return "the kubelet once pulled this image from " + strings.Join(sources, " and ") +
			", and refuses its own ID under any other name"
	}
	if j.node.Runtime != detect.Containerd || it.Image.Name.IsRef() || it.Image.Name.Tag() == "" {
		return ""
	}
	// An older content reference would take the place of the tag in the status of pods.
	reported := it.Image.Name
	for name, named := range j.before.Names {
		if named == id && image.Name(name).Tag() != "" {
			reported = min(reported, image.Name(name))
		}
	}
	if reported.IsRef() {
		return "pods would otherwise report it as " + reported.Short()
	}
	return ""
}

// takeID sets the ID under which the node stores the item. config is nil for the image's own.
func (it *item) takeID(id digest.Digest, config []byte, why string) {
	it.wanted.ID, it.Outcome.ID, it.derivedConfig = id, id, config
	it.Outcome.Reason = ""
	if config != nil {
		it.Outcome.Reason = fmt.Sprintf("it has the derived ID %.19s, since %s", id, why)
	}
}

// storeImage is the item as its node stores it.
func (it *item) storeImage() store.Image {
	stored := store.Image{
		Wanted: it.wanted, MediaType: it.content.MediaType, Manifest: it.content.Manifest, Config: it.content.Config,
	}
	if it.derivedConfig == nil {
		return stored
	}
	var manifest ocispec.Manifest
	_ = json.Unmarshal(stored.Manifest, &manifest) // Its source has read it in the same way.
	manifest.Config = ocispec.Descriptor{
		MediaType: manifest.Config.MediaType, Digest: it.wanted.ID, Size: int64(len(it.derivedConfig)),
	}
	stored.Config = it.derivedConfig
	stored.Manifest, _ = json.Marshal(manifest)
	return stored
}

// digestsOn lists the digests by which a pod's status may name the item. A pod that started before the image
// got a derived ID has the image's own.
func (it *item) digestsOn(node store.State) []digest.Digest {
	digests := node.DigestsOf(it.wanted.ID)
	if it.derivedConfig != nil {
		digests = slices.Concat(digests, node.DigestsOf(it.Variant.ID), []digest.Digest{it.Variant.ID})
	}
	return digests
}

// announceDerivedIDs explains, when it is written, why an image's ID on the node is not the one in its source.
func (j *job) announceDerivedIDs(items []*item) {
	for _, it := range items {
		if it.derivedConfig != nil && it.action.writeRef {
			j.node.Cluster().Events.Warn("on %s, %s keeps its layers and settings, but %s",
				j.node.Name, it.Image.Name.Short(), it.Outcome.Reason)
		}
	}
}
