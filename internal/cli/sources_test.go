package cli

import (
	"context"
	"slices"
	"testing"

	"github.com/devload/devload/internal/app/manifests"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/image"
)

// engineAnswering finds an image for exactly these references.
type engineAnswering struct {
	engine.Local
	references []string
}

func (e engineAnswering) Image(_ context.Context, reference string) (engine.Image, error) {
	if !slices.Contains(e.references, reference) {
		return engine.Image{}, problem.ImageNotFound.Errorf("no image %q", reference)
	}
	return engine.Image{}, nil
}

func TestANameInAManifestIsNeverAnID(t *testing.T) {
	// Docker answers to db when an image's ID starts so, and to cafe:latest only when an image has that name.
	docker := engineAnswering{references: []string{"db", "cafe", "cafe:latest", "web"}}
	for typed, want := range map[string]bool{"db": false, "cafe": true, "web": true} {
		name, err := image.ParseName(typed)
		if err != nil {
			t.Fatal(err)
		}
		f := &finder{app: &app{}, policy: missingFail, docker: docker}
		err = f.find(t.Context(), manifests.Use{Typed: typed, Name: name})
		found := err == nil
		if found != want {
			t.Errorf("%s gives the sources %v and the error %v", typed, f.sources, err)
		}
	}
}
