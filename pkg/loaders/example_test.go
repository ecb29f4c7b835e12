package loaders_test

import (
	"context"
	"fmt"
	"os"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// loadImage builds the Dockerfile in a folder, loads it, and returns the name for the tests' pods.
func loadImage(ctx context.Context, folder string) (image.Name, error) {
	cluster, err := detect.Detect(ctx, detect.Options{})
	if err != nil {
		return "", err
	}
	target := build.Target{Name: "app:test", Dockerfile: &build.Dockerfile{Context: folder}}
	// No container can be built for the platform of a krustlet node.
	platforms := slices.DeleteFunc(cluster.Platforms(), func(p ocispec.Platform) bool { return p.OS != "linux" })
	built, err := build.Run(ctx, []build.Target{target}, build.Options{Platforms: platforms})
	if err != nil {
		return "", err
	}
	opened, err := image.Open(ctx, image.Options{}, built[0].Source)
	if err != nil {
		return "", err
	}
	defer opened.Close()
	_, err = loaders.Load(ctx, cluster, opened.Images, loaders.Options{})
	return opened.Images[0].Ref(), err
}

// A test suite loads its image once, before its tests. This is the body of its TestMain(m *testing.M),
// which then calls m.Run.
func Example_testMain() {
	name, err := loadImage(context.Background(), "../../examples/hello")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println("pods can name", name)
}
