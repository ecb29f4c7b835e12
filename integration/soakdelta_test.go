//go:build integration

package integration

import (
	"fmt"
	"strings"
)

// checkPatches counts the round if its image lies on a patch, and looks for what ctr's way of patching has left.
// A load that was cut off from its node may leave that to a prune.
func (s *soak) checkPatches(wasCutOff bool) {
	top := s.onNode("crictl inspecti -o go-template --template '{{.info.chainID}}' " + s.fullName())
	if strings.Contains(s.onNode("ctr -n k8s.io snapshots info "+top), "dev.devload.patched") {
		s.patchedRounds++
	}
	if wasCutOff {
		s.run(append([]string{"prune", "--keep", "100"}, s.flags...)...)
	}
	eventually(s.t, func() error {
		left := s.onNode("ctr -n k8s.io images ls --quiet | grep devload.invalid; " +
			"ctr -n k8s.io snapshots ls | grep devload-patch; " +
			"ctr -n k8s.io snapshots info " + top + " | grep gc.root; true")
		if left != "" {
			return fmt.Errorf("a patch has left on the node:\n%s", left)
		}
		return nil
	})
}
