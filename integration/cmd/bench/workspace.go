//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// workspace is a folder in which a tool runs until the case ends.
type workspace struct {
	rig    *rig
	folder string
	tool   atomic.Pointer[exec.Cmd]
}

func (r *rig) newWorkspace(name string) *workspace {
	w := &workspace{rig: r, folder: filepath.Join(r.user.Home, name)}
	r.afterCase(func(context.Context) error { return os.RemoveAll(w.folder) })
	return w
}

func (w *workspace) write(name, text string) error {
	file := filepath.Join(w.folder, name)
	return errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(text), 0o644))
}

// runner runs a command to its end.
type runner func(*exec.Cmd) error

// startTool returns a context that ends with the tool's error.
func (w *workspace) startTool(ctx context.Context, run runner, program string, args ...string) context.Context {
	return w.rig.untilCaseEnds(ctx, func(ctx context.Context) error {
		cmd := w.rig.asUser(ctx, program, args...)
		cmd.Dir = w.folder
		cmd.Env = append(cmd.Env, "TILT_DISABLE_ANALYTICS=1")
		w.tool.Store(cmd)
		return run(cmd)
	})
}

func (w *workspace) readOfTool(name string) (string, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", w.tool.Load().Process.Pid, name))
	return string(text), err
}

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

func (w *workspace) peakMemory() (int64, error) {
	status, err := w.readOfTool("status")
	found := peakLine.FindStringSubmatch(status)
	if found == nil {
		return 0, errors.Join(errors.New("the tool's memory is unknown"), err)
	}
	kilobytes, err := strconv.ParseInt(found[1], 10, 64)
	return kilobytes * 1024, err
}

// processorTime is what the tool has used so far, with the children that have ended.
func (w *workspace) processorTime() (time.Duration, error) {
	stat, err := w.readOfTool("stat")
	if err != nil {
		return 0, err
	}
	return parseProcessorTime(stat)
}

// parseProcessorTime adds up utime, stime, cutime and cstime, which proc(5) numbers 14 to 17.
func parseProcessorTime(stat string) (total time.Duration, _ error) {
	const (
		tick      = 10 * time.Millisecond
		afterName = 3 // The number of the field after the program's name, which may hold spaces.
	)
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= 17-afterName {
		return 0, fmt.Errorf("%q has no processor time", stat)
	}
	for number := 14; number <= 17; number++ {
		ticks, err := strconv.Atoi(fields[number-afterName])
		if err != nil {
			return 0, err
		}
		total += time.Duration(ticks) * tick
	}
	return total, nil
}
