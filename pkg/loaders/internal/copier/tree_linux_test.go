package copier

import (
	"bytes"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/containerd/containerd/v2/pkg/archive"

	"github.com/devload/devload/internal/testkit/layertest"
)

func TestACopiedTreeEqualsItsSource(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	compared := 0
	for seed := range uint64(200) {
		folder := t.TempDir()
		from, to := filepath.Join(folder, "from"), filepath.Join(folder, "to")
		if err := os.Mkdir(from, 0o755); err != nil {
			t.Fatal(err)
		}
		isRoot := os.Getuid() == 0
		var options []archive.ApplyOpt
		if !isRoot {
			options = append(options, archive.WithNoSameOwner())
		}
		layer := layertest.Draw(seed, layertest.Options{Privileged: isRoot}).After[0]
		if _, err := archive.Apply(t.Context(), from, bytes.NewReader(layer), options...); err != nil {
			continue // containerd refuses some random layers.
		}
		if err := copyTree(from, to); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		want, wantErr := layertest.ReadTree(from)
		got, gotErr := layertest.ReadTree(to)
		if differences := got.Differences(want); differences != "" || wantErr != nil || gotErr != nil {
			t.Fatalf("seed %d: %v, %v\n%s", seed, wantErr, gotErr, differences)
		}
		compared += len(want)
	}
	if compared < 500 {
		t.Errorf("only %d entries were compared", compared)
	}
}
