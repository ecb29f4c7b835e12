//go:build integration

package dev

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestInnerLoop(t *testing.T) {
	harness.Parallel(t)
	p := harness.ExampleProject(t, "inner-loop").InNamespace(harness.NewNamespace(t, ""))
	p.Shell("kubectl apply -f deployment.yaml").WantStatus(0)
	message := p.Greet()
	d := p.Dev()
	printed := func(message string) {
		t.Helper()
		d.AwaitAll(`^greeter:dev  build \S+  load \S+  ready \S+  total \S+$`, `^greeter-\S+ \| `+message+`$`)
	}
	printed(message)
	printed(p.Greet())

	p.Write("messages/new/deep/more.txt", "from a new folder\n")
	printed("from a new folder")

	dockerfile := harness.ReadFile(t, p.Path("Dockerfile"))
	p.Write("Dockerfile", dockerfile+"COPY absent.txt /\n")
	d.Await(`^devload: `)
	d.Await(`^Watching for changes; press Enter to build again$`)
	_, err := io.WriteString(d.Keys, "\n")
	harness.Check(t, err)
	d.Await(`^devload: `)
	d.Await(`^Watching for changes`)
	p.SaveByRename("messages/new/deep/more.txt", "saved by rename\n")
	d.Await(`absent\.txt`)
	p.SaveByRename("Dockerfile", dockerfile)
	printed("saved by rename")

	// A second image's round proves that the ignored file, saved before, brought none.
	p.Write("other/Dockerfile", "FROM scratch\nCOPY Dockerfile /first\n")
	extended := harness.ReadFile(t, p.Path("devload.yaml")) + "  - {name: " + p.Name +
		", dockerfile: {context: other}}\n"
	p.SaveByRename("devload.yaml", extended)
	d.AwaitAll(`^greeter:dev  build`, `^`+p.Image()+`  build`)
	p.Write("notes.md", "ignored\n")
	for _, name := range []string{"second", "third"} {
		p.SaveByRename("other/Dockerfile", "FROM scratch\nCOPY Dockerfile /"+name+"\n")
		harness.WantEqual(t, "the round's image", d.Await(`^(.*)  build .*  load `)[1], p.Image())
	}
	d.Interrupt()
}

func TestInnerLoopLeaksNothing(t *testing.T) {
	harness.Slow(t)
	// This runs alone. On a busy machine a prune can last into the next load, and the node's pool then keeps
	// a second connection, whose goroutines look like a leak.
	const rounds, window, slack = 200, 20, 4
	p := newWebProject(t)
	applyWeb(p)
	port := freePort(t)
	d := p.Dev("-v", "--nodes", harness.Worker(), "--forward", port+":service/web:80")
	var goroutines, files []int
	for round := 1; round <= rounds; round++ {
		message := fmt.Sprint("round ", round)
		p.SaveByRename("www/index.html", message+"\n")
		d.AwaitAll(`\| `+message+`$`, `  ready \S+  total .*\n(?:.*\n)*?\d+ goroutines$`)
		harness.WantEqual(t, "the page", mustFetch(t, port), message)
		counts := regexp.MustCompile(`(?m)^(\d+) goroutines$`).FindAllStringSubmatch(harness.ReadFile(t, d.Log), -1)
		count, err := strconv.Atoi(counts[len(counts)-1][1])
		harness.Check(t, err)
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", d.Cmd.Process.Pid))
		harness.Check(t, err)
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
	harness.Eventually(t, func() error {
		builds := strings.Count(harness.OnNode(t, harness.Worker(), "ctr -n k8s.io images ls --quiet"),
			p.Name+":devload-")
		if builds < 1 || builds > 13 {
			return fmt.Errorf("the node has %d builds", builds)
		}
		return nil
	})
	d.Interrupt()
}
