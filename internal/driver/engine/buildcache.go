package engine

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/moby/client"
)

// mountID finds a cache mount's own ID in its description, which is the only field that has it.
var mountID = regexp.MustCompile(` with id "/([\w-]+)"$`)

// RemoveCacheMounts removes the cache mounts of the engine's own builder whose IDs start with one of the prefixes.
// It returns their size. The mounts must have been made with a mode.
func (e *Engine) RemoveCacheMounts(ctx context.Context, prefixes []string, dryRun bool) (size int64, _ error) {
	listing, done := e.supervised(ctx)
	defer done()
	usage, err := e.api.DiskUsage(listing, client.DiskUsageOptions{BuildCache: true, Verbose: true})
	if err != nil {
		return 0, e.failure("list the build cache", err)
	}
	var mounts strings.Builder
	for number, each := range usage.BuildCache.Items {
		id := mountID.FindStringSubmatch(each.Description)
		isChosen := func(prefix string) bool { return strings.HasPrefix(id[1], prefix) }
		if id != nil && each.Type == "exec.cachemount" && !each.InUse && slices.ContainsFunc(prefixes, isChosen) {
			fmt.Fprintf(&mounts, "RUN --mount=type=cache,id=%s,mode=0777,target=/%d true\n", id[1], number)
			size += each.Size
		}
	}
	if dryRun || mounts.Len() == 0 {
		return size, nil
	}
	return size, e.dropMounts(ctx, mounts.String())
}

// dropMounts starts a build with --no-cache, for which BuildKit first drops the mounts that the steps name.
// A prune would be plainer, but after one, some releases of Docker no longer find any cached step of any project.
func (e *Engine) dropMounts(ctx context.Context, steps string) error {
	folder, err := os.MkdirTemp("", "devload-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	const absent = "no-step-may-run"
	build := Build{
		Name: "devload-prune", Context: folder, Dockerfile: filepath.Join(folder, "Dockerfile"), Log: io.Discard,
		Flags: []Flag{{Name: "no-cache", Value: "true"}},
	}
	if err := os.WriteFile(build.Dockerfile, []byte("FROM scratch\nCOPY "+absent+" /\n"+steps), 0o600); err != nil {
		return err
	}
	if _, err := e.Build(ctx, build); err != nil && !strings.Contains(err.Error(), absent) {
		return err
	}
	return nil
}
