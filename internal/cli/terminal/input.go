package terminal

import (
	"context"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/devload/devload/internal/base/sleep"
)

const (
	// headStart lets a program that is waiting at a prompt take what was typed.
	headStart = 10 * time.Millisecond
	// foreignInterval is the pause after input that is another program's.
	foreignInterval = 100 * time.Millisecond
)

// MayBringInput is false for a file or a device such as /dev/null, whose end comes at once.
func MayBringInput(input *os.File) bool {
	info, err := input.Stat()
	return term.IsTerminal(int(input.Fd())) || err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0
}

// Listen hands what arrives on input to take, until stop. It leaves the input alone while isOurs is false.
//
// It reads only what has arrived already. A blocking read would swallow a password that ssh or sudo asks for later,
// and the system would stop devload for it once devload is put in the background.
func Listen(ctx context.Context, input *os.File, isOurs func() bool, take func([]byte)) (stop func(), _ error) {
	stopped, stopper, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	isTerminal := term.IsTerminal(int(input.Fd()))
	var listening sync.WaitGroup
	listening.Go(func() {
		defer stopped.Close()
		typed := make([]byte, 4096)
		for ctx.Err() == nil {
			if !awaitInput(input, stopped) {
				continue
			}
			if !isOurs() || isTerminal && !isInForeground(input) {
				_ = sleep.For(ctx, foreignInterval)
				continue
			}
			if isTerminal && sleep.For(ctx, headStart) != nil || !hasInput(input) || ctx.Err() != nil {
				continue
			}
			size, err := input.Read(typed)
			if err != nil {
				return
			}
			take(typed[:size])
		}
	})
	return func() {
		cancel()
		_ = stopper.Close()
		if canAwaitInput {
			listening.Wait()
		}
	}, nil
}
