package copier

import (
	"context"
	"errors"
	"fmt"
	"net/rpc"
	"testing"

	"github.com/containerd/errdefs"
)

func TestOnlyALastingRefusalIsRemembered(t *testing.T) {
	for err, want := range map[error]bool{
		fmt.Errorf("create: %w", errdefs.ErrInvalidArgument):  true,
		rpc.ServerError("the engine shifts the IDs of users"): true,
		rpc.ServerError(unfitImage + ": it is gone"):          false,
		fmt.Errorf("start: %w", errdefs.ErrNotFound):          false,
		errors.New("write: no space left on device"):          false,
		errEnded: false,
	} {
		if got := isLasting(t.Context(), err); got != want {
			t.Errorf("isLasting(%q) is %t", err, got)
		}
	}
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	if isLasting(interrupted, errors.New("anything")) {
		t.Error("a failure after an interrupt counts as lasting")
	}
}
