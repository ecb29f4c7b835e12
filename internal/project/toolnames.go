package project

import (
	"strings"

	"github.com/devload/devload/internal/project/spec"
)

// ImagesMeantBy picks the image that Tilt or skaffold means by a name. Both tools may put a
// registry before the name, and may turn the name's own slashes into underscores.
func ImagesMeantBy(name string, images []spec.Image) []spec.Image {
	flat := strings.NewReplacer("/", "_", ".", "_", ":", "_")
	asked := "_" + flat.Replace(spec.Repository(name))
	best, longest := images, 0
	for i, each := range images {
		own := "_" + flat.Replace(spec.Repository(each.Name))
		if strings.HasSuffix(asked, own) && len(own) > longest {
			best, longest = images[i:i+1], len(own)
		}
	}
	return best
}

// SkaffoldName is an image's name as skaffold's file spells it, such as ko://example.com/App.
func SkaffoldName(image spec.Image) string {
	for _, label := range image.Labels {
		if strings.Contains(label, "://") {
			return label
		}
	}
	return spec.Repository(image.Name)
}
