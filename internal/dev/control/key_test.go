package control

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/devload/devload/internal/session"
)

func TestWaitFindsTheDevOfItsProject(t *testing.T) {
	root := t.TempDir()
	for path, content := range map[string]string{
		"shop/.git/HEAD": "", "shop/devload.yaml": "images: [{name: api}]", "shop/other.yaml": "images: [{name: b}]",
		"shop/api/Dockerfile": "", "shop/api/src/main.py": "", "shop/example/devload.yaml": "", "lib/x.py": "",
		"shop/clone/.git/HEAD": "", "shop/docker/compose.dev.yaml": "", "tool/main.go": "package main",
		"tool/pkg/x.go": "", "old/skaffold.yaml": "apiVersion: skaffold/v4",
	} {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(root, path)), 0o700))
		check(t, os.WriteFile(filepath.Join(root, path), []byte(content), 0o600))
	}
	for link, to := range map[string]string{"to-shop": "shop", "to-src": "shop/api/src", "shop/lib": "lib"} {
		check(t, os.Symlink(filepath.Join(root, to), filepath.Join(root, link)))
	}
	// A place is a folder, and perhaps the value of -f.
	enter := func(place string) session.Options {
		folder, file, _ := strings.Cut(place, " ")
		t.Chdir(filepath.Join(root, folder))
		return session.Options{File: file}
	}
	for _, c := range []struct {
		dev, wait, broken string
		isFound           bool
	}{
		{dev: "shop", wait: "shop/api/src", isFound: true},
		{dev: "to-shop", wait: "shop", isFound: true},
		{dev: "shop", wait: "to-src", isFound: true},
		{dev: "shop", wait: "shop/lib", isFound: true},
		{dev: "shop/docker", wait: "shop", isFound: true},
		{dev: "shop", wait: ". to-shop/devload.yaml", isFound: true},
		{dev: "old skaffold.yaml", wait: "old", isFound: true},
		{dev: "shop", wait: "shop/example"},
		{dev: "shop", wait: "shop/clone"},
		{dev: "shop", wait: "shop other.yaml"},
		{dev: "shop other.yaml", wait: "shop"},
		{dev: "shop other.yaml", wait: "shop/api ../other.yaml", broken: "shop/other.yaml", isFound: true},
		{dev: "tool", wait: "tool/pkg", broken: "tool/main.go", isFound: true},
		{
			dev: "shop docker/compose.dev.yaml", wait: "shop docker/compose.dev.yaml",
			broken: "shop/docker/compose.dev.yaml", isFound: true,
		},
	} {
		f := ownFolders(t)
		key, err := Key(enter(c.dev))
		check(t, err)
		f.start(t, key, having("api"))
		if c.broken != "" {
			check(t, os.WriteFile(filepath.Join(root, c.broken), []byte("{{ ["), 0o600))
		}
		keys, err := keysFor(enter(c.wait))
		check(t, err)
		if got := outcome(f.wait(t.Context(), keys, nil, 0)); (got == "api.") != c.isFound {
			t.Errorf("with dev in %q, wait in %q gives %q", c.dev, c.wait, got)
		}
	}
}
