package dev

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/devload/devload/internal/workload/forward"
	"github.com/devload/devload/pkg/event"
)

// ports are the forwarded ports. They are for one goroutine.
type ports struct {
	cluster   forward.Cluster
	namespace string // For the rules that name none.

	opened map[forward.Rule]*forward.Port
}

// open opens a port for each new rule, and closes each port whose rule is gone.
// If a flag and the project want the same local port, the flag wins.
func (p *ports) open(ctx context.Context, ofFlags, ofProject []forward.Rule) error {
	rules := slices.Clone(ofFlags)
	for _, rule := range ofProject {
		if rule.AnyLocalPort || forward.CheckFree(rule, ofFlags) == nil {
			rules = append(rules, rule)
		}
	}
	for i := range rules {
		rules[i].Namespace = cmp.Or(rules[i].Namespace, p.namespace)
	}
	for rule, port := range p.opened {
		if !slices.Contains(rules, rule) {
			port.Close()
			delete(p.opened, rule)
		}
	}
	if p.opened == nil {
		p.opened = map[forward.Rule]*forward.Port{}
	}
	var failures []error
	// A rule that can take any port must not take one that another rule needs.
	for _, anyPort := range []bool{false, true} {
		for _, rule := range rules {
			if rule.AnyLocalPort == anyPort && p.opened[rule] == nil {
				failures = append(failures, p.openOne(ctx, rule))
			}
		}
	}
	return errors.Join(failures...)
}

func (p *ports) openOne(ctx context.Context, rule forward.Rule) error {
	port, err := forward.Open(ctx, rule, p.cluster)
	if err != nil {
		return err
	}
	p.opened[rule] = port
	event.Notef(ctx, "Forwarding %s to %s", port.Address, rule.Target())
	return nil
}

func (p *ports) close() {
	for _, port := range p.opened {
		port.Close()
	}
}
