package delta

import (
	"os"
	"strconv"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/format/layertar"
)

// A layer whose files have all changed once, as after a fresh clone, is a good base for the next edit.
// If they change in every build, listing the layer each time is wasted. The index distinguishes the two cases by a note
// beside the base, which has the oldest file time of the latest renewal.

func renewalName(base digest.Digest) string {
	return digest.FromString(base.String()).Encoded() + ".renewal"
}

// keepsRenewing records that all of a layer's files have changed, and reports whether that has also happened in the
// previous build.
func (x *Index) keepsRenewing(pair layerPair, renewed layertar.RenewedError) bool {
	now := strconv.FormatInt(renewed.Oldest, 10)
	before, err := os.ReadFile(find(renewalName(pair.earlier)))
	// The loss of a note only costs one listing.
	switch {
	case err != nil:
		_ = x.write(renewalName(pair.wanted), []byte(now))
		return false
	case string(before) == now:
		return false // The files have stayed as the latest renewal left them.
	default:
		_ = x.write(renewalName(pair.earlier), []byte(now))
		return true
	}
}
