// Package kubelet reads the settings of a node's kubelet, and what it has recorded of its own pulls.
//
// From Kubernetes 1.35, a kubelet keeps a record for each image ID that it has pulled, also after the image is gone.
// It lets a pod use that ID only under a repository that it was pulled from, and with the same credentials.
// This package follows pkg/kubelet/images/pullmanager in Kubernetes.
package kubelet

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
)

// Pulls is a kubelet's policy and records. The zero value accepts every image.
type Pulls struct {
	Verification PullVerification
	records      map[string]record // The key is the name of the record's file.
}

// record is an ImagePulledRecord.
type record struct {
	CredentialMapping map[string]access // The key is a repository.
}

type access struct {
	NodePodsAccessible bool // The pull needed no pod's credentials.
}

// Verdict is what a kubelet does with a pod that names an image which is on the node.
type Verdict int

// The verdicts.
const (
	Accepted Verdict = iota
	// IDRefused means that the same image would be accepted under another ID.
	IDRefused
	// PullRequired means that the policy accepts nothing under this repository unless the kubelet has pulled it.
	PullRequired
)

// Judge says whether a pod can start from the image with this ID under a name of this repository.
func (p Pulls) Judge(id digest.Digest, repository string) Verdict {
	found, wasPulled := p.recordOf(id)
	credentials, fromRepository := found.CredentialMapping[repository]
	needsPull := p.Verification.RequiresPull(repository)
	switch {
	case needsPull && !fromRepository:
		return PullRequired
	case needsPull, !p.Verification.IsOn(), !wasPulled, credentials.NodePodsAccessible:
		return Accepted
	}
	return IDRefused
}

// PulledFrom lists the repositories from which the kubelet has pulled the image.
func (p Pulls) PulledFrom(id digest.Digest) []string {
	found, _ := p.recordOf(id)
	return slices.Sorted(maps.Keys(found.CredentialMapping))
}

func (p Pulls) recordOf(id digest.Digest) (record, bool) {
	found, exists := p.records[recordName(id.String())]
	if exists {
		return found, true
	}
	found, exists = p.records[recordName(id.Encoded())] // CRI-O leaves the algorithm out of an ID.
	return found, exists
}

func recordName(id string) string { return "sha256-" + digest.FromString(id).Encoded() }

// FromRecords takes the contents of the files in Place.Records, by their names.
func FromRecords(files map[string][]byte) Pulls {
	pulls := Pulls{records: map[string]record{}}
	for name, content := range files {
		var parsed record
		_ = json.Unmarshal(content, &parsed) // A record that cannot be read admits no pod, like an empty record.
		pulls.records[name] = parsed
	}
	return pulls
}

// importedRepository matches the repository that ctr makes up when it imports an archive with its digests.
var importedRepository = regexp.MustCompile(`(^|/)import-\d{4}-\d\d-\d\d$`)

// FromNames estimates the records of a node on which they cannot be read. A pull leaves a name REPOSITORY@DIGEST.
func FromNames(names map[string]digest.Digest) Pulls {
	pulls := Pulls{records: map[string]record{}}
	for name, id := range names {
		parsed, err := reference.ParseNormalizedNamed(name)
		_, hasDigest := parsed.(reference.Digested)
		if err != nil || !hasDigest || importedRepository.MatchString(parsed.Name()) {
			continue
		}
		key := recordName(id.String())
		if pulls.records[key].CredentialMapping == nil {
			pulls.records[key] = record{CredentialMapping: map[string]access{}}
		}
		// The name does not show whether the pull needed a secret, so this assumes that it did.
		pulls.records[key].CredentialMapping[parsed.Name()] = access{}
	}
	return pulls
}
