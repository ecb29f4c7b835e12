//go:build integration

package soak

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/lab/replica"
)

// soak loads one tag on one node again and again, each time with a fault.
type soak struct {
	*harness.Project
	node, container string
	flags           []string
	temporary       string
	ids             []string // Of the earlier builds.
	messages        []string // What the tag may print now.
	wantFiles       string   // The sum of the large layer's files, in a soak of copies.

	rounds, deltaRounds      int
	copyRounds, mendedRounds int
}

// blow is one round's fault, and the moment at which it strikes.
type blow struct {
	fault
	stage string // It strikes this long after -v has reported the end of that step.
	delay time.Duration
	byCtr bool // The node has no perl, and so gets no tunnel.
	delta bool // The edit is in a large layer, so the load sends a delta.
}

func (b blow) String() string {
	driver := "tunnel"
	if b.byCtr {
		driver = "ctr"
	}
	if b.delta {
		driver += " with a delta"
	}
	return fmt.Sprintf("%s after %s by %s", b.name, b.stage, driver)
}

// moments lists each stage of each kind of load.
func moments() []blow {
	var all []blow
	for _, stage := range []string{"detect", "connect", "probe", "fetch", "compare", "send", "name"} {
		for _, byCtr := range []bool{false, true} {
			all = append(all, blow{stage: stage, byCtr: byCtr, delta: true})
			if stage != "compare" {
				all = append(all, blow{stage: stage, byCtr: byCtr})
			}
		}
	}
	return all
}

// blows goes through the faults in turn, and gives each every moment before it repeats one.
func blows(seed uint64, all []fault, rounds int) (list []blow) {
	random := rand.New(rand.NewPCG(seed, seed))
	left := make([][]int, len(all))
	for round := range rounds {
		turn := round % len(all)
		if len(left[turn]) == 0 {
			left[turn] = random.Perm(len(moments()))
		}
		drawn := moments()[left[turn][0]]
		left[turn] = left[turn][1:]
		drawn.fault = all[turn]
		drawn.delay = time.Duration(random.IntN(30) * random.IntN(2) * int(time.Millisecond))
		list = append(list, drawn)
	}
	return list
}

// TestSoak is not parallel, since it disturbs a whole node. By default it has each fault once.
func TestSoak(t *testing.T) {
	harness.Slow(t)
	all, node := faults(), harness.Lab.Cluster.Nodes[2]
	seed, rounds := harness.EnvNumber(t, "SOAK_SEED", 1), harness.EnvNumber(t, "SOAK_ROUNDS", len(all))
	// Loads that send a delta have a project of their own. The key of these maps is blow.delta.
	near, far := map[bool]*soak{}, map[bool]*soak{}
	for _, delta := range []bool{false, true} {
		near[delta] = newSoak(soakProject(t, delta), node, node)
	}
	if rounds > len(all) { // A short soak leaves SSH to TestFaultsBySSH.
		all = append(all, stalledLink)
		r := harness.StartReplica(t, replica.Options{Product: replica.Kubeadm})
		for delta := range near {
			far[delta] = soakBySSH(soakProject(t, delta), r)
		}
	}
	statuses := map[string]map[int]int{}
	for round, b := range blows(uint64(seed), all, rounds) {
		s := near[b.delta]
		if b.name == stalledLink.name {
			s = far[b.delta]
		}
		if statuses[b.name] == nil {
			statuses[b.name] = map[int]int{}
		}
		t.Run(fmt.Sprint(round, " ", b), func(t *testing.T) { statuses[b.name][s.round(t, b)]++ })
	}
	t.Logf("seed %d; the struck loads by exit status (-1 is a kill): %v", seed, statuses)
	largeRounds, deltaRounds := near[true].rounds, near[true].deltaRounds
	t.Logf("%d of %d rounds with an edit in a large layer ended on a snapshot from a delta", deltaRounds, largeRounds)
	if deltaRounds < largeRounds/2 {
		t.Error("too few loads sent a delta")
	}
	harness.Check(t, harness.Lab.Cluster.WaitReady(t.Context()))
}

func TestFaultsBySSH(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	r := harness.StartReplica(t, replica.Options{
		Product: replica.Unbranded, Nodes: []replica.NodeOptions{{Runtime: replica.Containerd17}},
	})
	s := soakBySSH(soakProject(t, false), r)
	s.round(t, blow{fault: interrupt, stage: "send"})
	for range 3 { // A load can be over before the fault strikes.
		if s.round(t, blow{fault: stalledLink, stage: "connect"}) == 1 {
			return
		}
	}
	t.Error("no load noticed its stalled link")
}

// soakProject has three layers. With delta, the message lies in one that is large enough for a delta.
func soakProject(t *testing.T, delta bool) *harness.Project {
	t.Helper()
	p := harness.NewProject(t, "")
	if delta {
		p.Write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY dependencies /\nCOPY assets message.txt /\n")
		p.Write("assets", harness.Noise(100_000)+strings.Repeat(" ", 2_000_000))
	}
	return p
}

func soakBySSH(p *harness.Project, r *replica.Replica) *soak {
	return newSoak(p.With(r.Environment()...), r.Nodes[0].Name, r.Nodes[0].Container, harness.BySSH.Flags(r)...)
}

func newSoak(p *harness.Project, node, container string, flags ...string) *soak {
	s := &soak{
		node: node, container: container, flags: append(flags, "--nodes", node),
		temporary: p.T.TempDir(), messages: []string{"start"},
	}
	s.Project = p.With("TMPDIR=" + s.temporary)
	s.Say(s.messages[0])
	s.ids = []string{s.Load(append([]string{"build", "--load"}, s.flags...)...).Images[0].ID}
	return s
}

