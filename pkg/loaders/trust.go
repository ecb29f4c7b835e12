package loaders

import (
	"context"
	"errors"
	"fmt"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/noderuntime"
	"github.com/devload/devload/internal/driver/registry"
	reach "github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/pkg/detect"
)

// trust writes a hosts.toml for the registry, and takes it back if the pull still fails.
func (n *node) trust(ctx context.Context, host string, ca []byte, pull func() error) error {
	n.trusting.Lock()
	defer n.trusting.Unlock()
	code, symptom := problem.RegistryPlainHTTP, fmt.Sprintf("it speaks HTTPS to %s, which has only HTTP (%s)", host, registry.SpeaksPlainHTTP)
	if len(ca) > 0 {
		code, symptom = problem.RegistryUntrusted, "it does not trust the certificate of "+host
	}
	if n.Runtime != detect.Containerd {
		return code.Errorf("%s; %s", symptom, noderuntime.EngineTrustAdvice(string(n.Runtime), host, len(ca) > 0))
	}
	opened, err := n.writableShell(ctx)
	if err != nil {
		assumed := noderuntime.AssumeTrust(host, n.Sockets[0], n.RuntimeVersion)
		return code.Errorf("%s, and devload cannot reach the node to mend that; unless it is so already, %s; then %s", symptom, assumed.Setting(), assumed.Creation(len(ca) > 0))
	}
	defer opened.Close()
	run := func(script reach.Script) ([]byte, error) {
		ctx, watch := n.loader.watch(ctx)
		defer watch.stop()
		return opened.Run(ctx, script)
	}
	state, err := opened.site.ReadTrust(run, host, n.RuntimeVersion)
	if err != nil {
		return err
	}
	if state.ConfigPath != "" && (!state.Exists || state.Ours) {
		if err := opened.site.WriteTrust(run, state, ca); err != nil {
			return code.Errorf("%s, and devload cannot write its entry (%w); %s", symptom, err, state.Creation(len(ca) > 0))
		}
		if err := pull(); problem.CodeOf(err) != code {
			n.loader.emit(Event{Kind: Warning, Text: fmt.Sprintf("wrote %s on %s, so that it trusts the registry", state.HostsFile, n.Name)})
			return err
		}
		state.Exists, state.Ours = true, true
		_ = opened.site.RemoveTrust(run, state) // It has no effect either way.
	}
	cause, fix := state.Diagnose(len(ca) > 0)
	return code.Errorf("%s: %s; %s", symptom, cause, fix)
}

// writableShell opens a shell by any route but a pod, which sees the node read-only.
func (n *node) writableShell(ctx context.Context) (*shell, error) {
	ctx, watch := n.loader.watch(ctx)
	defer watch.stop()
	for _, route := range n.Routes {
		var opened *shell
		err := errNotThisMachine
		switch {
		case route.OnRequest && !n.sshIsSetUp(route) || route.Via == detect.ViaPod || route.Via == detect.ViaEngine:
		case route.Via != detect.ViaLocal:
			opened, err = n.openGuardedShell(ctx, route)
		case n.isThisMachine():
			opened, err = n.startShell(ctx, reach.Sudo(n.loader.options.MayPrompt), false)
		}
		if err == nil {
			return opened, nil
		}
	}
	return nil, errors.New("no route leads to a shell on the node")
}

func (n *node) openGuardedShell(ctx context.Context, route detect.Route) (*shell, error) {
	if err := n.guard(ctx, route); err != nil {
		return nil, err
	}
	opened, err := n.openShell(ctx, &route)
	if err != nil {
		return nil, err
	}
	if err := n.guardOpened(ctx, route); err != nil {
		opened.Close()
		return nil, err
	}
	return opened, nil
}
