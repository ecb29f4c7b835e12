package cli

import (
	"os"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/project"
	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
)

func TestMessagesOfImagesAndProjectsGetTheirFlags(t *testing.T) {
	t.Chdir(t.TempDir())
	open := func(data []byte) error {
		_, err := image.Open(t.Context(), image.Options{}, image.Source{From: imagetest.Save(t, data)})
		return err
	}
	files := imagetest.Files{}
	forArm := image.Image{Variants: []*image.Variant{{Platform: ocispec.Platform{OS: "linux", Architecture: "arm64"}}}}
	_, wrongPlatform := forArm.For(ocispec.Platform{OS: "linux", Architecture: "amd64"})
	_, unknownImage := new(project.Project).Select([]string{"api"})
	_, nothingToBuild := project.Load(t.Context(), project.Options{})
	const withJib = "apiVersion: skaffold/v4\nbuild: {artifacts: [{image: a, jib: {}}]}"
	if err := os.WriteFile("skaffold.yaml", []byte(withJib), 0o600); err != nil {
		t.Fatal(err)
	}
	read, err := project.Load(t.Context(), project.Options{})
	if err != nil {
		t.Fatal(err)
	}
	_, unknownBuilder := read.Images[0].Builder.Build(t.Context(), build.Request{})

	for _, each := range []struct {
		err  error
		want string
	}{
		{open(files.Layout(files.Image("amd64")).Tar()), "give it one with --as NAME"},
		{open([]byte("kind: Pod\n")), "use `devload load --from-manifests`"},
		{wrongPlatform, "; run `devload build --platform linux/amd64`, or"},
		{wrongPlatform, "emulates, `devload load --platform linux/arm64`"},
		{unknownImage, "(`devload build --as NAME` gives"},
		{nothingToBuild, "or pass -f FILE"},
		{unknownBuilder, "and use `devload load --from-build`"},
	} {
		if each.err == nil || !strings.Contains(each.err.Error(), each.want) {
			t.Errorf("%v does not become %q", each.err, each.want)
		}
	}
}
