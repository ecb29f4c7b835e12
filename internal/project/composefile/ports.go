package composefile

import (
	"cmp"
	"maps"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/devload/devload/internal/project/spec"
)

// portsOf returns the ports of the services that Compose would start, built or not.
func portsOf(model *types.Project, text *sources, active []string) (ports []spec.Port) {
	for _, name := range slices.Sorted(maps.Keys(model.Services)) {
		service := model.Services[name]
		if !service.HasProfile(active) {
			continue
		}
		for _, each := range service.Ports {
			ports = append(ports, spec.Port{
				Service: name, Place: text.locate("services", name, "ports"),
				Protocol: cmp.Or(each.Protocol, "tcp"), Local: each.Published, Container: each.Target,
			})
		}
	}
	return ports
}
