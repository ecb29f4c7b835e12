package devload_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/devload/devload"
	"github.com/devload/devload/pkg/image"
)

func TestCodeOf(t *testing.T) {
	_, fromPkg := image.Open(t.Context(), image.Options{}, image.Source{From: "-"})
	for want, err := range map[devload.Code]error{
		"":                      nil,
		devload.CodeFailed:      errors.New("another program's"),
		devload.CodeUsage:       fmt.Errorf("wrapped: %w", fromPkg),
		devload.CodeInterrupted: context.Canceled,
		devload.CodeTimeout:     context.DeadlineExceeded,
	} {
		if got := devload.CodeOf(err); got != want {
			t.Errorf("%v has the code %q, want %q", err, got, want)
		}
	}
}
