package build

import (
	"io"
	"log"
	"net/http/httptest"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/image"
)

func TestBaseInARegistryIsCurrentUnlessOffline(t *testing.T) {
	for _, variable := range []string{"HOME", "XDG_CACHE_HOME", "LocalAppData", "DOCKER_CONFIG"} {
		t.Setenv(variable, t.TempDir())
	}
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/base:1")
	if err != nil {
		t.Fatal(err)
	}
	made, err := random.Image(100, 1)
	if err == nil {
		err = remote.Write(tag, made)
	}
	if err != nil {
		t.Fatal(err)
	}
	open := func(isOffline bool) error {
		request := Request{Options: Options{Sources: image.Options{CacheSize: 1 << 20, Offline: isOffline}}}
		opened, err := openBase(t.Context(), image.InRegistry(tag.Name()).From, request)
		opened.close()
		return err
	}
	if err := open(false); err != nil {
		t.Fatal(err)
	}
	server.Close()
	if err := open(false); problem.CodeOf(err) != problem.RegistryUnreachable {
		t.Errorf("with the registry stopped, got %v", err)
	}
	if err := open(true); err != nil {
		t.Errorf("offline, got %v", err)
	}
}
