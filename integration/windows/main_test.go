//go:build wine

package windows

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab/relay"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/wine"
)

var fetchOnly = flag.Bool("fetch", false, "only fetch Wine and Go for Windows; use it outside the lab")

// All tests share these.
var (
	machine *wine.Machine
	// engineAddress is the HOST:PORT on loopback of the lab's engine, behind the named pipe.
	engineAddress string
)

const devloadProgram = `C:\Program Files\devload\devload.exe`

func TestMain(m *testing.M) {
	flag.Parse()
	if err := runSuite(context.Background(), m); err != nil {
		log.Fatal(err)
	}
}

func runSuite(ctx context.Context, m *testing.M) error {
	host, err := lab.NewHost(ctx, log.New(os.Stderr, "lab: ", 0))
	if err != nil {
		return err
	}
	if *fetchOnly {
		_, err := host.FetchWindows(ctx)
		return err
	}
	harness.Lab, err = lab.Current()
	if err != nil {
		return err
	}
	parts, err := host.FetchWindows(ctx)
	if err != nil {
		return err
	}
	machine, err = wine.Start(ctx, harness.Lab, parts)
	if err != nil {
		return err
	}
	return errors.Join(runOnMachine(ctx, m), machine.Stop())
}

// runOnMachine sets the machine up as a user of Docker Desktop and kind has it, and runs the tests.
func runOnMachine(ctx context.Context, m *testing.M) error {
	if err := copyToMachine(os.Getenv(lab.BinaryVariable), devloadProgram); err != nil {
		return err
	}
	if err := copyToMachine(harness.Lab.Cluster.Kubeconfig, wine.Profile+`\.kube\config`); err != nil {
		return err
	}
	address, stopRelay, err := serveOnLoopback(ctx, &harness.Lab.Engine)
	if err != nil {
		return err
	}
	defer stopRelay()
	engineAddress = address
	stopPipe, err := startFake(ctx, "enginepipe", `\\.\pipe\docker_engine`, engineAddress)
	if err != nil {
		return err
	}
	defer stopPipe()
	m.Run() // The testing package exits with its result.
	return nil
}

// serveOnLoopback passes TCP connections on to an engine's Unix socket, which Wine cannot open.
func serveOnLoopback(ctx context.Context, engine *lab.Engine) (address string, stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	return listener.Addr().String(), relay.Start(ctx, listener, engine.Host).Stop, nil
}

func copyToMachine(labPath, windowsPath string) error {
	content, err := os.ReadFile(labPath)
	if err != nil {
		return err
	}
	return writeOnMachine(windowsPath, content)
}

func writeOnMachine(windowsPath string, content []byte) error {
	path := machine.Path(windowsPath)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o755)
}
