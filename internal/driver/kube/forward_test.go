package kube

import (
	"context"
	"testing"
	"testing/synctest"
)

func TestAFrozenLinkDoesNotHoldUpTheEndOfAForward(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		frozen := &forwarding{ended: make(chan error)}
		defer close(frozen.ended)
		returned := make(chan struct{})
		go func() {
			frozen.keepOpen(ctx)
			close(returned)
		}()
		cancel()
		synctest.Wait()
		select {
		case <-returned:
		default:
			t.Error("it still waits for the connection to end")
		}
	})
}
