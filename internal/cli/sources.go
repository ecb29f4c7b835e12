package cli

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project/manifests"
	"github.com/devload/devload/internal/project/skaffold"
	"github.com/devload/devload/internal/session/named"
	"github.com/devload/devload/pkg/image"
)

type missingFlag named.MissingPolicy

func (m *missingFlag) String() string { return string(*m) }
func (*missingFlag) Type() string     { return "skip|fail|pull" }

func (m *missingFlag) Set(value string) error {
	switch named.MissingPolicy(value) {
	case named.SkipMissing, named.FailMissing, named.PullMissing:
		*m = missingFlag(value)
		return nil
	}
	return errors.New("it must be skip, fail or pull")
}

// namedImages reads --from-manifests and --from-build.
// A read of a pipe cannot be cancelled, so when ctx ends first, its goroutine is left to end with the process.
func (a *app) namedImages(ctx context.Context, request loadRequest) ([]manifests.Use, error) {
	var found manifests.Found
	read := make(chan error, 1)
	go func() {
		var err error
		found, err = manifests.Read(ctx, request.fromManifests, a.options.Stdin)
		if err == nil && request.fromBuild != "" {
			found.Uses, err = a.appendBuilds(found.Uses, request.fromBuild)
		}
		read <- err
	}()
	select {
	case err := <-read:
		a.remarkOn(found)
		return found.Uses, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (a *app) remarkOn(found manifests.Found) {
	const mostNamed = 5
	files := found.WithoutImages
	switch {
	case len(files) > mostNamed:
		a.inform("No image is named in %s, or in %s more",
			strings.Join(files[:mostNamed], ", "), count(len(files)-mostNamed, "file"))
	case len(files) > 0:
		a.inform("No image is named in %s", strings.Join(files, ", "))
	}
}

// appendBuilds adds the images in skaffold's file of builds.
func (a *app) appendBuilds(uses []manifests.Use, path string) ([]manifests.Use, error) {
	name, from := "standard input", a.options.Stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, problem.Config.Errorf("%w; check --from-build", err)
		}
		defer file.Close()
		name, from = path, file
	} else if from == nil {
		return nil, problem.Usage.Errorf("there is no standard input to read; pipe `skaffold build --quiet` in")
	}
	builds, err := skaffold.ReadBuilds(name, from)
	for _, each := range builds {
		parsed, _ := image.ParseName(each.Tag)
		uses = append(uses, manifests.Use{Typed: each.Tag, Name: parsed, Place: name})
	}
	return uses, err
}
