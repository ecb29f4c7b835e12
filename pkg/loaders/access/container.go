package access

import (
	"errors"

	"github.com/devload/devload/pkg/detect"
)

// Container describes a node that is one of Docker's containers.
type Container struct {
	Name      string
	RootMount string // See machine.Machine.
}

// Container returns the container that the connection leads to, or why its files are not within the engine's reach.
func (c *Conn) Container() (Container, error) {
	switch {
	case c.route.Via != detect.ViaExec || c.route.Provider != "docker":
		return Container{}, errors.New("the node is not reached as a container of Docker")
	case c.shell.machine.HasShiftedUsers:
		return Container{}, errors.New("the node shifts the IDs of users")
	}
	return Container{Name: c.route.Target, RootMount: c.shell.machine.RootMount}, nil
}
