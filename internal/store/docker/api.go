package docker

import (
	"bufio"
	"context"
	"errors"
	"io"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/engine"
)

// OfEngine returns the store of the user's own engine.
func OfEngine(users *engine.Engine) *Store {
	return &Store{client: apiClient{users}, runtime: "docker", isUsers: true}
}

type apiClient struct{ *engine.Engine }

func (c apiClient) Images(ctx context.Context, references []string) ([]engine.Image, error) {
	if references == nil {
		all, err := c.Tags(ctx)
		if err != nil {
			return nil, err
		}
		references = all
	}
	var images []engine.Image
	for _, reference := range references {
		image, err := c.Image(ctx, reference)
		switch {
		case err == nil:
			images = append(images, image)
		case problem.CodeOf(err) != problem.ImageNotFound:
			return nil, err
		}
	}
	return images, nil
}

// Load prefers the archive's own failure, since the engine would only complain of a broken stream.
func (c apiClient) Load(ctx context.Context, _ int64, archive func(io.Writer) error) error {
	reader, writer := io.Pipe()
	written := make(chan error, 1)
	go func() {
		buffered := bufio.NewWriterSize(writer, 64<<10)
		err := archive(buffered)
		if err == nil {
			err = buffered.Flush()
		}
		_ = writer.CloseWithError(err)
		written <- err
	}()
	loadErr := c.Engine.Load(ctx, reader)
	_ = reader.Close()
	writeErr := <-written
	if writeErr != nil && !errors.Is(writeErr, io.ErrClosedPipe) {
		return writeErr
	}
	return loadErr
}
