package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	controlapi "github.com/moby/buildkit/api/services/control"
	buildkit "github.com/moby/buildkit/client"
	"github.com/moby/buildkit/util/progress/progressui"
	"github.com/moby/moby/api/types/build"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/opencontainers/go-digest"
)

// followBuild reads the engine's messages to the end: a failure arrives among them, after status 200.
// It prints the steps as `docker build --progress=plain` does.
func followBuild(ctx context.Context, stream io.Reader, log io.Writer) (digest.Digest, error) {
	// The engine's own remarks come last, since only the display may write to the log while it runs.
	var text bytes.Buffer
	defer func() { _, _ = text.WriteTo(log) }()
	display, err := progressui.NewDisplay(log, progressui.PlainMode)
	if err != nil {
		return "", err
	}
	updates := make(chan *buildkit.SolveStatus)
	var printing sync.WaitGroup
	// The display must take every update, so only the end of the stream stops it.
	printing.Go(func() { _, _ = display.UpdateFrom(context.WithoutCancel(ctx), updates) })
	defer printing.Wait()
	defer close(updates)

	var result build.Result
	decoder := json.NewDecoder(stream)
	for {
		var message jsonstream.Message
		err := decoder.Decode(&message)
		switch {
		case errors.Is(err, io.EOF) && result.ID != "":
			return digest.Parse(result.ID)
		case err != nil:
			return "", fmt.Errorf("the engine stopped answering before the build ended: %w", err)
		case message.Error != nil:
			return "", message.Error
		case message.Aux != nil && message.ID == "moby.buildkit.trace":
			updates <- decodeUpdate(*message.Aux)
		case message.Aux != nil:
			if err := json.Unmarshal(*message.Aux, &result); err != nil {
				return "", fmt.Errorf("read the build's result: %w", err)
			}
		default:
			text.WriteString(message.Stream)
		}
	}
}

// decodeUpdate returns an empty update for a message that it cannot read, since the log is no reason to fail a build.
func decodeUpdate(message json.RawMessage) *buildkit.SolveStatus {
	var encoded []byte
	var update controlapi.StatusResponse
	if json.Unmarshal(message, &encoded) != nil || update.UnmarshalVT(encoded) != nil {
		return &buildkit.SolveStatus{}
	}
	return buildkit.NewSolveStatus(&update)
}
