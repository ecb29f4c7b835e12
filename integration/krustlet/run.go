package krustlet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
	corev1 "k8s.io/api/core/v1"
)

// Run runs a core module as the container, with both of its streams to output.
// The arguments get no program name in front, and the command is not used.
//
// As in krustlet, only a return from _start is a success. A module that calls
// proc_exit, as every Go program does, ends in a *sys.ExitError, also for code 0.
func Run(ctx context.Context, module []byte, container corev1.Container, output io.Writer) error {
	// For programs this short, compiling takes longer than interpreting.
	runtime := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfigInterpreter().WithCloseOnContextDone(true))
	defer runtime.Close(ctx)
	if _, err := wasi_snapshot_preview1.Instantiate(ctx, runtime); err != nil {
		return err
	}
	config := wazero.NewModuleConfig().WithStartFunctions().WithArgs(container.Args...).
		WithStdout(output).WithStderr(output).
		WithSysWalltime().WithSysNanotime().WithSysNanosleep().WithRandSource(rand.Reader)
	for _, variable := range container.Env {
		config = config.WithEnv(variable.Name, variable.Value)
	}
	instance, err := runtime.InstantiateWithConfig(ctx, module, config)
	if err != nil {
		return fmt.Errorf("unable to create module: %w", err)
	}
	start := instance.ExportedFunction("_start")
	if start == nil {
		return errors.New("the module does not export _start")
	}
	if _, err := start.Call(ctx); err != nil {
		return fmt.Errorf("unable to run module: %w", err)
	}
	return nil
}
