package registry

import (
	"testing"

	"github.com/devload/devload/internal/base/problem"
)

func TestNoHostNeverMeansDockerHub(t *testing.T) {
	if _, err := Open(t.Context(), "/me/app", Push, Options{}); problem.CodeOf(err) != problem.Usage {
		t.Errorf("got %v", err)
	}
}

func TestLoopbackIsRecognisedByNameAlone(t *testing.T) {
	for address, want := range map[string]bool{
		"localhost": true, "localhost:5000": true, "k3d.localhost:5000": true,
		"127.0.0.2:80": true, "[::1]:5000": true,
		"localhost.example.com": false, "192.168.1.2:5000": false, "registry.local": false, "": false,
	} {
		if IsLoopback(address) != want {
			t.Errorf("IsLoopback(%q) is not %t", address, want)
		}
	}
}
