// Command suites selects and runs the test packages of integration/suites. The Makefile starts it in the checkout.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/devload/devload/integration/runner"
)

const usage = `usage:
  suites [-run REGEXP] [-slow] list                      print the packages that have such tests
  suites [-run REGEXP] [-slow] [-parallel N] run DIR FLAG...
                                                         run them from DIR, where go test -c has put them

  -run REGEXP   select tests as go test does, slow or not; without it, slow tests are left out
  -slow         select only slow tests`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout io.Writer) error {
	flags := flag.NewFlagSet("suites", flag.ContinueOnError)
	pattern := flags.String("run", "", "the tests to run, as for go test")
	onlySlow := flags.Bool("slow", false, "run only slow tests")
	parallel := flags.Int("parallel", 3, "how many tests run at once")
	if err := flags.Parse(args); err != nil {
		return err
	}
	dirs, testFlags, err := choose(*pattern, *onlySlow)
	if err != nil {
		return err
	}
	switch {
	case flags.Arg(0) == "list":
		fmt.Fprintln(stdout, "./"+strings.Join(dirs, " ./"))
		return nil
	case flags.Arg(0) == "run" && flags.NArg() > 1:
		programs, err := filepath.Abs(flags.Arg(1))
		if err != nil {
			return err
		}
		testFlags = append(testFlags, "-test.v", fmt.Sprint("-test.parallel=", *parallel))
		var suites []runner.Suite
		for _, dir := range dirs {
			program := filepath.Join(programs, filepath.Base(dir)+".test")
			command := slices.Concat([]string{program}, testFlags, flags.Args()[2:])
			suites = append(suites, runner.Suite{Dir: dir, Command: command})
		}
		return runner.Run(ctx, suites, *parallel, stdout)
	}
	return errors.New(usage)
}

// choose returns the suites that have wanted tests, and the flags that select those tests.
func choose(pattern string, onlySlow bool) (dirs, testFlags []string, err error) {
	all, err := runner.Find("integration/suites")
	if err != nil {
		return nil, nil, err
	}
	tests, err := runner.Matching(all, pattern)
	if err != nil {
		return nil, nil, err
	}
	testFlags = []string{"-test.run=" + pattern}
	switch {
	case onlySlow:
		var others []string
		for _, test := range tests {
			if !test.Slow {
				others = append(others, test.Name)
			}
		}
		testFlags = append(testFlags, "-test.skip=^("+strings.Join(others, "|")+")$")
		tests = slices.DeleteFunc(tests, func(test runner.Test) bool { return !test.Slow })
	case pattern == "":
		testFlags = append(testFlags, "-test.short")
		tests = slices.DeleteFunc(tests, func(test runner.Test) bool { return test.Slow })
	}
	for _, test := range tests {
		dirs = append(dirs, test.Dir)
	}
	if len(dirs) == 0 {
		return nil, nil, fmt.Errorf("no integration test matches %q", pattern)
	}
	return slices.Compact(dirs), testFlags, nil
}
