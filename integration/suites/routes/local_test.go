//go:build integration

package routes

import (
	"bufio"
	"fmt"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/replica"
)

func testGroupAdvice(t *testing.T, r *replica.Replica) {
	t.Helper()
	const join, relog = "not in the microk8s group", "log in again"
	stranger, newcomer := loggedIn(t, r, r.Nodes[0], replica.Guest), loggedIn(t, r, r.Nodes[0], replica.Newcomer)
	stranger.Refused("no-access", "load", stranger.FreshArchive()).WantStatus(1, join)
	said := newcomer.Refused("no-access", "load", newcomer.FreshArchive()).WantStatus(1, relog).Stderr
	if strings.Contains(said, join) {
		t.Errorf("a user who is in the group is told to join it:\n%s", said)
	}
}

func testSudoPassword(t *testing.T, r *replica.Replica) {
	t.Helper()
	p := loggedIn(t, r, r.Nodes[0], replica.Careful)
	archive := p.FreshArchive()
	p.Refused("no-access", "load", archive)

	// sudo could ask on the terminal, but whoever redirected the streams may not be watching it.
	load := `"$` + lab.BinaryVariable + `" load ` + archive
	hidden, prompts := onTerminal(p, load+" </dev/null >hidden.log 2>&1")
	hidden.WantStatus(1)
	harness.WantEqual(t, "the number of prompts with the streams redirected", prompts, 0)

	seen, prompts := onTerminal(p, load)
	harness.WantText(t, seen.WantStatus(0).Stdout, "loaded")
	harness.WantEqual(t, "the number of prompts on a terminal", prompts, 1)
}

// onTerminal runs a command line on a terminal, and answers each of sudo's prompts.
func onTerminal(p *harness.Project, line string) (ended harness.Outcome, prompts int) {
	p.T.Helper()
	cmd := p.Program("script", "--quiet", "--return", "--command", line, "/dev/null")
	keyboard, err := cmd.StdinPipe()
	harness.Check(p.T, err)
	screen, err := cmd.StdoutPipe()
	harness.Check(p.T, err)
	harness.Check(p.T, cmd.Start())
	var shown strings.Builder
	for reader := bufio.NewReader(screen); err == nil; {
		var text string
		text, err = reader.ReadString(':')
		shown.WriteString(text)
		if strings.HasSuffix(text, "password for "+string(replica.Careful)+":") {
			prompts++
			fmt.Fprintln(keyboard, replica.Password)
		}
	}
	_ = cmd.Wait() // The caller checks the exit status.
	return harness.Outcome{T: p.T, Stdout: shown.String(), Status: cmd.ProcessState.ExitCode()}, prompts
}
