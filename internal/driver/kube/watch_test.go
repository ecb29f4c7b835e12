package kube

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
)

func TestAWaitOutlastsOnlyTheFailuresOfRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := clientInMemory(t, failingFirst(maxTries, refuse(http.StatusServiceUnavailable), serveEmptyObject))
		crash := errors.New("pod web keeps crashing: http2: server sent GOAWAY")
		checks := 0
		err := client.Until(t.Context(), Wait{}, func() (bool, error) {
			checks++
			if _, err := Pods.Get(t.Context(), client, "shop", "web"); err != nil {
				return false, fmt.Errorf("read the pod: %w", err)
			}
			return false, crash
		})
		if !errors.Is(err, crash) || checks != 2 {
			t.Errorf("after %d checks, want 2, it gives: %v", checks, err)
		}
	})
}
