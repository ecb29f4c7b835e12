package build

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/driver/buildtool"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/event"
)

// nerdctl cannot name BuildKit's copy of a context, so all its builds share one, whatever their folder.
// A context key is therefore honoured by emptying that copy, unless the last build had the same key.
// Builds take turns, since BuildKit gives a second build at once another copy, whose files may be of any age.

var lastNerdctlBuild = digest.FromString("nerdctl's last context key")

// inOwnCopy runs a build while BuildKit's copy of its contexts holds no files of another key.
func inOwnCopy(ctx context.Context, nerdctl *engine.Nerdctl, request engine.Build, build func() error) error {
	owner := fmt.Sprint(nerdctl.Command("build"), os.Getenv("BUILDKIT_HOST"), request.ContextKey)
	store, err := cache.Writable(event.Drop(ctx, event.Warning)) // The build record gives this warning.
	if err != nil {
		return err
	}
	lock := flock.New(filepath.Join(store.Folder, "nerdctl.lock"))
	defer lock.Close()
	_, _ = lock.TryLockContext(ctx, 20*time.Millisecond) // Some file systems have no locks.
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	isOwn := string(store.Recall(lastNerdctlBuild)) == owner
	// A build that is cut short may leave any copy behind.
	cache.Remove(store.NotePath(lastNerdctlBuild), false)
	if !isOwn {
		if err := emptyCopy(ctx, nerdctl, request); err != nil {
			return err
		}
	}
	if err := build(); err != nil {
		return err
	}
	_ = store.Remember(lastNerdctlBuild, []byte(owner)) // Without it, the next build reads every file.
	return nil
}

// emptyCopy builds a Dockerfile that takes no file, and makes no image. BuildKit keeps only what a build takes.
func emptyCopy(ctx context.Context, nerdctl *engine.Nerdctl, request engine.Build) error {
	const noFile = ".devload-no-such-file*"
	lines := []string{"FROM scratch", "COPY " + noFile + " /"}
	empty := engine.Build{Context: request.Context, Contexts: map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(request.Contexts)) {
		if !engine.IsRemote(request.Contexts[name]) {
			empty.Contexts[name] = request.Contexts[name]
			lines = append(lines, "COPY --from="+name+" "+noFile+" /")
		}
	}
	text := strings.Join(lines, "\n")
	folder, err := buildtool.TemporaryFolder()
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	path := filepath.Join(folder, "Dockerfile")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		return err
	}
	fmt.Fprintln(request.Log, "devload empties BuildKit's copy of the context, so that no edit is missed")
	// A virtual machine may not see the temporary folder, while the wrappers on Windows take "-" for a file's name.
	for _, file := range []string{path, "-"} {
		empty.Dockerfile = file
		words := nerdctl.Command("build", slices.Concat([]string{"--output=type=tar"}, buildArguments(empty))...)
		cmd := buildtool.Command(ctx, words[0], words[1:]...)
		cmd.Stdin, cmd.Stdout = strings.NewReader(text), io.Discard
		err = buildtool.Run(cmd, io.Discard)
		if err == nil || !isMissingFile(err) {
			break
		}
	}
	return err
}
