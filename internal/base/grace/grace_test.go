package grace

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestContextEndsOnePeriodAfterItsParent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent, cancel := context.WithTimeoutCause(t.Context(), time.Hour, io.EOF)
		defer cancel()
		began := time.Now()
		ctx, done := After(parent)
		defer done()
		<-ctx.Done()
		if took, cause := time.Since(began), context.Cause(ctx); took != time.Hour+Period || !errors.Is(cause, io.EOF) {
			t.Errorf("it ended after %s with %v", took, cause)
		}
	})
}