func (s *soak) round(t *testing.T, b blow) (status int) {
	t.Helper()
	s.Project = s.In(t)
	message := harness.Unique("round")
	s.Say(message + "\n" + strings.Repeat(harness.Unique("padding"), 20_000))
	built := s.Load("build").Images[0]
	s.messages = append(s.messages, message)
	if b.byCtr {
		harness.HidePerl(t, s.container)
	}
	cmd := s.Command(append([]string{"load", "-v"}, s.flags...)...)
	strike, mend := b.arrange(s, cmd)
	result := b.run(t, cmd, strike)
	mend()

	switch printed, err := s.prints(s.FullName()); {
	case err != nil && (!b.removesOld || result.Status == 0), err == nil && !slices.Contains(s.messages, printed):
		t.Errorf("the tag is broken: it prints %q, %v\n%s", printed, err, result.Stderr)
	case result.Status == 0 && !b.races && printed != message:
		t.Errorf("a false success: the tag prints %q\n%s", printed, result.Stderr)
	}
	if !slices.Contains(b.statuses, result.Status) ||
		result.Status > 0 && !strings.Contains(result.Stderr, "devload: ") {
		t.Errorf("exit status %d, want one of %v with a message\n%s", result.Status, b.statuses, result.Stderr)
	}
	if result.Status == 1 {
		harness.WantText(t, result.Stderr, b.says)
	}

	s.Run(append([]string{"load"}, s.flags...)...)
	printed, err := s.prints(s.FullName())
	harness.Check(t, err)
	harness.WantEqual(t, "the output after the next load", printed, message)
	s.messages, s.ids = []string{message}, append(s.ids, built.ID)
	// A ctr that dies with its node leaves its lease. If it was bringing a delta, the load goes on with the layer.
	ctrFailed := b.byCtr && (result.Status != 0 || strings.Contains(result.Stderr, "apply a delta"))
	wasCutOff := b.cutsOff || ctrFailed
	s.wantNothingLeft(cmd.Process.Pid, wasCutOff)
	s.rounds++
	if strings.Contains(result.Stderr, "\nhelper ") {
		s.copyRounds++
	}
	if strings.Contains(result.Stderr, "loading again") {
		s.mendedRounds++
	}
	if b.delta {
		s.checkDeltas(wasCutOff)
	}
	return result.Status
}

// run holds the load still while the fault strikes, which takes longer than most steps do.
func (b blow) run(t *testing.T, cmd *exec.Cmd, strike func()) harness.Outcome {
	t.Helper()
	stderr, err := cmd.StderrPipe()
	harness.Check(t, err)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	harness.Check(t, cmd.Start())
	hung := time.AfterFunc(2*time.Minute, func() { _ = cmd.Process.Kill() })
	var said bytes.Buffer
	for lines, struck := bufio.NewScanner(stderr), false; lines.Scan(); {
		fmt.Fprintln(&said, lines.Text())
		if !struck && strings.HasPrefix(lines.Text(), b.stage+" ") {
			struck = true
			time.Sleep(b.delay)
			_ = cmd.Process.Signal(syscall.SIGSTOP) // It may have ended.
			strike()
			_ = cmd.Process.Signal(syscall.SIGCONT)
		}
	}
	_ = cmd.Wait()
	if !hung.Stop() {
		t.Errorf("the load hung:\n%s", &said)
	}
	return harness.Outcome{T: t, Stderr: said.String(), Status: cmd.ProcessState.ExitCode()}
}

func (s *soak) onNode(script string) string { return harness.OnNode(s.T, s.container, script) }

// runImage has the container write to a file, since on a busy machine the output of a short one can get lost.
const runImage = `id=$(crictl inspecti -o go-template --template '{{.status.id}}' "$0")
ctr -n k8s.io run --rm --mount type=bind,src=/tmp,dst=/out,options=bind "$id" "$1" \
	sh -c "head -n 1 /message.txt >/out/$1"
cat "/tmp/$1"
rm "/tmp/$1"`

// prints runs the image that CRI has under a name.
func (s *soak) prints(name string) (string, error) {
	run := func() (string, error) {
		command := []string{"exec", s.container, "sh", "-ec", runImage, name, harness.Unique("soak")}
		return process.Output(harness.Lab.Engine.Docker(s.T.Context(), command...))
	}
	printed, err := run()
	// Killed while it makes a snapshot, containerd trips once over that folder, and removes it.
	// A kubelet tries again too.
	if err != nil && strings.Contains(err.Error(), "failed to rename") {
		return run()
	}
	return printed, err
}

// wantNothingLeft lets a load that was cut off from its node leave a lease, if that expires.
func (s *soak) wantNothingLeft(processGroup int, cutOff bool) {
	files, err := os.ReadDir(s.temporary)
	harness.Check(s.T, err)
	harness.WantEqual(s.T, "the temporary files", len(files), 0)
	leases := "ctr -n k8s.io leases ls | grep -E '^([0-9]+|devload)-'"
	if cutOff {
		leases += " | grep gc.expire | cut -d ' ' -f 1 | xargs -r ctr -n k8s.io leases rm; " + leases
	}
	harness.Eventually(s.T, func() error {
		if err := syscall.Kill(-processGroup, 0); !errors.Is(err, syscall.ESRCH) {
			return errors.New("a child process is left")
		}
		left := s.onNode("ps -e -o args= | grep -E '^(sh$|.*ctr .*import|.*perl -e)' | " +
			"grep -v grep; " + leases + "; true")
		if left != "" {
			return fmt.Errorf("left on the node:\n%s", left)
		}
		return nil
	})
}
