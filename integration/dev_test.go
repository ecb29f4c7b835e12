//go:build integration

package integration

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/lab/replica"
)

// devLoop is a running `devload dev`.
type devLoop struct {
	t    *testing.T
	cmd  *exec.Cmd
	log  string // The file of both its streams.
	keys io.Writer
	seen int
}

func (p *project) dev(flags ...string) *devLoop {
	p.t.Helper()
	return p.follow(p.command(append([]string{"dev"}, flags...)...))
}

func (p *project) follow(cmd *exec.Cmd) *devLoop {
	p.t.Helper()
	log, err := os.Create(filepath.Join(p.t.TempDir(), "log"))
	check(p.t, err)
	defer log.Close()
	d := &devLoop{t: p.t, cmd: cmd, log: log.Name()}
	d.cmd.Stdout, d.cmd.Stderr = log, log
	d.keys, err = d.cmd.StdinPipe()
	check(p.t, err)
	check(p.t, d.cmd.Start())
	p.t.Cleanup(func() { _ = d.cmd.Wait() }) // The test's context has ended it.
	return d
}

// await reads on to the next match, and returns its groups.
func (d *devLoop) await(pattern string) []string {
	d.t.Helper()
	wanted := regexp.MustCompile("(?m)" + pattern)
	for deadline := time.Now().Add(90 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		unread := readFile(d.t, d.log)[d.seen:]
		if at := wanted.FindStringIndex(unread); at != nil {
			d.seen += at[1]
			return wanted.FindStringSubmatch(unread)
		}
	}
	d.t.Fatalf("no %q after byte %d of:\n%s", pattern, d.seen, readFile(d.t, d.log))
	return nil
}

// awaitAll reads on past the next match of each pattern, in whatever order they come.
func (d *devLoop) awaitAll(patterns ...string) {
	d.t.Helper()
	start, end := d.seen, d.seen
	for _, pattern := range patterns {
		d.seen = start
		d.await(pattern)
		end = max(end, d.seen)
	}
	d.seen = end
}

func (d *devLoop) interrupt() {
	d.t.Helper()
	check(d.t, d.cmd.Process.Signal(os.Interrupt))
	_ = d.cmd.Wait() // The status tells.
	wantEqual(d.t, "the status after Ctrl-C", d.cmd.ProcessState.ExitCode(), 130)
}

// saveByRename writes as many editors do.
func (p *project) saveByRename(name, content string) {
	p.t.Helper()
	p.write(name+"~", content)
	check(p.t, os.Rename(p.path(name+"~"), p.path(name)))
}

func TestInnerLoop(t *testing.T) {
	t.Parallel()
	p := exampleProject(t, "inner-loop").inNamespace(newNamespace(t, ""))
	p.shell("kubectl apply -f deployment.yaml").wantStatus(0)
	message := p.greet()
	d := p.dev()
	printed := func(message string) {
		t.Helper()
		d.awaitAll(`^greeter:dev  build \S+  load \S+  ready \S+  total \S+$`, `^greeter-\S+ \| `+message+`$`)
	}
	printed(message)
	printed(p.greet())

	p.write("messages/new/deep/more.txt", "from a new folder\n")
	printed("from a new folder")

	dockerfile := readFile(t, p.path("Dockerfile"))
	p.write("Dockerfile", dockerfile+"COPY absent.txt /\n")
	d.await(`^devload: `)
	d.await(`^Watching for changes; press Enter to build again$`)
	_, err := io.WriteString(d.keys, "\n")
	check(t, err)
	d.await(`^devload: `)
	d.await(`^Watching for changes`)
	p.saveByRename("messages/new/deep/more.txt", "saved by rename\n")
	d.await(`absent\.txt`)
	p.saveByRename("Dockerfile", dockerfile)
	printed("saved by rename")

	// A second image's round proves that the ignored file, saved before, brought none.
	p.write("other/Dockerfile", "FROM scratch\nCOPY Dockerfile /first\n")
	extended := readFile(t, p.path("devload.yaml")) + "  - {name: " + p.name + ", dockerfile: {context: other}}\n"
	p.saveByRename("devload.yaml", extended)
	d.await(`^greeter:dev, ` + p.image() + `  build`)
	eventually(t, func() error { // A save just as a round ends brings all its images again.
		p.write("notes.md", "ignored\n")
		p.saveByRename("other/Dockerfile", "FROM scratch\nCOPY Dockerfile /second\n")
		if images := d.await(`^(.*)  build .*  load `)[1]; images != p.image() {
			time.Sleep(time.Second)
			return fmt.Errorf("the round was of %s", images)
		}
		return nil
	})
	d.interrupt()
}

// testDevOnRecreatedCluster gives the context's name to another cluster, as recreating one does.
func testDevOnRecreatedCluster(t *testing.T, r *replica.Replica) {
	t.Helper()
	p := newService(t).inNamespace("default")
	p.say(p.name)
	d := p.dev()
	d.await(`  build .*  load `)
	p.saveByRename("../kubeconfig", strings.ReplaceAll(readFile(t, r.Kubeconfig), r.Context, theLab.Cluster.Context))
	d.await(`The cluster is a new one`)
	d.await(`  build .*  load `)
	wantPodsToPrint(t, r, p.image(), p.name, r.Nodes[0].Name)
	d.interrupt()
}

func TestInnerLoopLeaksNothing(t *testing.T) {
	t.Parallel()
	const rounds, window, slack = 200, 20, 4
	p := newWebProject(t)
	p.applyWeb()
	port := freePort(t)
	d := p.dev("-v", "--nodes", worker(), "--forward", port+":service/web:80")
	var goroutines, files []int
	for round := 1; round <= rounds; round++ {
		message := fmt.Sprint("round ", round)
		p.saveByRename("www/index.html", message+"\n")
		d.awaitAll(`\| `+message+`$`, `  ready \S+  total .*\n(?:.*\n)*?\d+ goroutines$`)
		wantEqual(t, "the page", mustFetch(t, port), message)
		counts := regexp.MustCompile(`(?m)^(\d+) goroutines$`).FindAllStringSubmatch(readFile(t, d.log), -1)
		count, err := strconv.Atoi(counts[len(counts)-1][1])
		check(t, err)
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", d.cmd.Process.Pid))
		check(t, err)
		goroutines, files = append(goroutines, count), append(files, len(open))
	}
	for what, counts := range map[string][]int{"goroutines": goroutines, "open files": files} {
		early, late := slices.Min(counts[window:2*window]), slices.Min(counts[rounds-window:])
		t.Logf("%s: %d early, %d late", what, early, late)
		if late > early+slack {
			t.Errorf("%s grew: %v", what, counts)
		}
	}
	// The ten old ReplicaSets keep their builds, and so do the pods that were still stopping at the last prune.
	eventually(t, func() error {
		builds := strings.Count(onNode(t, worker(), "ctr -n k8s.io images ls --quiet"), p.name+":devload-")
		if builds < 1 || builds > 13 {
			return fmt.Errorf("the node has %d builds", builds)
		}
		return nil
	})
	d.interrupt()
}
