// Command multipass behaves as multipass.exe does when its streams are pipes.
// Its one VM is a container of the engine on Docker's named pipe.
//
//	multipass info NAME
//	multipass exec NAME -- COMMAND...
//
// FAKE_VM describes the VM, as NAME,ADDRESS,CONTAINER,USER.
// Each command line is added to the file that FAKE_LOG names.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"
)

// failureStatus is multipass's own for a command that failed.
const failureStatus = 2

type instance struct{ name, address, container, user string }

func main() {
	status, err := run(context.Background(), os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = failureStatus
	}
	os.Exit(status)
}

func run(ctx context.Context, args []string) (status int, err error) {
	if err := record(args); err != nil {
		return 0, err
	}
	fields := strings.Split(os.Getenv("FAKE_VM"), ",")
	if len(fields) != 4 {
		return 0, errors.New("set FAKE_VM to NAME,ADDRESS,CONTAINER,USER")
	}
	vm := instance{name: fields[0], address: fields[1], container: fields[2], user: fields[3]}

	isInfo := len(args) == 2 && args[0] == "info"
	isExec := len(args) > 3 && args[0] == "exec" && args[2] == "--"
	switch {
	case !isInfo && !isExec:
		return 0, fmt.Errorf("the fake does not know the command %q", args)
	case args[1] != vm.name:
		return 0, fmt.Errorf("%s failed: instance %q does not exist", args[0], args[1])
	case isInfo:
		fmt.Printf("Name:           %s\r\nState:          Running\r\nIPv4:           %s\r\n", vm.name, vm.address)
		return 0, nil
	}
	return vm.exec(ctx, args[3:])
}

func record(args []string) error {
	log, err := os.OpenFile(os.Getenv("FAKE_LOG"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(log, "%q\n", args)
	return errors.Join(err, log.Close())
}

// exec gives the command an input that stays open and empty. On Windows, multipass reads only
// a console's key events, never a pipe: see its src/platform/console/windows_console.cpp, and
// canonical/multipass#3749.
func (vm instance) exec(ctx context.Context, command []string) (status int, err error) {
	engine, err := client.New(client.FromEnv)
	if err != nil {
		return 0, err
	}
	defer engine.Close()
	created, err := engine.ExecCreate(ctx, vm.container, client.ExecCreateOptions{
		Cmd: command, User: vm.user, AttachStdin: true, AttachStdout: true, AttachStderr: true,
	})
	if err != nil {
		return 0, err
	}
	attached, err := engine.ExecAttach(ctx, created.ID, client.ExecAttachOptions{})
	if err != nil {
		return 0, err
	}
	defer attached.Close()
	if _, err := stdcopy.StdCopy(&hangingOutput{}, os.Stderr, attached.Reader); err != nil {
		return 0, err
	}
	ended, err := engine.ExecInspect(ctx, created.ID, client.ExecInspectOptions{})
	return ended.ExitCode, err
}

// hangingOutput is standard output, which hangs after 4 KiB: see canonical/multipass#1170 and #2079.
type hangingOutput struct{ written int }

func (o *hangingOutput) Write(p []byte) (int, error) {
	const limit = 4 << 10
	n, err := os.Stdout.Write(p[:min(len(p), limit-o.written)])
	o.written += n
	if err == nil && n < len(p) {
		time.Sleep(24 * time.Hour)
	}
	return n, err
}
