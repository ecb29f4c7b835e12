package store

import (
	"testing"

	"github.com/opencontainers/go-digest"
)

// The same image may also be on the node as app:v1, whose pods report the name that sorts first.
func TestReferenceOfADigestNameSortsAfterTheUsualTags(t *testing.T) {
	ref := RefTag("", digest.FromString("image"))
	if ref < "v1" || !IsRef("app:"+ref) {
		t.Errorf("got %s, want a content reference that sorts after v1", ref)
	}
}
