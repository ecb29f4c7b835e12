package contract

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/testkit/kubetest"
	"github.com/devload/devload/pkg/detect"
)

// fetchedDocument is a part of what a load prints.
type fetchedDocument struct {
	Images []struct {
		Name, ID string
		Cached   bool
	}
	PassedOver []struct{ Name string }
	Rollout    []rolloutResult
}

func (o outcome) wantLastImage(t *testing.T, want published, isCached bool) {
	t.Helper()
	images := decode[fetchedDocument](t, o).Images
	last := len(images) - 1
	if last < 0 || images[last].ID != want.config.String() || images[last].Cached != isCached {
		t.Errorf("got %+v, want %s with cached = %t\n%s", images, want.config, isCached, o.stderr)
	}
}

func (o outcome) wantSaid(t *testing.T, text string) {
	t.Helper()
	if !strings.Contains(o.stderr, text) {
		t.Errorf("got %q, want %q in it", o.stderr, text)
	}
}

func named(image published) []string { return []string{"load", "registry://" + image.name} }

func preloading(t *testing.T, image published) []string {
	t.Helper()
	return []string{"load", "-f", writeIn(t, t.TempDir(), "devload.yaml", "preload: ["+image.name+"]")}
}

func pullingMissing(t *testing.T, image published) []string {
	t.Helper()
	pod := writeIn(t, t.TempDir(), "pod.yaml", "{kind: Pod, spec: {containers: [{image: '"+image.name+"'}]}}")
	return []string{"load", "--from-manifests", pod, "--missing", "pull"}
}

func TestRefusalNeverGivesAnOlderImage(t *testing.T) {
	t.Parallel()
	for _, status := range []int{400, 401, 403, 404, 405, 410, 451, 501} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			t.Parallel()
			c, u := startCluster(t, detect.ViaLocal, "node"), startUpstream(t)
			first := u.publish(t, "db")
			c.devload(t, 0, named(first)...).wantLastImage(t, first, false)
			moved := u.publish(t, "db")
			for _, refused := range []string{"/manifests/", layerDigest(moved.message).String()} {
				u.answer(status, pathHas(refused))
				c.devload(t, 1, named(first)...)
				c.devload(t, 1, preloading(t, first)...)
			}
		})
	}
}

func TestOutageDoesNotTakeARefusalBack(t *testing.T) {
	t.Parallel()
	c, u := startCluster(t, detect.ViaLocal, "node"), startUpstream(t)
	image := u.publish(t, "db")
	c.devload(t, 0, named(image)...)
	u.answerWith(func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("Retry-After", "21600")
		switch {
		case r.URL.Path == "/v2/":
		case r.Method == http.MethodHead:
			w.WriteHeader(http.StatusForbidden)
		default:
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return true
	})
	c.devload(t, 1, preloading(t, image)...).wantCode(t, problem.RegistryAuth)
}

func TestOnlyPreloadsFallBackInAnOutage(t *testing.T) {
	t.Parallel()
	// Over its limit, Docker Hub still says what a tag stands for.
	limitGets := func(u *upstream, text string) {
		u.answer(http.StatusTooManyRequests, func(r *http.Request) bool {
			return r.Method == http.MethodGet && pathHas(text)(r)
		})
	}
	for name, breakDown := range map[string]func(u *upstream, moved published){
		"stopped":         func(u *upstream, _ published) { u.Close() },
		"unavailable":     func(u *upstream, _ published) { u.answer(http.StatusServiceUnavailable, pathHas("/")) },
		"at the manifest": func(u *upstream, _ published) { limitGets(u, "/manifests/") },
		"at the config":   func(u *upstream, moved published) { limitGets(u, moved.config.String()) },
		"at a layer":      func(u *upstream, moved published) { limitGets(u, layerDigest(moved.message).String()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := startUpstream(t)
			first := u.publish(t, "db")
			earlier := startCluster(t, detect.ViaLocal, "node")
			earlier.devload(t, 0, preloading(t, first)...).wantLastImage(t, first, false)
			breakDown(u, u.publish(t, "db"))

			c := startCluster(t, detect.ViaLocal, "node")
			c.devload(t, 1, named(first)...)
			c.devload(t, 1, append(pullingMissing(t, first), "registry://"+first.name)...)
			printed := c.devload(t, 0, preloading(t, first)...)
			printed.wantLastImage(t, first, true)
			printed.wantSaid(t, "is taken from the cache, and may be outdated")
			c.wantOutput(t, first.name, first.message)
			c.devload(t, 0, pullingMissing(t, first)...).wantLastImage(t, first, true)
			c.devload(t, 0, append(named(first), "--offline")...).wantLastImage(t, first, true)
		})
	}
}

