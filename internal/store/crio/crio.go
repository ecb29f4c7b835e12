// Package crio is the store of a node whose runtime is CRI-O. CRI-O has no way to take an archive,
// but it reads the images of root's podman, which has Docker's commands.
package crio

import (
	"fmt"

	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store/docker"
)

// Store is the images of root's podman on a node that runs CRI-O.
type Store struct {
	*docker.Store
	shell   shell.Runner
	machine machine.Machine
}

// Open returns the store of the CRI-O behind a shell.
func Open(sh shell.Runner, on machine.Machine) (*Store, error) {
	// Any other user's podman has images of its own, which CRI-O does not read.
	podman := on.RootProgram("podman")
	if podman == nil {
		return nil, docker.NoProgram("podman")
	}
	return &Store{Store: docker.OfPodman(sh, podman, "cri-o"), shell: sh, machine: on}, nil
}

// TrustAdvice says how to make CRI-O trust a registry, which devload leaves to the user.
func TrustAdvice(host string, withCA bool) string {
	if withCA {
		return fmt.Sprintf("put the CA in /etc/containers/certs.d/%s/ca.crt on the node", host)
	}
	return fmt.Sprintf("put this in /etc/containers/registries.conf.d/dev.conf on the node, and reload CRI-O:\n"+
		"  [[registry]]\n  location = %q\n  insecure = true", host)
}
