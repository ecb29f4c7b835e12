package noderuntime

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/engine"
	reach "github.com/devload/devload/internal/driver/shell"
)

// EngineAPI drives the user's own engine, which stays open after Close.
type EngineAPI struct{ *engine.Engine }

// Close implements EngineDriver.
func (EngineAPI) Close() {}

// Images implements EngineDriver.
func (e EngineAPI) Images(ctx context.Context, references []string) (images []engine.Image, err error) {
	if references == nil {
		if references, err = e.Tags(ctx); err != nil {
			return nil, err
		}
	}
	for _, reference := range references {
		image, err := e.Image(ctx, reference)
		if err == nil {
			images = append(images, image)
		} else if problem.CodeOf(err) != problem.ImageNotFound {
			return nil, err
		}
	}
	return images, nil
}

// Load implements EngineDriver.
func (e EngineAPI) Load(ctx context.Context, _ int64, archive func(io.Writer) error) error {
	return piped(archive, func(from io.Reader) error { return e.Engine.Load(ctx, from) })
}

// EngineProgram drives docker or podman on a node.
type EngineProgram struct {
	Shell
	Program []string
}

func (e EngineProgram) command(args ...string) reach.Script {
	return reach.Command(slices.Concat(e.Program, args)...)
}

// Images implements EngineDriver.
func (e EngineProgram) Images(ctx context.Context, _ []string) ([]engine.Image, error) {
	listed, err := e.Run(ctx, e.command("image", "ls", "--quiet", "--no-trunc"))
	ids := slices.Compact(slices.Sorted(strings.FieldsSeq(string(listed))))
	if err != nil || len(ids) == 0 {
		return nil, tidy(err)
	}
	// It fails if an image went meanwhile, and still describes the others.
	described, err := e.Run(ctx, e.command(append([]string{"image", "inspect"}, ids...)...))
	var inspected []struct {
		ID       string `json:"Id"`
		RepoTags []string
		Size     int64
		Metadata struct{ LastTagTime time.Time }
		RootFS   struct{ Layers []digest.Digest }
		// Docker's containerd store has a descriptor, or before Docker 28, a snapshotter's name here.
		Descriptor  *struct{}
		GraphDriver struct{ Name string }
	}
	if parseErr := json.Unmarshal(described, &inspected); parseErr != nil {
		return nil, errors.Join(tidy(err), fmt.Errorf("read the description of the images: %w", parseErr))
	}
	var images []engine.Image
	for _, each := range inspected {
		image := engine.Image{ID: digest.NewDigestFromEncoded(digest.SHA256, strings.TrimPrefix(each.ID, "sha256:")), Tags: each.RepoTags, Size: each.Size, Tagged: each.Metadata.LastTagTime, DiffIDs: each.RootFS.Layers}
		if each.Descriptor != nil || each.GraphDriver.Name == "overlayfs" {
			image.Store = engine.ContainerdStore
		}
		images = append(images, image)
	}
	return images, nil
}

// Load implements EngineDriver. The program reads to the end of its input, which head gives it.
func (e EngineProgram) Load(ctx context.Context, size int64, archive func(io.Writer) error) error {
	said, err := e.Feed(ctx, reach.Command("head", "-c", fmt.Sprint(size))+" | "+e.command("load", "--quiet"), archive)
	if _, cause, failed := strings.Cut(string(said), engine.UnpackFailure); err == nil && failed {
		return errors.New(engine.UnpackFailure + strings.TrimSpace(cause))
	}
	return tidy(err)
}

// Tag implements EngineDriver.
func (e EngineProgram) Tag(ctx context.Context, source, name string) error {
	_, err := e.Run(ctx, e.command("tag", source, name))
	return tidy(err)
}

// Untag implements EngineDriver.
func (e EngineProgram) Untag(ctx context.Context, name string) error {
	_, err := e.Run(ctx, e.command("rmi", name))
	return tidy(err)
}

// Volumes implements EngineDriver.
func (e EngineProgram) Volumes(ctx context.Context, _ string) ([]string, error) {
	listed, err := e.Run(ctx, e.command("volume", "ls", "--quiet"))
	return strings.Fields(string(listed)), tidy(err)
}

// CreateVolume implements EngineDriver.
func (e EngineProgram) CreateVolume(ctx context.Context, name string) error {
	_, err := e.Run(ctx, e.command("volume", "create", name))
	return tidy(err)
}

// RemoveVolume implements EngineDriver.
func (e EngineProgram) RemoveVolume(ctx context.Context, name string) error {
	_, err := e.Run(ctx, e.command("volume", "rm", name))
	return tidy(err)
}
