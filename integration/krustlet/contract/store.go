package contract

import (
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/integration/krustlet"
)

func (start Start) names(t *testing.T) {
	dataDir := t.TempDir()
	for _, folder := range []string{
		"app/latest", "app/v1", "me/app/v1",
		"docker.io/app/v1", "docker.io/library/app/v1", "docker.io/library/full/v1",
		"localhost:5000/a/b/v1", "r.io/app/latest", "r.io/app/v1", "my_team/app/V_1.0-rc",
	} {
		plant(t, dataDir, folder+"/module.wasm", folder)
	}
	fetcher, pinned := start(t, krustlet.Settings{DataDir: dataDir}), "@sha256:"+strings.Repeat("a", 64)
	for image, want := range map[string]outcome{
		"app":                      gets("app/latest"),
		"app:v1":                   gets("app/v1"),
		"me/app:v1":                gets("me/app/v1"),
		"docker.io/app:v1":         gets("docker.io/app/v1"),
		"docker.io/library/app:v1": gets("docker.io/library/app/v1"),
		"localhost:5000/a/b:v1":    gets("localhost:5000/a/b/v1"),
		"my_team/app:V_1.0-rc":     gets("my_team/app/V_1.0-rc"),
		"r.io/app" + pinned:        gets("r.io/app/latest"),
		"r.io/app:v1" + pinned:     gets("r.io/app/v1"),
		"full:v1":                  refused("not available locally"),
		"app:v2":                   refused("not available locally"),
		"App:v1":                   refused("invalid reference format"),
		"me/../app:v1":             refused("invalid reference format"),
		"[::1]:5000/app:v1":        refused("invalid reference format"),
	} {
		want.check(t, fetcher, krustlet.Request{Image: image, Policy: corev1.PullNever})
	}
}

func (start Start) policies(t *testing.T) {
	const ping, manifest, blob = "GET /v2/", "GET /v2/app/manifests/", "GET /v2/app/blobs/sha256:first"
	current := digest.FromString(artifact).String()
	pull := []string{ping, manifest + "v1", blob}
	askAndPull := append([]string{ping, manifest + "v1"}, pull...)
	for _, c := range []struct {
		name, tag      string
		policy         corev1.PullPolicy
		module, digest string // What the store holds beforehand.
		want           outcome
		requests       []string
	}{
		{"Never, absent", "v1", corev1.PullNever, "", "", refused("not available locally"), nil},
		{"Never, present", "v1", corev1.PullNever, "stored", "", gets("stored"), nil},
		{"IfNotPresent, absent", "v1", corev1.PullIfNotPresent, "", "", gets("first"), pull},
		{"IfNotPresent, stale", "v1", corev1.PullIfNotPresent, "stored", "sha256:old", gets("stored"), nil},
		{"Always, no digest", "v1", corev1.PullAlways, "stored", "", gets("first"), askAndPull},
		{"Always, stale", "v1", corev1.PullAlways, "stored", "sha256:old", gets("first"), askAndPull},
		{"Always trusts the digest", "v1", corev1.PullAlways, "stored", current, gets("stored"), pull[:2]},
		{"Always, digest and newline", "v1", corev1.PullAlways, "stored", current + "\n", gets("first"), askAndPull},
		{"Always, digest alone", "v1", corev1.PullAlways, "", current, refused("not available locally"), pull[:2]},
		{"default for a tag", "v1", "", "stored", current, gets("stored"), nil},
		{"default for latest", "latest", "", "stored", current, gets("stored"), []string{ping, manifest + "latest"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			r, dataDir := serve(t, artifact, nil), t.TempDir()
			for file, content := range map[string]string{"module.wasm": c.module, "digest.txt": c.digest} {
				if content != "" {
					plant(t, dataDir, r.host+"/app/"+c.tag+"/"+file, content)
				}
			}
			fetcher := start(t, krustlet.Settings{DataDir: dataDir, InsecureRegistries: []string{r.host}})
			c.want.check(t, fetcher, krustlet.Request{Image: r.host + "/app:" + c.tag, Policy: c.policy})
			r.wantRequests(t, c.requests...)
		})
	}
	t.Run("after a pull", func(t *testing.T) {
		r := serve(t, artifact, nil)
		fetcher, image := start.trusting(t, r), r.host+"/app:v1"
		gets("first").check(t, fetcher, krustlet.Request{Image: image})
		r.wantRequests(t, pull...)
		gets("first").check(t, fetcher, krustlet.Request{Image: image, Policy: corev1.PullAlways})
		r.wantRequests(t, pull[:2]...)
		r.Close()
		gets("first").check(t, fetcher, krustlet.Request{Image: image})
		refused("connection refused").check(t, fetcher, krustlet.Request{Image: image, Policy: corev1.PullAlways})
	})
	t.Run("all digests share a folder", func(t *testing.T) {
		r := serve(t, artifact, nil)
		fetcher := start.trusting(t, r)
		for _, pinned := range []string{current, digest.FromString("another").String()} {
			request := krustlet.Request{Image: r.host + "/app@" + pinned, Policy: corev1.PullIfNotPresent}
			gets("first").check(t, fetcher, request)
		}
		r.wantRequests(t, ping, manifest+current, blob)
	})
}
