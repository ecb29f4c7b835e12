//go:build integration

package soak

import (
	"fmt"
	"strings"

	"github.com/devload/devload/integration/harness"
)

// checkDeltas counts the round if its image came as a delta, and looks for leftovers of a delta sent through ctr.
// A load that was cut off from its node may leave that to a prune.
func (s *soak) checkDeltas(wasCutOff bool) {
	top := s.onNode("crictl inspecti -o go-template --template '{{.info.chainID}}' " + s.FullName())
	if strings.Contains(s.onNode("ctr -n k8s.io snapshots info "+top), "dev.devload.patched") {
		s.deltaRounds++
	}
	if wasCutOff {
		s.Run(append([]string{"prune", "--keep", "100"}, s.flags...)...)
	}
	harness.Eventually(s.T, func() error {
		left := s.onNode("ctr -n k8s.io images ls --quiet | grep devload.invalid; " +
			"ctr -n k8s.io snapshots ls | grep devload-patch; " +
			"ctr -n k8s.io snapshots info " + top + " | grep gc.root; true")
		if left != "" {
			return fmt.Errorf("a delta has left on the node:\n%s", left)
		}
		return nil
	})
}
