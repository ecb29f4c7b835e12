package project

import (
	"fmt"
	"slices"

	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/workload/forward"
)

// lowestFreePort is the first that a user without root may open on every system.
const lowestFreePort = 1024

// forwardsFor turns a Compose service's ports into forwards to the workload that runs its image.
// It adds them to the rules, and says which it could not turn.
func (p *deployPlan) forwardsFor(ports []spec.Port, rules []forward.Rule) (_ []forward.Rule, lost []string) {
	for _, port := range ports {
		rule, err := forward.Parse(fmt.Sprintf("%s:%s:%d", port.Local, p.workloadOf(port.Service), port.Container))
		switch {
		case port.Protocol != "tcp":
			lost = append(lost, fmt.Sprintf("%s: the port %d/%s of %s is left out, since only TCP can be forwarded",
				port.Place, port.Container, port.Protocol, port.Service))
		case err == nil && rule.LocalPort >= lowestFreePort && forward.CheckFree(rule, rules) == nil:
			rules = append(rules, rule)
		default:
			local := port.Local
			if number, err := forward.ParsePort(local); err != nil || number < lowestFreePort {
				local = "LOCAL"
			}
			lost = append(lost, fmt.Sprintf("%s: the port %d of %s is left out; to have dev forward it, "+
				"add `%s:deployment/NAME:%[2]d` under `forward:`", port.Place, port.Container, port.Service, local))
		}
	}
	return rules, lost
}

// workloadOf returns KIND/NAME of the only workload that runs a service's image, or nothing.
func (p *deployPlan) workloadOf(service string) string {
	var workloads []string
	for _, set := range p.chosen {
		for _, m := range set.matches {
			// Services that share an image cannot be told apart.
			if p.isUnsure || !slices.Equal(m.image.Labels, []string{service}) {
				continue
			}
			for _, each := range set.Containers {
				if isSameImage(each, m.container) && set.namespace() == p.namespace() {
					workloads = append(workloads, each.Workload)
				}
			}
		}
	}
	workloads = withoutRepeats(workloads)
	if len(workloads) != 1 {
		return ""
	}
	return workloads[0]
}
