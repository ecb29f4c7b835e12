package detect

import (
	"regexp"
	"slices"
)

// Via is a kind of route.
type Via string

// The kinds of route.
const (
	ViaEngine Via = "engine" // The node runs its pods in the user's own engine.
	ViaExec   Via = "exec"   // A command in the node's container.
	ViaKind   Via = "kind"   // kind's own load of a whole archive.
	ViaLocal  Via = "local"  // The node is this machine.
	ViaVM     Via = "vm"     // The shell of a virtual machine on this one.
	ViaSSH    Via = "ssh"
	ViaPod    Via = "pod" // A short-lived pod on the node.
	// ViaRegistry is never in Node.Routes, since it needs no access to a node.
	ViaRegistry Via = "registry"
)

// Route is one way to a node.
type Route struct {
	Via      Via
	Provider string   // The program that manages the node's container or VM.
	Target   string   // That container or VM, or an SSH destination.
	Command  []string // For a VM, the command that starts sh in it.
	// OnRequest marks a route that the evidence does not suggest, so it is taken only when the user asks for it.
	OnRequest bool
}

// String describes the route for people.
func (r Route) String() string {
	text := string(r.Via)
	if r.Provider != "" {
		text += " (" + r.Provider + ")"
	}
	if r.Target != "" {
		text += " " + r.Target
	}
	return text
}

func execRoute(provider, container string) Route {
	return Route{Via: ViaExec, Provider: provider, Target: container}
}

func vmRoute(name string, command ...string) Route {
	return Route{Via: ViaVM, Provider: command[0], Target: name, Command: command}
}

// plainWord matches text that cannot be read as an option, and means nothing to a shell.
var plainWord = regexp.MustCompile(`^[A-Za-z0-9][\w.:-]*$`)

// routesTo returns the routes of the node's type together with the routes that any node may have.
func routesTo(node Node, found finding) []Route {
	var routes []Route
	if node.Runtime == Docker {
		routes = append(routes, Route{Via: ViaEngine})
	}
	address := node.Name
	if len(node.Addresses) > 0 && node.Addresses[0] != "" {
		address = node.Addresses[0]
	}
	routes = append(routes, Route{Via: ViaLocal, OnRequest: found.inContainer})
	routes = append(routes, found.routes...)
	if !slices.ContainsFunc(routes, func(r Route) bool { return r.Via == ViaExec }) {
		routes = append(routes, Route{Via: ViaExec, Provider: "docker", Target: node.Name, OnRequest: true})
	}
	routes = append(routes, Route{Via: ViaSSH, Target: address, OnRequest: found.inContainer})
	if node.Runtime != KrustletRuntime {
		routes = append(routes, Route{Via: ViaPod})
	}
	// Targets come from the cluster and become arguments, where they must not be read as options.
	return slices.DeleteFunc(routes, func(r Route) bool {
		needsTarget := r.Via != ViaEngine && r.Via != ViaLocal && r.Via != ViaPod
		return needsTarget && !plainWord.MatchString(r.Target)
	})
}
