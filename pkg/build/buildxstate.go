package build

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/docker/cli/cli/config"

	"github.com/devload/devload/internal/base/atomicfile"
	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/event"
)

// prepareBuildx makes buildx use the build's context key, and returns the variables that it needs.
//
// buildx has no flag for that. It names BuildKit's copy of a context by the folder's last name, and by an ID in its
// own folder. So it gets a link that is named after the key, or where no link can be made, a folder with that ID.
func prepareBuildx(ctx context.Context, temporary string, build *engine.Build) (variables []string, _ error) {
	isKeyed := build.ContextKey == ""
	if !isKeyed && !engine.IsRemote(build.Context) {
		link := filepath.Join(temporary, build.ContextKey)
		if os.Symlink(build.Context, link) == nil {
			build.Context, isKeyed = link, true
		}
	}
	unwritable := checkBuildxFolder()
	if isKeyed && unwritable == nil {
		return nil, nil
	}
	copied := filepath.Join(temporary, "buildx")
	copyErr := os.CopyFS(copied, withoutHistory{os.DirFS(buildxFolder())})
	variables = []string{"BUILDX_CONFIG=" + copied}
	if unwritable != nil {
		message := fmt.Sprintf("buildx's state is not kept, since its folder cannot be written: %s", unwritable)
		if errors.Is(copyErr, fs.ErrPermission) {
			message += "; nor can all of it be read, so buildx may take its default builder"
		}
		event.WarnOncef(ctx, "%s", message)
		// To fetch a registry's tokens itself, buildx would keep a seed in Docker's folder.
		variables = append(variables, "BUILDKIT_NO_CLIENT_TOKEN=true")
	} else if copyErr != nil {
		return nil, fmt.Errorf("copy buildx's list of builders: %w; check that you own %s", copyErr, buildxFolder())
	}
	if isKeyed {
		return variables, nil
	}
	return variables, atomicfile.Write(filepath.Join(copied, ".buildNodeID"), []byte(build.ContextKey), 0o600)
}

// checkBuildxFolder says why buildx cannot write to its own folder, if it cannot.
func checkBuildxFolder() error {
	state := buildxFolder()
	// With no home, Docker's folder is a relative one, which would land in the build's context.
	if !filepath.IsAbs(state) && os.Getenv("BUILDX_CONFIG") == "" && os.Getenv(config.EnvOverrideConfigDir) == "" {
		return errors.New("there is no home folder")
	}
	return cache.CheckWritable(state)
}

// withoutHistory is buildx's folder, with the user's builders, but without the file that it keeps for each past build.
type withoutHistory struct{ fs.FS }

func (w withoutHistory) ReadDir(name string) ([]fs.DirEntry, error) {
	if name == "refs" {
		return nil, nil
	}
	return fs.ReadDir(w.FS, name)
}
