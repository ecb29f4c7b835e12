// Command devload builds images and loads them into a development cluster.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/devload/devload/internal/cli"
)

func main() {
	if os.Getenv("GOGC") == "" {
		paceCollector()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	// A terminal that closes may send SIGHUP twice, so a second one must not end the clean-up. nohup's choice stands.
	if !signal.Ignored(syscall.SIGHUP) {
		ctx, _ = signal.NotifyContext(ctx, syscall.SIGHUP) // It lasts as long as the process.
	}
	os.Exit(cli.Run(ctx, cli.Arguments(os.Args), cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}
