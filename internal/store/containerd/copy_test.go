package containerd

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/containerd/containerd/api/types"

	"github.com/devload/devload/internal/base/owner"
)

func TestOnlyPlainOverlayFoldersTakeCopies(t *testing.T) {
	overlay := func(options ...string) []*types.Mount {
		return []*types.Mount{{Type: "overlay", Options: append(options, "upperdir=/3/fs", "lowerdir=/2/fs:/1/fs")}}
	}
	folders, err := foldersOf(overlay("index=off"))
	if err != nil || folders.Own != "/3/fs" || !slices.Equal(folders.Below, []string{"/2/fs", "/1/fs"}) {
		t.Errorf("got %+v, %v", folders, err)
	}
	for name, mounts := range map[string][]*types.Mount{
		"rootless": overlay("userxattr"), "remapped": overlay("uidmap=0:1000:1"), "none": nil,
		"a device": {{Type: "ext4", Source: "/dev/mapper/snapshot"}},
	} {
		if _, err := foldersOf(mounts); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestDraftsOfLoadsThatMayStillRunAreSpared(t *testing.T) {
	key := func(age time.Duration, madeBy string) string {
		return fmt.Sprintf("%s%d-%s-RANDOM%ssha256:1", draftPrefix, time.Now().Add(-age).Unix(), madeBy, chainMark)
	}
	old := key(2*time.Hour, "elsewhere.1")
	keys := []string{key(0, owner.Name()), key(time.Minute, "elsewhere.1"), old, draftPrefix + "OFTHEAPI", ""}
	table := "KEY PARENT KIND\n" + strings.Join(keys, "  sha256:1  Active\n")
	if got := abandonedDrafts(table); !slices.Equal(got, []string{old}) {
		t.Errorf("got %q, want only %q", got, old)
	}
}