func TestNameWithADigestNeedsNoRegistryOnceCached(t *testing.T) {
	t.Parallel()
	c, u := startCluster(t, detect.ViaLocal, "node"), startUpstream(t)
	image := u.publish(t, "db")
	tagged := image
	image.name += "@" + image.manifest.String()
	c.devload(t, 0, named(image)...).wantLastImage(t, image, false)
	c.devload(t, 0, named(tagged)...).wantLastImage(t, image, false)
	u.Close()
	c.devload(t, 0, named(image)...).wantLastImage(t, image, true)
	c.devload(t, 1, named(tagged)...).wantSaid(t, "use --offline")
}

// buildingAndPreloading is a project whose build runs a command.
func buildingAndPreloading(t *testing.T, command string, image published) []string {
	t.Helper()
	needShell(t)
	folder := t.TempDir()
	writeIn(t, folder, "app.wasm", "\x00asm\x01\x00\x00\x00")
	file := writeIn(t, folder, "devload.yaml",
		fmt.Sprintf("images: [{name: app, wasm: {file: app.wasm, command: %q}}]\npreload: [%s]", command, image.name))
	return []string{"build", "--load", "--wasm-format", "image", "-f", file}
}

func TestBuildListsItsPreloads(t *testing.T) {
	t.Parallel()
	c, u := startCluster(t, detect.ViaLocal, "node"), startUpstream(t)
	image := u.publish(t, "db")
	command := buildingAndPreloading(t, ":", image)
	c.devload(t, 0, command...).wantLastImage(t, image, false)
	u.Close()
	c.devload(t, 0, command...).wantLastImage(t, image, true)
}

func TestPreloadsGoToTheClusterOfTheBuilds(t *testing.T) {
	t.Parallel()
	c, other := startCluster(t, detect.ViaLocal, "node"), startCluster(t, detect.ViaLocal, "node")
	image := startUpstream(t).publish(t, "db")
	switchCluster := fmt.Sprintf("cat '%s' >'%s'", other.Kubeconfig, c.Kubeconfig)
	c.devload(t, 0, buildingAndPreloading(t, switchCluster, image)...)
	if switched, _ := os.ReadFile(c.Kubeconfig); !strings.Contains(string(switched), other.Server) {
		t.Fatal("the build did not switch the cluster")
	}
	c.wantOutput(t, image.name, image.message)
	other.wantNoWrites(t)
}

func TestRolloutKeepsPassedOverInTheJSON(t *testing.T) {
	t.Parallel()
	c, image := startCluster(t, detect.ViaLocal, "node"), startUpstream(t).publish(t, "db")
	c.devload(t, 0, named(image)...)
	c.AddDeployment("app", image.name)
	pinned := "other@" + image.manifest.String()
	pod := writeIn(t, t.TempDir(), "pod.yaml", "{kind: Pod, spec: {containers: [{image: '"+pinned+"'}]}}")
	printed := c.devload(t, 0, append(named(image), "--from-manifests", pod, "--rollout", "-n", kubetest.Namespace)...)
	if got := decode[fetchedDocument](t, printed); len(got.PassedOver) != 1 || len(got.Rollout) != 1 {
		t.Errorf("got %+v, want an image that was passed over, and a rollout", got)
	}
}
