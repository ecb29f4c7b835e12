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
	"strings"
	"syscall"
)

func main() {
	names := flag.String("cases", "", "the rows to measure, separated by commas; all by default")
	rounds := flag.Int("rounds", 5, "timed runs of each side of a row")
	chartFile := flag.String("chart", "", "an SVG file to draw the main rows in")
	baseline := flag.String("baseline", "", "another build of devload, to take the place of the peer in the main cases")
	checkOnly := flag.Bool("check", false, "only check the other flags, which needs no lab")
	flag.Parse()
	progress := log.New(os.Stderr, "bench: ", 0)

	selected, err := selectCases(*names)
	if *rounds < 1 {
		err = errors.Join(err, fmt.Errorf("%d rounds measure nothing; give 1 or more", *rounds))
	}
	if *chartFile != "" && err == nil && len(chartedNames(selected)) == 0 {
		err = fmt.Errorf("the chart would be empty; add one of %s", strings.Join(chartedNames(cases), ", "))
	}
	if *chartFile != "" && *baseline != "" {
		err = errors.Join(err, errors.New("the chart shows other tools, and no baseline; choose cases, or no chart"))
	}
	if err != nil {
		progress.Print(err)
		os.Exit(2)
	}
	if *checkOnly {
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, settings{selected, *rounds, *chartFile, *baseline}, os.Stdout, progress)
	stop()
	if err != nil {
		progress.Print(err)
		os.Exit(1)
	}
}

// settings are the values of the flags.
type settings struct {
	cases     []benchCase
	rounds    int
	chartFile string
	baseline  string
}

// run prints the rows that could be measured, and returns what failed in the others.
func run(ctx context.Context, asked settings, stdout io.Writer, progress *log.Logger) error {
	selected, chartFile := asked.cases, asked.chartFile
	bench, err := newRig(ctx, asked, progress)
	if err != nil {
		return err
	}
	setting, err := bench.describe(ctx)
	if err != nil {
		return err
	}
	var failures []error
	for _, c := range selected {
		if err := bench.measure(ctx, c); err != nil {
			progress.Printf("%s: failed: %v", c.name, err)
			failures = append(failures, fmt.Errorf("case %s: %w", c.name, err))
		}
		if ctx.Err() != nil {
			failures = append(failures, context.Cause(ctx))
			break
		}
		// Drawn as soon as it is whole, so that a later interrupt does not lose it.
		if rows := chartRows(selected, bench.rows); chartFile != "" && c.charted && rows != nil {
			progress.Printf("drawing %s", chartFile)
			failures = append(failures, os.WriteFile(chartFile, []byte(chart(rows, setting)), 0o644))
		}
	}
	fmt.Fprintf(stdout, "%s\n\n%s", setting, table(bench.rows))
	return errors.Join(failures...)
}
