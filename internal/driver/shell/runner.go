package shell

import (
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
)

// Runner runs scripts on a node. A *Shell is one.
type Runner interface {
	Run(ctx context.Context, script Script) ([]byte, error)
	Feed(ctx context.Context, script Script, input func(io.Writer) error) ([]byte, error)
}

// Run runs one script on a node, and returns its standard output.
type Run = func(Script) ([]byte, error)

// Bind returns the Run that runs its scripts with this context.
func Bind(ctx context.Context, runner Runner) Run {
	return func(script Script) ([]byte, error) { return runner.Run(ctx, script) }
}

// IsExit reports whether err means that a script ran and failed. It is false if the connection failed.
func IsExit(err error) bool {
	_, ran := errors.AsType[*ExitError](err)
	return ran
}

var logPrefix = regexp.MustCompile(`^(ctr: |time="[^"]*" level=\w+ msg=|FATA\[\d+\] )`)

// LastLine shortens a script's failure to the last line that it printed. The lines before that are warnings.
func LastLine(err error) error {
	exit, ran := errors.AsType[*ExitError](err)
	if !ran || exit.Stderr == "" {
		return err
	}
	last := exit.Stderr[strings.LastIndexByte(exit.Stderr, '\n')+1:]
	return &ExitError{Status: exit.Status, Stderr: logPrefix.ReplaceAllString(last, "")}
}

// FirstAnswer runs the scripts in turn, and returns the output of the first that succeeds.
func FirstAnswer(run Run, scripts []Script) (output []byte, answered bool) {
	for _, script := range scripts {
		output, err := run(script)
		if err == nil {
			return output, true
		}
	}
	return nil, false
}
