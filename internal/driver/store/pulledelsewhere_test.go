package store

import (
	"strings"
	"testing"
)

func TestPulledElsewhere(t *testing.T) {
	sum := "@sha256:" + strings.Repeat("1", 64)
	const app, busybox = "docker.io/library/app", "docker.io/library/busybox"
	for _, each := range []struct {
		what    string
		aliases []string
		want    string
	}{
		{"other tags", []string{busybox + ":1.37", sum[1:]}, ""},
		{"a pull from another repository", []string{busybox + ":1.37", busybox + sum}, busybox + sum},
		{"a pull from its own repository too", []string{busybox + sum, app + sum}, ""},
		{"what kind load leaves", []string{"import-2026-01-02" + sum, "docker.io/library/import-2026-01-02" + sum}, ""},
	} {
		got := PulledElsewhere(app+":dev", each.aliases)
		if got != each.want {
			t.Errorf("%s: got %q, want %q", each.what, got, each.want)
		}
	}
}
