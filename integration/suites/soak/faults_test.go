//go:build integration

package soak

import (
	"net"
	"os/exec"
	"strings"
	"syscall"

	"github.com/devload/devload/integration/lab/relay"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab/process"
)

// fault is one thing that goes wrong during a load.
type fault struct {
	name     string
	statuses []int  // The load may end with these: it can be over before the fault strikes.
	says     string // Part of the message of status 1.
	// arrange may change the command. It returns the fault itself, and what undoes it once the load has ended.
	arrange    func(s *soak, load *exec.Cmd) (strike, mend func())
	removesOld bool
	races      bool
	cutsOff    bool // The load cannot tidy up on the node.
}

func nothing() {}

var (
	success   = []int{0}
	either    = []int{0, 1}
	interrupt = fault{name: "SIGINT", statuses: []int{0, 130}, arrange: signal(syscall.SIGINT)}
)

func faults() []fault {
	return []fault{
		interrupt,
		{name: "SIGHUP", statuses: []int{0, 130}, arrange: signal(syscall.SIGHUP)},
		{name: "SIGKILL", statuses: []int{0, -1}, arrange: signal(syscall.SIGKILL), cutsOff: true},
		{name: "node frozen", statuses: either, says: "on lab-", arrange: freezeNode, cutsOff: true},
		{name: "containerd restarted", statuses: either, says: "on lab-", arrange: restartContainerd, cutsOff: true},
		{name: "node's disk full", statuses: either, says: "on lab-", arrange: fillNodeDisk},
		{name: "host's disk full", statuses: []int{1}, says: "TMPDIR", arrange: fillHostDisk},
		{name: "engine dies", statuses: either, says: "engine", arrange: cutEngine},
		{name: "layers collected", statuses: success, arrange: collectLayers, removesOld: true},
		{
			name: "corrupt blob", statuses: either, says: "corrupt",
			arrange: damageTopLayer("printf damage | dd of=$0 bs=1 seek=100 conv=notrunc"),
		},
		{
			name: "truncated blob", statuses: either, says: "save the image again",
			arrange: damageTopLayer("truncate --size=100 $0"),
		},
		{name: "seven rivals", statuses: either, says: ":devload-", arrange: startRivals, races: true},
		{name: "node stopped", statuses: either, says: "on lab-", arrange: stopNode, cutsOff: true},
		{name: "node restarted", statuses: either, says: "on lab-", arrange: restartNode},
		{name: "prune within a step", statuses: success, arrange: pruneOfTheWantedBuild(withinAStep)},
		{name: "prune beside it", statuses: success, arrange: pruneOfTheWantedBuild(besideTheLoad)},
		{name: "prune that ends later", statuses: success, arrange: pruneOfTheWantedBuild(afterTheLoad)},
		{name: "prune of the new build", statuses: success, arrange: pruneOfTheNewBuild},
		{name: "slow base for another node", statuses: success, arrange: slowBase},
		busyAPI,
		resetAPI,
		slowAPI,
	}
}

// stalledLink needs a node that is reached by SSH.
var stalledLink = fault{
	name: "SSH link stalled", statuses: either, says: "no progress", cutsOff: true,
	arrange: func(s *soak, load *exec.Cmd) (strike, mend func()) {
		const rule = " INPUT -p tcp --dport 22 -j DROP"
		load.Args = append(load.Args, "--stall-timeout=4s") // Less than ssh's own patience.
		return func() { s.onNode("iptables -I" + rule) }, func() { s.onNode("iptables -D" + rule) }
	},
}

// signal goes to the load and its children, as from a terminal.
func signal(which syscall.Signal) func(*soak, *exec.Cmd) (strike, mend func()) {
	return func(_ *soak, load *exec.Cmd) (strike, mend func()) {
		return func() { _ = syscall.Kill(-load.Process.Pid, which) }, nothing // It may have ended.
	}
}

func (s *soak) awaitRuntime() {
	harness.Eventually(s.T, func() error {
		return process.Run(harness.Lab.Cluster.OnNode(s.T.Context(), s.container, "crictl", "imagefsinfo"))
	})
}

func freezeNode(s *soak, load *exec.Cmd) (strike, mend func()) {
	load.Args = append(load.Args, "--stall-timeout=2s")
	return func() { harness.Docker(s.T, "pause", s.container) }, func() {
		// The load may have ended before its stage.
		_ = process.Run(harness.Lab.Engine.Docker(s.T.Context(), "unpause", s.container))
	}
}

