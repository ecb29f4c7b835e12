//go:build linux

package sandbox

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/devload/devload/integration/lab/process"
)

const cgroupMount = "/sys/fs/cgroup"

// cgroupFolders lists a cgroup and all below it, parents first, in the one
// hierarchy of cgroup v2 or the many of v1.
func cgroupFolders(cgroup string) []string {
	tops, _ := filepath.Glob(filepath.Join(cgroupMount, "*", cgroup)) // Fails only on a malformed pattern.
	var folders []string
	for _, top := range append(tops, filepath.Join(cgroupMount, cgroup)) {
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() { // Cgroups vanish while they are listed.
				folders = append(folders, path)
			}
			return nil
		})
	}
	return folders
}

// thawCgroups resumes paused containers: under cgroup v1 a frozen process
// survives even SIGKILL.
func thawCgroups(cgroup string) error {
	for _, folder := range cgroupFolders(cgroup) {
		state := filepath.Join(folder, "freezer.state")
		if current, err := os.ReadFile(state); err != nil || string(current) == "THAWED\n" {
			continue
		}
		if err := os.WriteFile(state, []byte("THAWED"), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// removeCgroups waits for the killed processes in a cgroup to go, and removes it.
func removeCgroups(ctx context.Context, cgroup string) error {
	return process.Retry(ctx, time.Minute, func() error {
		if err := thawCgroups(cgroup); err != nil {
			return err
		}
		for _, folder := range slices.Backward(cgroupFolders(cgroup)) {
			if err := os.Remove(folder); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		return nil
	})
}
