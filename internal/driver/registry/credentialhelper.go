package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/docker/cli/cli/config/types"
	"github.com/docker/docker-credential-helpers/client"
	"github.com/docker/docker-credential-helpers/credentials"

	"github.com/devload/devload/pkg/event"
)

const (
	// helperLimit leaves time to type a passphrase.
	helperLimit = time.Minute
	// helperIsSlow is when the user is told what devload is waiting for.
	helperIsSlow = 3 * time.Second
)

// helperTurn lets one helper run at a time, since each may ask the user to unlock a keyring.
var helperTurn = make(chan struct{}, 1)

// askHelper returns the zero value if the helper has no login for the server.
func askHelper(ctx context.Context, helper, server string) (types.AuthConfig, error) {
	program := "docker-credential-" + helper
	ctx, cancel := context.WithTimeout(ctx, helperLimit)
	defer cancel()
	waiting := event.Event{Kind: event.Waiting, Text: "Waiting for " + program, Duration: helperLimit}
	defer time.AfterFunc(helperIsSlow, func() { event.Emit(ctx, waiting) }).Stop()
	select {
	case helperTurn <- struct{}{}:
		defer func() { <-helperTurn }()
	case <-ctx.Done(): // The program then does not start.
	}
	stored, err := client.Get(func(args ...string) client.Program {
		return helperRun{exec.CommandContext(ctx, program, args...)}
	}, server)
	switch {
	case credentials.IsErrCredentialsNotFound(err):
		return types.AuthConfig{}, nil
	case err != nil && ctx.Err() != nil:
		return types.AuthConfig{}, fmt.Errorf("%s gave no answer within %s", program, helperLimit)
	case err != nil:
		// The helper's output is left out, since it may hold a password.
		return types.AuthConfig{}, fmt.Errorf("%s failed, or is not installed", program)
	case stored.Username == "<token>":
		return types.AuthConfig{IdentityToken: stored.Secret}, nil
	}
	return types.AuthConfig{Username: stored.Username, Password: stored.Secret}, nil
}

// helperRun is one run of a helper. Unlike the helper library's own runner, it ends with its context.
type helperRun struct{ command *exec.Cmd }

func (h helperRun) Input(in io.Reader) { h.command.Stdin = in }

func (h helperRun) Output() ([]byte, error) {
	// The helper may prompt on stderr. The wrapper gives it a pipe, so that a child process that it leaves behind
	// cannot hold devload's stderr open.
	h.command.Stderr = struct{ io.Writer }{os.Stderr}
	h.command.WaitDelay = 500 * time.Millisecond
	output, err := h.command.Output()
	if errors.Is(err, exec.ErrWaitDelay) {
		err = nil // The helper has answered, and left an agent running.
	}
	return output, err
}