func stopNode(s *soak, _ *exec.Cmd) (strike, mend func()) {
	return func() { harness.Docker(s.T, "kill", s.container) }, func() {
		harness.Docker(s.T, "start", s.container)
		s.awaitRuntime()
	}
}

// restartNode lets the load resume only when the node is back. restartContainerd does not wait.
func restartNode(s *soak, load *exec.Cmd) (strike, mend func()) {
	stop, start := stopNode(s, load)
	return func() {
		stop()
		start()
	}, nothing
}

// restartContainerd relies on the node to start it again.
func restartContainerd(s *soak, _ *exec.Cmd) (strike, mend func()) {
	return func() { s.onNode("kill -KILL $(pidof containerd)") }, s.awaitRuntime
}

func fillNodeDisk(s *soak, _ *exec.Cmd) (strike, mend func()) {
	const incoming = "/var/lib/containerd/io.containerd.content.v1.content/ingest"
	return func() { s.onNode("mount -t tmpfs -o size=4k full " + incoming) },
		func() { s.onNode("umount -l " + incoming + " || true") }
}

func fillHostDisk(s *soak, load *exec.Cmd) (strike, mend func()) {
	harness.Output(s.T, s.Program("sh", "-ec", "docker save "+s.Image()+" | gzip -1 >../image.tgz"))
	load.Args = append(load.Args, "../image.tgz")
	harness.Check(s.T, syscall.Mount("full", s.temporary, "tmpfs", 0, "size=4k"))
	return nothing, func() { harness.Check(s.T, syscall.Unmount(s.temporary, 0)) }
}

// cutEngine reads the image through a relay, and breaks that. The nodes are reached directly.
func cutEngine(s *soak, load *exec.Cmd) (strike, mend func()) {
	socket := "/run/" + harness.Unique("relay")
	listener, err := new(net.ListenConfig).Listen(s.T.Context(), "unix", socket)
	harness.Check(s.T, err)
	cut := relay.Start(s.T.Context(), listener, harness.Lab.Engine.Host).Stop
	load.Env = append(load.Env, "DOCKER_HOST=unix://"+socket)
	load.Args = append(load.Args, "--node-engine", harness.Lab.Engine.Host)
	return cut, cut
}

// collectLayers removes the earlier builds, and with them the layer that the probe saw.
func collectLayers(s *soak, _ *exec.Cmd) (strike, mend func()) {
	return func() {
		s.onNode("crictl rmi " + strings.Join(s.ids, " ") + " || true")
		s.ids = nil
	}, nothing
}

func damageTopLayer(script string) func(*soak, *exec.Cmd) (strike, mend func()) {
	return func(s *soak, load *exec.Cmd) (strike, mend func()) {
		layout := s.T.TempDir()
		top := layout + "/" + harness.Output(s.T, s.Program("sh", "-ec",
			`docker save "$0" | tar -x -C "$1"; grep -o 'blobs/[^"]*' "$1/manifest.json" | tail -n 1`,
			s.Image(), layout))
		load.Args = append(load.Args, layout)
		return func() { harness.Output(s.T, s.Program("sh", "-ec", script, top)) }, nothing
	}
}

// startRivals loads the same image and two others under the one tag. Each rival must keep its own reference.
func startRivals(s *soak, _ *exec.Cmd) (strike, mend func()) {
	sources, messages := []string{s.Image()}, []string{s.messages[len(s.messages)-1]}
	for _, tag := range []string{"b", "c"} {
		message := messages[0] + tag
		s.Say(message)
		harness.Docker(s.T, "build", "--quiet", "--tag", s.Name+":"+tag, s.Dir)
		sources = append(sources, s.Name+":"+tag)
		messages = append(messages, message)
		s.messages = append(s.messages, message)
	}
	var rivals []func() harness.Outcome
	for i := range 7 {
		rival := s.Command("load", sources[i%3], "--as", s.Image(),
			"--cluster=kind/"+harness.Lab.Cluster.Name, "--nodes", s.node, "-o", "json")
		rivals = append(rivals, s.Start(rival))
	}
	return nothing, func() {
		for i, wait := range rivals {
			result := wait()
			ended := result.Report()
			if (result.Status == 0) != (ended.ErrorCode == "") ||
				ended.ErrorCode != "" && ended.ErrorCode != "name-taken" {
				s.T.Errorf("a rival ended with status %d: %s", result.Status, result.Stderr)
				continue
			}
			printed, err := s.prints(ended.Images[0].Ref)
			harness.Check(s.T, err)
			harness.WantEqual(s.T, "the output of a rival's reference", printed, messages[i%3])
			s.ids = append(s.ids, ended.Images[0].ID)
		}
	}
}
