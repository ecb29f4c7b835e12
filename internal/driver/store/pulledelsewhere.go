package store

import (
	"regexp"
	"slices"

	"github.com/distribution/reference"
)

// importedRepository matches the repository that ctr makes up when it imports an archive with its digests.
var importedRepository = regexp.MustCompile(`(^|/)import-\d{4}-\d\d-\d\d$`)

// PulledElsewhere looks among the other names of an image in containerd for the REPOSITORY@DIGEST that a pull leaves.
// It returns nothing if there is none, or if the image was also pulled from the repository of name.
//
// A kubelet that verifies pulls records them by image ID and repository,
// and refuses that ID under any other repository.
func PulledElsewhere(name string, aliases []string) string {
	own, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return ""
	}
	var pulled []string
	for _, alias := range aliases {
		parsed, err := reference.ParseNormalizedNamed(alias)
		_, hasDigest := parsed.(reference.Digested)
		if err != nil || !hasDigest || importedRepository.MatchString(parsed.Name()) {
			continue
		}
		if parsed.Name() == own.Name() {
			return ""
		}
		pulled = append(pulled, alias)
	}
	if len(pulled) == 0 {
		return ""
	}
	return slices.Min(pulled)
}
