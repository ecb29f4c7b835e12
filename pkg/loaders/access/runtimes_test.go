package access

import (
	"reflect"
	"strings"
	"testing"

	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/internal/store/containerd"
	"github.com/devload/devload/internal/store/crio"
	"github.com/devload/devload/internal/store/docker"
	"github.com/devload/devload/internal/store/kind"
	"github.com/devload/devload/internal/store/krustlet"
)

// A load skips a step that a store has no method for, so the compiler would not notice a lost method.
func TestEachStoreHasItsOptionalInterfaces(t *testing.T) {
	optional := []reflect.Type{
		reflect.TypeFor[store.BlobKeeper](), reflect.TypeFor[store.Confirmer](), reflect.TypeFor[store.FileWriter](),
		reflect.TypeFor[store.HandlerLister](), reflect.TypeFor[store.Measurer](), reflect.TypeFor[store.Renewer](),
		reflect.TypeFor[store.SourceTagger](),
	}
	const ofContainerd = "BlobKeeper FileWriter HandlerLister Measurer Renewer"
	for each, want := range map[store.Store]string{
		(*containerd.API)(nil): ofContainerd,
		(*containerd.Ctr)(nil): ofContainerd,
		(*kind.Store)(nil):     ofContainerd,
		(*docker.Store)(nil):   "SourceTagger",
		(*crio.Store)(nil):     "Confirmer SourceTagger",
		(*krustlet.Store)(nil): "Renewer",
	} {
		var got []string
		for _, extra := range optional {
			if reflect.TypeOf(each).Implements(extra) {
				got = append(got, extra.Name())
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%T implements %v, want %s", each, got, want)
		}
	}
}
