package access

import (
	"context"
	"strings"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/internal/store/krustlet"
	"github.com/devload/devload/pkg/detect"
)

func (n *Node) openKrustlet(ctx context.Context, opened *nodeShell, _ detect.Route) (store.Store, error) {
	return krustlet.Open(ctx, opened, n.cluster.options.Wasm.KrustletDataDir)
}

func (n *Node) openLocalKrustlet(context.Context) (*Conn, error) {
	if !n.IsThisMachine() {
		return nil, errNotThisMachine
	}
	modules, err := krustlet.OpenLocal(n.cluster.options.Wasm.KrustletDataDir)
	if err != nil {
		return nil, deadEndError{err}
	}
	return &Conn{store: modules}, nil
}

// admitKrustlet checks only the host's name: krustlet has neither a runtime to ask nor a known place for its CA.
func (n *Node) admitKrustlet(_ context.Context, run shell.Run, _ proof) (machine.Machine, error) {
	said, err := run("uname -n")
	if err != nil {
		return machine.Machine{}, err
	}
	reached := machine.Machine{Hostname: strings.TrimSpace(string(said))}
	if !machine.SameHost(reached.Hostname, n.Hostname) {
		return reached, problem.WrongNode.Errorf("the machine reached calls itself %q, not %q, "+
			"so nothing was written to it; check the SSH target", reached.Hostname, n.Hostname)
	}
	return reached, nil
}
