package krustlet_test

import (
	"testing"

	"github.com/devload/devload/integration/krustlet"
	"github.com/devload/devload/integration/krustlet/contract"
)

func TestStoreKeepsKrustletsRules(t *testing.T) {
	contract.Run(t, func(t *testing.T, settings krustlet.Settings) krustlet.Fetcher {
		t.Helper()
		store, err := krustlet.NewStore(settings)
		if err != nil {
			t.Fatal(err)
		}
		return store
	})
}
