//go:build linux

package contract

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/pkg/detect"
)

// savedFolder is the folder that the Action gives to GitHub's cache.
func savedFolder(t *testing.T, home string) string {
	t.Helper()
	action, err := os.ReadFile("../../../action.yml")
	check(t, err)
	found := regexp.MustCompile(`IMAGES_OF_DEVLOAD=\$cache/([^"]+)"`).FindSubmatch(action)
	if found == nil {
		t.Fatal("action.yml names no folder")
	}
	return filepath.Join(home, ".cache", string(found[1]))
}

// wantNotSaved looks for the digests of the image's parts and of its name, in the files' names and in their bytes.
func wantNotSaved(t *testing.T, home string, image published) {
	t.Helper()
	parts := []digest.Digest{image.manifest, image.config, layerDigest(image.message), digest.FromString(image.name)}
	_ = filepath.WalkDir(savedFolder(t, home), func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path)
		for _, part := range parts {
			if strings.Contains(path, part.Encoded()) || bytes.Contains(data, []byte(part.Encoded())) {
				t.Errorf("%s gives away a part of %s", path, image.name)
			}
		}
		return nil
	})
}

// restoreElsewhere gives the test a new home that has only what the Action has saved.
func restoreElsewhere(t *testing.T, home string) {
	t.Helper()
	check(t, os.CopyFS(savedFolder(t, newHome(t)), os.DirFS(savedFolder(t, home))))
}

func TestActionSavesOnlyWhatAnybodyCanFetch(t *testing.T) {
	home, c, u := newHome(t), startCluster(t, detect.ViaLocal, "node"), startUpstream(t)
	private, public := u.publish(t, "private", baseLayer), u.publish(t, "public", baseLayer)
	closedLayer, behindPage := u.publish(t, "closed-layer"), u.publish(t, "page")
	u.requireLogin(func(r *http.Request) bool {
		return pathHas("/private/")(r) || pathHas(layerDigest(closedLayer.message).String())(r)
	})
	checkLogin := *u.front.Load()
	u.answerWith(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Authorization") == "" && pathHas("/page/")(r) {
			fmt.Fprint(w, "<html>Please log in")
			return true
		}
		return checkLogin(w, r)
	})
	logIn(t, home, u)
	// The layer that two of them share is fetched for the private image.
	for _, image := range []published{private, public, closedLayer, behindPage} {
		c.devload(t, 0, named(image)...)
	}
	for _, image := range []published{private, closedLayer, behindPage} {
		wantNotSaved(t, home, image)
		c.devload(t, 0, append(named(image), "--offline")...)
	}

	restoreElsewhere(t, home)
	empty := startCluster(t, detect.ViaLocal, "node")
	empty.devload(t, 0, append(named(public), "--offline")...)
	empty.wantOutput(t, public.name, public.message)
	empty.devload(t, 1, append(named(private), "--offline")...)
}

// Docker Hub gives a token to anybody, and users log in there only for a higher limit.
func TestActionSavesAPublicImageThatWasFetchedWithALogin(t *testing.T) {
	home, c, u := newHome(t), startCluster(t, detect.ViaLocal, "node"), startUpstream(t)
	private, public := u.publish(t, "private"), u.publish(t, "public")
	var strangers atomic.Int32
	u.answerWith(func(w http.ResponseWriter, r *http.Request) bool {
		_, password, _ := r.BasicAuth()
		switch token := r.Header.Get("Authorization"); {
		case r.URL.Path == "/token" && password == upstreamPassword:
			fmt.Fprint(w, `{"token": "member"}`)
		case r.URL.Path == "/token":
			strangers.Add(1)
			fmt.Fprint(w, `{"token": "stranger"}`)
		case token == "Bearer member", token == "Bearer stranger" && pathHas("/public/")(r):
			return false
		default:
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s/token"`, u.URL))
			w.WriteHeader(http.StatusUnauthorized)
		}
		return true
	})
	logIn(t, home, u)
	both := append(named(private), "registry://"+public.name)
	c.devload(t, 0, both...)
	wantNotSaved(t, home, private)
	strangers.Store(0)
	c.devload(t, 0, both...)
	if strangers.Load() > 0 {
		t.Error("a load that fetched nothing has asked again what is public")
	}
	restoreElsewhere(t, home)
	startCluster(t, detect.ViaLocal, "node").devload(t, 0, append(named(public), "--offline")...)
}

func TestActionDoesNotSaveATagThatBecamePrivate(t *testing.T) {
	home, c, u := newHome(t), startCluster(t, detect.ViaLocal, "node"), startUpstream(t)
	first := u.publish(t, "db")
	c.devload(t, 0, named(first)...)
	moved := u.publish(t, "db")
	u.requireLogin(pathHas("/"))
	logIn(t, home, u)
	c.devload(t, 0, named(moved)...)
	moved.name = "the name was public"
	wantNotSaved(t, home, moved)
	restoreElsewhere(t, home)
	c.devload(t, 0, append(named(first), "--offline")...).wantLastImage(t, first, true)
}

// An earlier release kept every image in one folder, with no record of which had needed a login.
func TestActionDoesNotSaveWhatAnEarlierReleaseCached(t *testing.T) {
	home, c, u := newHome(t), startCluster(t, detect.ViaLocal, "node"), startUpstream(t)
	private := u.publish(t, "private")
	u.requireLogin(pathHas("/private/"))
	logIn(t, home, u)
	c.devload(t, 0, named(private)...)
	const earlier = ".cache/devload/pulled-v1"
	runner := newHome(t)
	check(t, os.CopyFS(filepath.Join(runner, earlier), os.DirFS(filepath.Join(home, earlier))))

	c.devload(t, 0, named(u.publish(t, "public"))...)
	c.devload(t, 0, append(named(private), "--offline")...)
	wantNotSaved(t, runner, private)
}
