//go:build integration

package integration

import (
	"bufio"
	"fmt"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/replica"
)

func testGroupAdvice(t *testing.T, r *replica.Replica) {
	t.Helper()
	const join, relog = "not in the microk8s group", "log in again"
	stranger, newcomer := loggedIn(t, r, r.Nodes[0], replica.Guest), loggedIn(t, r, r.Nodes[0], replica.Newcomer)
	stranger.refused("no-access", "load", stranger.freshArchive()).wantStatus(1, join)
	said := newcomer.refused("no-access", "load", newcomer.freshArchive()).wantStatus(1, relog).stderr
	if strings.Contains(said, join) {
		t.Errorf("a user who is in the group is told to join it:\n%s", said)
	}
}

func testSudoPassword(t *testing.T, r *replica.Replica) {
	t.Helper()
	p := loggedIn(t, r, r.Nodes[0], replica.Careful)
	archive := p.freshArchive()
	p.refused("no-access", "load", archive)

	// sudo could ask on the terminal, but whoever redirected the streams may not be watching it.
	load := `"$` + lab.BinaryVariable + `" load ` + archive
	hidden, prompts := p.onTerminal(load + " </dev/null >hidden.log 2>&1")
	hidden.wantStatus(1)
	wantEqual(t, "the number of prompts with the streams redirected", prompts, 0)

	seen, prompts := p.onTerminal(load)
	wantText(t, seen.wantStatus(0).stdout, "loaded")
	wantEqual(t, "the number of prompts on a terminal", prompts, 1)
}

// onTerminal runs a command line on a terminal, and answers each of sudo's prompts.
func (p *project) onTerminal(line string) (ended outcome, prompts int) {
	p.t.Helper()
	cmd := p.program("script", "--quiet", "--return", "--command", line, "/dev/null")
	keyboard, err := cmd.StdinPipe()
	check(p.t, err)
	screen, err := cmd.StdoutPipe()
	check(p.t, err)
	check(p.t, cmd.Start())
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
	_ = cmd.Wait() // The status tells.
	return outcome{t: p.t, stdout: shown.String(), status: cmd.ProcessState.ExitCode()}, prompts
}
