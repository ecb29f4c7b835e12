package access

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/pkg/detect"
)

// This file has the routes that go through a program of this machine, such as `podman exec` or `colima ssh`.

var containerPrograms = []string{"podman", "nerdctl", "finch", "nerdctl.lima"}

// programsOnPath lists the programs that may stand for a provider here, likeliest first.
func programsOnPath(provider string) []string {
	names := []string{provider}
	if provider == "nerdctl" {
		names = append(names, "finch", "nerdctl.lima") // kind calls all three nerdctl.
	}
	if runtime.GOOS == "linux" {
		// In WSL, only the Windows program knows of a product that runs on Windows.
		for _, name := range slices.Clone(names) {
			names = append(names, name+".exe")
		}
	}
	return slices.DeleteFunc(names, func(name string) bool {
		_, err := exec.LookPath(name)
		return err != nil
	})
}

// withProgram returns the route with one of its provider's programs filled in.
func withProgram(route detect.Route, program string) detect.Route {
	route.Provider = program
	if route.Via == detect.ViaVM {
		route.Command = slices.Concat([]string{program}, route.Command[1:])
	}
	return route
}

// openByProgram takes the first of the provider's programs that leads to the node, and puts it in the route.
func (n *Node) openByProgram(ctx context.Context, route *detect.Route) (*nodeShell, error) {
	// The name comes from the cluster, which must not choose what runs on this machine.
	if route.Via != detect.ViaVM && !slices.Contains(containerPrograms, route.Provider) {
		return nil, fmt.Errorf("its provider %q is none that devload knows", route.Provider)
	}
	programs := programsOnPath(route.Provider)
	switch {
	case len(programs) == 0 && route.Via == detect.ViaVM:
		return nil, elsewhere("the program %s is not on PATH", route.Provider)
	case len(programs) == 0:
		return nil, fmt.Errorf("the program %s is not on PATH; install it", route.Provider)
	}
	var failures []error
	for _, program := range programs {
		tried := withProgram(*route, program)
		opened, err := n.startProgram(ctx, tried)
		if err == nil {
			*route = tried
			return opened, nil
		}
		if ctx.Err() != nil || len(programs) == 1 {
			return nil, err
		}
		n.Detailf(ctx, "try %s: %s", program, err)
		failures = append(failures, fmt.Errorf("%s: %w", program, err))
	}
	return nil, errors.Join(failures...)
}

func (n *Node) startProgram(ctx context.Context, route detect.Route) (*nodeShell, error) {
	if err := whyNoStream(route.Provider); err != nil {
		return nil, err
	}
	command := route.Command
	if route.Via != detect.ViaVM {
		command = []string{route.Provider, "exec", "--interactive", "--", route.Target, "sh"}
	}
	return n.startShell(ctx, shell.Program(command...), unproved)
}

// whyNoStream returns an error for the programs that would hang, or spoil the bytes, instead of failing.
func whyNoStream(program string) error {
	name, isExe := strings.CutSuffix(program, ".exe")
	switch {
	case name == "multipass" && (isExe || runtime.GOOS == "windows"):
		return elsewhere("on Windows, `multipass exec` reads no piped input")
	case name == "minikube":
		ssh := "ssh" + strings.TrimPrefix(program, name)
		if _, err := exec.LookPath(ssh); err != nil {
			return elsewhere("with no %s on PATH, `minikube ssh` asks for a terminal, which would spoil the image; "+
				"install OpenSSH's client", ssh)
		}
	}
	return nil
}
