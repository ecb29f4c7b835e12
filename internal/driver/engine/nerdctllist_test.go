package engine

import (
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
)

func TestAShortNameIsNotTakenForTheStartOfAnID(t *testing.T) {
	hex := "db7c" + strings.Repeat("0", 60)
	listed := []listedImage{{Name: "docker.io/library/other:dev", Digest: digest.Digest("sha256:" + hex)}}
	for wanted, want := range map[string]int{
		"db": 0, hex[:11]: 0, "sha256:": 0,
		hex[:12]: 1, hex: 1, "sha256:db": 1, "sha256:" + hex: 1, "other:dev": 1,
	} {
		got := len(matches(listed, wanted))
		if got != want {
			t.Errorf("%q matches %d images, want %d", wanted, got, want)
		}
	}
}
