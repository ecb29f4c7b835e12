//go:build linux

// Command bench times devload beside its peers, inside a lab of its own.
// `make bench` starts it, and docs/benchmarks.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	names := flag.String("cases", "", "the rows to measure, separated by commas; all by default")
	rounds := flag.Int("rounds", 5, "timed runs of each side of a row")
	checkOnly := flag.Bool("check", false, "only check the other flags, which needs no lab")
	flag.Parse()
	progress := log.New(os.Stderr, "bench: ", 0)

	selected, err := selectCases(*names)
	if *rounds < 1 {
		err = errors.Join(err, fmt.Errorf("%d rounds measure nothing; give 1 or more", *rounds))
	}
	if err != nil {
		progress.Print(err)
		os.Exit(2)
	}
	if *checkOnly {
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, selected, *rounds, os.Stdout, progress)
	stop()
	if err != nil {
		progress.Print(err)
		os.Exit(1)
	}
}

// run prints the rows that could be measured, and returns what failed in the others.
func run(ctx context.Context, selected []benchCase, rounds int, stdout io.Writer, progress *log.Logger) error {
	bench, err := newRig(ctx, progress)
	if err != nil {
		return err
	}
	setting, err := bench.describe(ctx)
	if err != nil {
		return err
	}
	var (
		rows     []row
		failures []error
	)
	for _, c := range selected {
		measured, err := bench.measure(ctx, c, rounds)
		if err != nil {
			failures = append(failures, fmt.Errorf("case %s: %w", c.name, err))
			if ctx.Err() != nil {
				break
			}
			continue
		}
		rows = append(rows, measured)
	}
	fmt.Fprintf(stdout, "%s Timed runs of each side: %d.\n\n%s", setting, rounds, table(rows))
	return errors.Join(failures...)
}
