//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/devload/devload/integration/lab/process"
)

// sample is one timed run. Sizes are in bytes, and zero where they were not measured.
type sample struct {
	elapsed    time.Duration
	peakMemory int64
	written    int64 // To files, by the process and its children.
	read       int64 // From the source.
	sent       int64 // To one node.
	nodeDisk   int64 // What one node stores more than before.
	printed    string
}

func timed(work func() error) (sample, error) {
	began := time.Now()
	err := work()
	return sample{elapsed: time.Since(began)}, err
}

// timeProcess also takes what the kernel counted for cmd.
func timeProcess(cmd *exec.Cmd) (sample, error) {
	var printed string
	taken, err := timed(func() (err error) {
		printed, err = process.Output(cmd)
		return err
	})
	if err != nil {
		return sample{}, err
	}
	taken.printed = printed
	usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage)
	if !ok {
		return sample{}, fmt.Errorf("no resource usage for %s", cmd.Path)
	}
	// Blocks count when they are dirtied, so a file that is deleted before it reaches the disk shows too.
	taken.peakMemory, taken.written = usage.Maxrss*1024, usage.Oublock*512
	return taken, nil
}

// summary has the median and the spread of the times, and the largest of each size.
type summary struct {
	median, fastest, slowest  time.Duration
	peakMemory, written, read int64
	sent, nodeDisk            int64
}

// summarize needs at least one sample.
func summarize(samples []sample) summary {
	var (
		all   summary
		times []time.Duration
	)
	for _, s := range samples {
		times = append(times, s.elapsed)
		all.peakMemory = max(all.peakMemory, s.peakMemory)
		all.written = max(all.written, s.written)
		all.read = max(all.read, s.read)
		all.sent = max(all.sent, s.sent)
		all.nodeDisk = max(all.nodeDisk, s.nodeDisk)
	}
	slices.Sort(times)
	last := len(times) - 1
	all.median, all.fastest, all.slowest = (times[last/2]+times[len(times)/2])/2, times[0], times[last]
	return all
}

func (s summary) String() string {
	return fmt.Sprintf("%.2f s (%.2f to %.2f)", s.median.Seconds(), s.fastest.Seconds(), s.slowest.Seconds())
}

// timeDevload is timeProcess for a load, and adds the most that it reports to have sent to a node.
func timeDevload(cmd *exec.Cmd) (sample, error) {
	cmd.Args = append(cmd.Args, "--output=json")
	taken, err := timeProcess(cmd)
	if err != nil {
		return sample{}, err
	}
	var report struct {
		Images []struct{ Nodes []struct{ BytesSent int64 } }
	}
	if err := json.Unmarshal([]byte(taken.printed), &report); err != nil {
		return sample{}, fmt.Errorf("read devload's report: %w", err)
	}
	for _, loaded := range report.Images {
		for _, node := range loaded.Nodes {
			taken.sent = max(taken.sent, node.BytesSent)
		}
	}
	return taken, nil
}
