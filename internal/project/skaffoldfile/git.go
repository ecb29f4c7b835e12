package skaffoldfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/driver/buildtool"
	"github.com/devload/devload/internal/project/spec"
)

type gitKeys struct {
	Repo string `yaml:"repo"`
	Path string `yaml:"path"`
	Ref  string `yaml:"ref"`
	Sync *bool  `yaml:"sync"` // Nil means true.
}

// checkOut returns the folder in devload's cache that holds the repository at its ref.
func (r *reader) checkOut(ctx context.Context, keys gitKeys) (string, error) {
	place, err := cache.Usual()
	if err != nil {
		return "", fmt.Errorf("find a place for this repository: %w", err)
	}
	folder := place.Join("git-v1", digest.FromString(keys.Repo + "\n" + keys.Ref).Encoded()[:32])
	// Git writes its index last, so a checkout that was cut short has none.
	isThere := spec.MayExist(filepath.Join(folder, ".git", "index"))
	mayFetch := r.options.Purpose != spec.ToLook
	switch {
	case isThere && (!mayFetch || keys.Sync != nil && !*keys.Sync):
		return folder, nil
	case !mayFetch:
		return "", errors.New("this repository has not been fetched; run `devload build`")
	}
	err = fetch(ctx, keys, folder)
	if err != nil && !isThere {
		return "", fmt.Errorf("fetch this repository: %w", err)
	}
	if err != nil {
		r.warn(fmt.Sprintf("a required repository could not be fetched, so its last copy is built: %s", err))
	}
	return folder, nil
}

func fetch(ctx context.Context, keys gitKeys, folder string) error {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	for _, args := range [][]string{
		{"init", "--quiet"},
		{"fetch", "--quiet", "--depth=1", "--", keys.Repo, cmp.Or(keys.Ref, "HEAD")},
		{"checkout", "--quiet", "--force", "FETCH_HEAD"},
	} {
		// Within one of Git's hooks, the environment would point at the user's own repository.
		cmd := buildtool.Command(ctx, "git", append([]string{"--git-dir=.git", "--work-tree=."}, args...)...)
		cmd.Dir = folder
		cmd.Env = append(os.Environ(), "GIT_INDEX_FILE="+filepath.Join(folder, ".git", "index"))
		if err := buildtool.Run(cmd, io.Discard); err != nil {
			return err
		}
	}
	return nil
}
