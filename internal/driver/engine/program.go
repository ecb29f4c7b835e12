package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// queryTimeout bounds a command that only looks something up.
const queryTimeout = time.Minute

func isInstalled(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

// isVisible is false of a path that this user may not examine, since it is then of no use.
func isVisible(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// query returns the output of a command that looks something up. Its error is what the command said last.
func query(ctx context.Context, words ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, queryTimeout, fmt.Errorf("no answer in %s", queryTimeout))
	defer cancel()
	var stdout bytes.Buffer
	stderr, err := runTo(ctx, &stdout, words)
	if err != nil {
		// Rancher Desktop's nerdctl says on standard output that it is not running.
		return nil, commandError(ctx, err, cmp.Or(stderr, stdout.String()))
	}
	return stdout.Bytes(), nil
}

func runTo(ctx context.Context, stdout io.Writer, words []string) (stderr string, err error) {
	var said strings.Builder
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Stdout = stdout
	cmd.Stderr = &said
	cmd.WaitDelay = 3 * time.Second // A wrapper's ssh may outlive it, and hold its output open.
	err = cmd.Run()
	if errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	}
	return said.String(), err
}

func commandError(ctx context.Context, err error, said string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if message := lastMessage(said); message != "" {
		return errors.New(message)
	}
	return err
}

// loggedMessage matches a line of logrus, which nerdctl, Finch, colima and Lima all write.
var loggedMessage = regexp.MustCompile(`level=\w+ msg=("(?:[^"\\]|\\.)*")`)

// lastMessage passes over a wrapper's report that the program inside it has failed.
func lastMessage(output string) string {
	for _, line := range slices.Backward(strings.Split(output, "\n")) {
		if match := loggedMessage.FindStringSubmatch(line); match != nil {
			line, _ = strconv.Unquote(match[1]) // A line that is not understood is passed over.
		}
		line = strings.Join(strings.Fields(line), " ")
		if line != "" && !strings.HasPrefix(line, "exit status") {
			return line
		}
	}
	return ""
}
