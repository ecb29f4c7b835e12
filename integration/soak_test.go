//go:build integration && soak

package integration

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/lab/process"
)

// soak loads one tag on one node again and again, each time with a fault.
type soak struct {
	*project
	node      string
	temporary string
	ids       []string // Of the earlier builds.
	messages  []string // What the tag may print now.
}

// A fault strikes when -v reports the end of one of these steps.
var stages = []string{"detect", "connect", "probe", "fetch", "send", "name"}

func number(t *testing.T, variable string, otherwise int) int {
	t.Helper()
	value, err := strconv.Atoi(cmp.Or(os.Getenv(variable), strconv.Itoa(otherwise)))
	check(t, err)
	return value
}

// TestSoak is not parallel, since it disturbs a whole node. By default it has each fault once.
func TestSoak(t *testing.T) {
	all := faults()
	seed := uint64(number(t, "SOAK_SEED", 1))
	random := rand.New(rand.NewPCG(seed, seed))
	s := &soak{node: theLab.Cluster.Nodes[2], temporary: t.TempDir(), messages: []string{"round-start"}}
	s.project = newProject(t, s.messages[0]).with("TMPDIR=" + s.temporary)
	s.ids = append(s.ids, s.load("build", "--load", "--nodes", s.node).Images[0].ID)
	statuses := map[int]int{}
	for round := range number(t, "SOAK_ROUNDS", len(all)) {
		f, stage, delay := all[round%len(all)], stages[random.IntN(len(stages))], time.Duration(random.IntN(40))*time.Millisecond
		t.Run(fmt.Sprintf("%d %s after %s", round, f.name, stage), func(t *testing.T) {
			s.project = s.in(t)
			statuses[s.round(fmt.Sprint("round-", round), f, stage, delay)]++
		})
	}
	t.Logf("seed %d; the struck loads by exit status (-1 is a kill): %v", seed, statuses)
	check(t, theLab.Cluster.WaitReady(t.Context()))
}

func (s *soak) round(message string, f fault, stage string, delay time.Duration) (status int) {
	t := s.t
	s.say(message + "\n" + strings.Repeat(unique("padding"), 20_000))
	built := s.load("build").Images[0]
	s.messages = append(s.messages, message)
	cmd := s.command("load", "-v", "--nodes", s.node, "--stall-timeout=3s")
	strike, mend := f.arrange(s, cmd)
	result := runAndStrike(t, cmd, stage, func() {
		time.Sleep(delay)
		strike()
	})
	mend()

	switch printed, err := s.prints(s.fullName()); {
	case err != nil && (!f.removesOld || result.status == 0), err == nil && !slices.Contains(s.messages, printed):
		t.Errorf("the tag is broken: it prints %q, %v\n%s", printed, err, result.stderr)
	case result.status == 0 && !f.races && printed != message:
		t.Errorf("a false success: the tag prints %q\n%s", printed, result.stderr)
	}
	if !slices.Contains(f.statuses, result.status) || result.status > 0 && !strings.Contains(result.stderr, "devload: ") {
		t.Errorf("exit status %d, want one of %v with a message\n%s", result.status, f.statuses, result.stderr)
	}
	if result.status == 1 {
		wantText(t, result.stderr, f.says)
	}

	s.run("load", "--nodes", s.node)
	printed, err := s.prints(built.Ref)
	check(t, err)
	wantEqual(t, "the output after the next load", printed, message)
	s.messages, s.ids = []string{message}, append(s.ids, built.ID)
	s.wantNothingLeft()
	return result.status
}

// runAndStrike strikes at the stage, or not at all if the load ends before it.
func runAndStrike(t *testing.T, cmd *exec.Cmd, stage string, strike func()) outcome {
	t.Helper()
	stderr, err := cmd.StderrPipe()
	check(t, err)
	check(t, cmd.Start())
	hung := time.AfterFunc(2*time.Minute, func() { _ = cmd.Process.Kill() })
	var said bytes.Buffer
	for lines, struck := bufio.NewScanner(stderr), false; lines.Scan(); {
		if fmt.Fprintln(&said, lines.Text()); !struck && strings.HasPrefix(lines.Text(), stage+" ") {
			struck = true
			strike()
		}
	}
	if _ = cmd.Wait(); !hung.Stop() {
		t.Errorf("the load hung:\n%s", &said)
	}
	return outcome{t: t, stderr: said.String(), status: cmd.ProcessState.ExitCode()}
}

// prints runs the image that CRI has under a name, from the layers that are unpacked.
func (s *soak) prints(name string) (string, error) {
	return process.Output(theLab.Cluster.OnNode(s.t.Context(), s.node, "sh", "-ec",
		`id=$(crictl inspecti -o go-template --template '{{.status.id}}' "$0"); ctr -n k8s.io run --rm "$id" "$1" head -n 1 /message.txt`, name, unique("soak")))
}

func (s *soak) wantNothingLeft() {
	files, err := os.ReadDir(s.temporary)
	check(s.t, err)
	wantEqual(s.t, "the temporary files", len(files), 0)
	eventually(s.t, func() error {
		// A lease whose holder died with containerd expires by itself.
		left := onNode(s.t, s.node, "ps -e -o args= | grep -E '^(sh$|.*ctr .*import)' | grep -v grep; ctr -n k8s.io leases ls | grep -E '^[0-9]+-' | grep -v gc.expire; true")
		if left != "" {
			return fmt.Errorf("left on the node:\n%s", left)
		}
		return nil
	})
}
