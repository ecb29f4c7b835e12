package dev

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
)

// pageBuilder is a builder that pkg/build does not know. It packs a folder's index.html into an archive.
type pageBuilder struct {
	t      *testing.T
	folder string
}

func (b pageBuilder) Build(context.Context, build.Request) (build.Result, error) {
	page, err := os.ReadFile(filepath.Join(b.folder, "index.html"))
	if err != nil {
		return build.Result{}, err
	}
	archive := imagetest.Save(b.t, imagetest.Archive("unnamed:dev", string(page)).Tar())
	return build.Result{Source: image.Source{From: archive}}, nil
}

func (b pageBuilder) Inputs(context.Context, bool) build.Inputs {
	return build.Inputs{Trees: []string{b.folder}}
}

// buildAndOpen returns the image of the one target.
func buildAndOpen(ctx context.Context, targets []build.Target) (*image.Image, error) {
	results, err := build.Run(ctx, targets, build.Options{})
	if err != nil {
		return nil, err
	}
	set, err := image.Open(ctx, image.Options{}, results[0].Source)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	return set.Images[0], nil
}

func TestBuilderFromAnotherPackageIsBuiltAndWatched(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	folder := folderOf(t, map[string]string{"index.html": "first"})
	targets := []build.Target{{Name: "page:dev", Builder: pageBuilder{t, folder}}}
	built := make(chan *image.Image, 10)
	loop := &Loop{
		Project: func() ([]build.Target, []string, error) { return targets, nil, nil },
		OnError: func(err error) { t.Error(err) },
		Round: func(ctx context.Context, work Work) error {
			opened, err := buildAndOpen(ctx, work.Targets)
			if err == nil {
				built <- opened
			}
			return err
		},
	}
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- loop.Run(ctx) }()
	defer func() {
		stop()
		<-ended
	}()

	wantPage := func(content string) {
		t.Helper()
		opened := receive(t, built)
		wantID := digest.FromBytes(imagetest.Config("amd64", content))
		if opened.Typed != "page:dev" || opened.ID() != wantID {
			t.Fatalf("the round built %s as %s, want %s as page:dev", opened.ID(), opened.Typed, wantID)
		}
	}
	wantPage("first")
	draft := filepath.Join(folder, "index.html~")
	err := os.WriteFile(draft, []byte("second"), 0o644)
	err = errors.Join(err, os.Rename(draft, filepath.Join(folder, "index.html")))
	if err != nil {
		t.Fatal(err)
	}
	wantPage("second")
}
