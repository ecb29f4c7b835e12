//go:build unix

package program

import (
	"strings"
	"testing"
	"time"
)

func TestAFailureKeepsBothOutputs(t *testing.T) {
	var stdout strings.Builder
	stderr, err := Run(t.Context(), []string{"sh", "-c", "echo out; echo why >&2; exit 3"}, &stdout, time.Minute)
	if err == nil || stdout.String() != "out\n" || stderr != "why\n" {
		t.Errorf("got %q, %q, %v", &stdout, stderr, err)
	}
}

func TestAChildThatHoldsTheOutputOpenIsNotAwaited(t *testing.T) {
	// The child writes for as long as anything reads, so it ends with the test.
	const script = "while echo >&2; do sleep 1; done & echo done"
	var stdout strings.Builder
	_, err := Run(t.Context(), []string{"sh", "-c", script}, &stdout, time.Second)
	if err != nil || stdout.String() != "done\n" {
		t.Errorf("got %q, %v", &stdout, err)
	}
}
