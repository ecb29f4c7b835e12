//go:build wine

package windows

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/wine"
)

var fetchOnly = flag.Bool("fetch", false, "only fetch Wine and Go for Windows; use it outside the lab")

// All tests share these.
var (
	theLab  *lab.Lab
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
	theLab, err = lab.Current()
	if err != nil {
		return err
	}
	parts, err := host.FetchWindows(ctx)
	if err != nil {
		return err
	}
	machine, err = wine.Start(ctx, theLab, parts)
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
	if err := copyToMachine(theLab.Cluster.Kubeconfig, wine.Profile+`\.kube\config`); err != nil {
		return err
	}
	listener, err := serveOnLoopback(&theLab.Engine)
	if err != nil {
		return err
	}
	defer listener.Close()
	engineAddress = listener.Addr().String()
	stopPipe, err := startStandIn(ctx, "enginepipe", `\\.\pipe\docker_engine`, engineAddress)
	if err != nil {
		return err
	}
	defer stopPipe()
	m.Run() // The testing package exits with its result.
	return nil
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
