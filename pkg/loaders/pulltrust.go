package loaders

import (
	"context"
	"errors"
	"fmt"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/registry"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store/containerd"
	"github.com/devload/devload/internal/store/crio"
	"github.com/devload/devload/internal/store/docker"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/loaders/access"
)

// TrustAdvice says how to make a runtime other than containerd trust a registry, which devload leaves to the user.
func TrustAdvice(runtime detect.Runtime, host string, withCA bool) string {
	if runtime == detect.Docker {
		return docker.TrustAdvice(host, withCA)
	}
	return crio.TrustAdvice(host, withCA)
}

// distrust is a node's refusal of a registry.
type distrust struct {
	code    problem.Code
	symptom string
	ca      []byte // What the node should trust. None means plain HTTP.
}

func distrustOf(host string, ca []byte) distrust {
	if len(ca) > 0 {
		return distrust{problem.RegistryUntrusted, "it does not trust the certificate of " + host, ca}
	}
	symptom := fmt.Sprintf("it speaks HTTPS to %s, which has only HTTP (%s)", host, registry.SpeaksPlainHTTP)
	return distrust{code: problem.RegistryPlainHTTP, symptom: symptom}
}

func (d distrust) withCA() bool { return len(d.ca) > 0 }

// runWithTrust makes the node trust the registry's CA, or with none its plain HTTP, and pulls again.
func (p pull) runWithTrust(ctx context.Context, ca []byte) error {
	d := distrustOf(p.host(), ca)
	if p.node.Runtime != detect.Containerd {
		return d.code.Errorf("%s; %s", d.symptom, TrustAdvice(p.node.Runtime, p.host(), d.withCA()))
	}
	err := p.node.EditFiles(ctx, func(run shell.Run, on machine.Machine) error {
		return p.runWithHostsFile(ctx, run, on, d)
	})
	if errors.Is(err, access.ErrNoShell) {
		assumed := containerd.AssumeTrust(p.host(), p.node.Sockets[0], p.node.RuntimeVersion)
		return d.code.Errorf("%s, and devload cannot reach the node to mend that; unless it is so already, %s; then %s",
			d.symptom, assumed.Setting(), assumed.Creation(d.withCA()))
	}
	return err
}

// runWithHostsFile writes a hosts.toml for the registry, and removes it if the pull still fails in the same way.
func (p pull) runWithHostsFile(ctx context.Context, run shell.Run, on machine.Machine, d distrust) error {
	trust, err := containerd.ReadTrust(run, on, p.host(), p.node.RuntimeVersion)
	if err != nil {
		return err
	}
	mayWrite := trust.ConfigPath != "" && (!trust.Exists || trust.Ours)
	if mayWrite {
		if err := containerd.WriteTrust(run, on, trust, d.ca); err != nil {
			return d.code.Errorf("%s, and devload cannot write its entry (%w); %s",
				d.symptom, err, trust.Creation(d.withCA()))
		}
		err := p.run(ctx)
		if problem.CodeOf(err) != d.code {
			event.Warnf(ctx, "wrote %s on %s, so that it trusts the registry", trust.HostsFile, p.node.Name)
			return err
		}
		trust.Exists, trust.Ours = true, true
		_ = containerd.RemoveTrust(run, on, trust) // The file has no effect, so it does no harm if it stays.
	}
	cause, fix := trust.Diagnose(d.withCA())
	return d.code.Errorf("%s: %s; %s", d.symptom, cause, fix)
}
