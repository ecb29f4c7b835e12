package engine

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"
	"github.com/opencontainers/go-digest"
)

// UnpackFailure starts the line with which `docker load` reports a broken image, though it then exits with 0.
const UnpackFailure = "Error unpacking image"

// Load is `docker load`. A failure arrives among the engine's messages, after status 200.
func (e *Engine) Load(ctx context.Context, archive io.Reader) error {
	ctx, done := e.supervised(ctx)
	defer done()
	messages, err := e.api.ImageLoad(ctx, archive, client.ImageLoadWithQuiet(true))
	if err != nil {
		return e.failure("send the archive", err)
	}
	defer messages.Close()
	decoder := json.NewDecoder(messages)
	for {
		var message jsonstream.Message
		err := decoder.Decode(&message)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return e.failure("read the engine's answer", err)
		case message.Error != nil:
			return message.Error
		case strings.HasPrefix(message.Stream, UnpackFailure):
			return errors.New(strings.TrimSpace(message.Stream))
		}
	}
}

// Tag points a name at an image, in one step.
func (e *Engine) Tag(ctx context.Context, source, name string) error {
	ctx, done := e.supervised(ctx)
	defer done()
	if _, err := e.api.ImageTag(ctx, client.ImageTagOptions{Source: source, Target: name}); err != nil {
		return e.failure("tag "+name, err)
	}
	return nil
}

// Untag removes a name, and with an image's last name the image, unless a container uses it.
func (e *Engine) Untag(ctx context.Context, name string) error {
	ctx, done := e.supervised(ctx)
	defer done()
	if _, err := e.api.ImageRemove(ctx, name, client.ImageRemoveOptions{PruneChildren: true}); err != nil {
		return e.failure("remove "+name, err)
	}
	return nil
}

// RemoveUnnamed removes an image that has no name, and none of its parents. It fails if a container uses the image.
//
// It returns as soon as the image is gone. The containerd store answers only after it has collected all its garbage,
// which takes a good part of a patch build's time, and which goes on without a caller.
func (e *Engine) RemoveUnnamed(ctx context.Context, id digest.Digest) error {
	ctx, done := e.supervised(ctx)
	var removing sync.WaitGroup
	defer removing.Wait()
	defer done()
	answer := make(chan error, 1)
	removing.Go(func() {
		_, err := e.api.ImageRemove(ctx, id.String(), client.ImageRemoveOptions{})
		answer <- err
	})
	for pause := 5 * time.Millisecond; ; pause += pause / 2 {
		select {
		case err := <-answer:
			if err != nil {
				return e.failure("remove "+id.String(), err)
			}
			return nil
		case <-time.After(pause):
			if _, err := e.api.ImageInspect(ctx, id.String()); errdefs.IsNotFound(err) {
				return nil
			}
		}
	}
}

// Tags lists the names of all images.
func (e *Engine) Tags(ctx context.Context) (tags []string, _ error) {
	ctx, done := e.supervised(ctx)
	defer done()
	listed, err := e.api.ImageList(ctx, client.ImageListOptions{})
	if err != nil {
		return nil, e.failure("list the images", err)
	}
	for _, each := range listed.Items {
		tags = append(tags, each.RepoTags...)
	}
	return tags, nil
}
