package cli

import (
	"bytes"
	"context"
	"os"
	"sync"
	"time"

	"github.com/devload/devload/internal/base/sleep"
)

// inputInterval is how soon the listener notices that it is to stop.
const inputInterval = 100 * time.Millisecond

// listenForEnter signals each line on standard input, until stop.
//
// It reads only what has arrived already. A blocking read would swallow a password that ssh or sudo asks for later,
// and the system would stop devload for it once devload is put in the background.
func (c *console) listenForEnter(ctx context.Context) (presses <-chan struct{}, stop func()) {
	input, isFile := c.streams.In.(*os.File)
	if !isFile {
		return nil, func() {}
	}
	pressed := make(chan struct{}, 1)
	ctx, cancel := context.WithCancel(ctx)
	var listening sync.WaitGroup
	c.hearsEnter.Store(true)
	listening.Go(func() {
		defer c.hearsEnter.Store(false)
		c.readLines(ctx, input, pressed)
	})
	return pressed, func() {
		cancel()
		if canAwaitInput {
			listening.Wait()
		}
	}
}

func (c *console) readLines(ctx context.Context, input *os.File, pressed chan<- struct{}) {
	typed := make([]byte, 4096)
	for ctx.Err() == nil {
		if !awaitInput(input, inputInterval) {
			continue
		}
		if c.isPrompting() || isTerminal(input) && !isInForeground(input) {
			_ = sleep.For(ctx, inputInterval) // The input is another program's.
			continue
		}
		size, err := input.Read(typed)
		if err != nil {
			return
		}
		if bytes.ContainsRune(typed[:size], '\n') && len(pressed) == 0 {
			pressed <- struct{}{}
		}
	}
}

func (c *console) isPrompting() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.prompting != ""
}
