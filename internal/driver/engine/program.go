package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/devload/devload/internal/base/program"
)

const (
	// queryTimeout bounds a command that only looks something up.
	queryTimeout = time.Minute
	// exitGrace is how long a wrapper's ssh may hold the output open after the wrapper has ended.
	exitGrace = 3 * time.Second
)

func isInstalled(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}

// isVisible reports whether the path exists and this user may examine it.
func isVisible(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// query returns the output of a command that looks something up. Its error is what the command said last.
func query(ctx context.Context, words ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, queryTimeout, fmt.Errorf("no answer in %s", queryTimeout))
	defer cancel()
	var stdout bytes.Buffer
	stderr, err := program.Run(ctx, words, &stdout, exitGrace)
	if err != nil {
		// Rancher Desktop's nerdctl says on standard output that it is not running.
		return nil, commandError(ctx, err, cmp.Or(stderr, stdout.String()))
	}
	return stdout.Bytes(), nil
}

func commandError(ctx context.Context, err error, printed string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if message := lastMessage(printed); message != "" {
		return errors.New(message)
	}
	return err
}

// loggedMessage matches a line of logrus, which nerdctl, Finch, colima and Lima all write.
var loggedMessage = regexp.MustCompile(`level=\w+ msg=("(?:[^"\\]|\\.)*")`)

// lastMessage returns the last line that says something. It skips a wrapper's own "exit status 1".
func lastMessage(output string) string {
	for _, line := range slices.Backward(strings.Split(output, "\n")) {
		if match := loggedMessage.FindStringSubmatch(line); match != nil {
			line, _ = strconv.Unquote(match[1]) // A line that is not understood is skipped.
		}
		line = strings.Join(strings.Fields(line), " ")
		if line != "" && !strings.HasPrefix(line, "exit status") {
			return line
		}
	}
	return ""
}
