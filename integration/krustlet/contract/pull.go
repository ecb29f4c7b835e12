package contract

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/devload/devload/integration/krustlet"
)

func (start Start) manifests(t *testing.T) {
	typed := func(mediaType string) string {
		return `{"schemaVersion":2,"mediaType":` + mediaType + `,` + content + `}`
	}
	layers := func(list string) string { return `{"schemaVersion":2,` + config + `,"layers":[` + list + `]}` }
	layer := func(mediaType string) string {
		return `{"mediaType":"` + mediaType + `","digest":"sha256:first","size":5}`
	}
	for _, c := range []struct {
		name, manifest string
		want           outcome
	}{
		{"no media type", artifact, gets("first")},
		{"null media type", typed("null"), gets("first")},
		{"Docker media type", typed(`"application/vnd.docker.distribution.manifest.v2+json"`), gets("first")},
		{"OCI media type", typed(`"application/vnd.oci.image.manifest.v1+json"`), refused("unsupported media type")},
		{"empty media type", typed(`""`), refused("unsupported media type")},
		{
			"index", `{"schemaVersion":2,"mediaType":"application/vnd.oci.image.index.v1+json","manifests":[]}`,
			refused("unsupported media type"),
		},
		{"index with no media type", `{"schemaVersion":2,"manifests":[]}`, refused("missing field")},
		{"schema 1", `{"schemaVersion":1,` + content + `}`, refused("unsupported schema version")},
		{"not JSON", "<html>", refused("failed to parse")},
		{"unknown field", `{"schemaVersion":2,"artifactType":"x/y",` + content + `}`, gets("first")},
		{"no config", `{"schemaVersion":2,"layers":[` + firstLayer + `]}`, refused("missing field")},
		{"config with no size", strings.Replace(artifact, `,"size":2`, "", 1), refused("missing field")},
		{"any config type", strings.Replace(artifact, "vnd.wasm.config", "vnd.other", 1), gets("first")},
		{"no layers", layers(""), refused("no layers to pull")},
		{"two modules", layers(secondLayer + "," + firstLayer), gets("second")},
		{"CNCF layer", layers(layer("application/wasm")), refused("incompatible layer media type")},
		{
			"container layer", layers(layer("application/vnd.oci.image.layer.v1.tar+gzip")),
			refused("incompatible layer media type"),
		},
		{"module and data", layers(firstLayer + "," + layer("text/plain")), refused("incompatible layer media type")},
		{"missing blob", strings.Replace(artifact, "sha256:first", "sha256:gone", 1), gets(noSuchBlob)},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := serve(t, c.manifest, nil)
			c.want.check(t, start.trusting(t, r), krustlet.Request{Image: r.host + "/app:v1"})
		})
	}
}

func (start Start) responses(t *testing.T) {
	const accept = "application/vnd.docker.distribution.manifest.v2+json," +
		"application/vnd.docker.distribution.manifest.list.v2+json,application/vnd.oci.image.manifest.v1+json"
	for _, c := range []struct {
		name         string
		status       int
		digest, body string
		want         outcome
	}{
		{"any digest and content type", http.StatusOK, "sha256:wrong", artifact, gets("first")},
		{"no digest", http.StatusOK, "", artifact, refused("did not return a digest header")},
		{
			"unknown tag", http.StatusNotFound, "",
			`{"errors":[{"code":"MANIFEST_UNKNOWN","message":"manifest unknown"}]}`, refused("manifest unknown"),
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := serve(t, artifact, func(w http.ResponseWriter, r *http.Request) bool {
				if !isManifest(r) {
					return false
				}
				if got := r.Header.Get("Accept"); got != accept {
					t.Errorf("Accept is %q, want %q", got, accept)
				}
				if c.digest != "" {
					w.Header().Set("Docker-Content-Digest", c.digest)
				}
				return answer(w, c.status, c.body)
			})
			c.want.check(t, start.trusting(t, r), krustlet.Request{Image: r.host + "/app:v1"})
		})
	}
}

func (start Start) protocols(t *testing.T) {
	plain := serve(t, artifact, nil)
	secure, certificate := serveTLS(t)
	// The two TLS libraries word their errors differently, but both name the address.
	overHTTPS := refused("https://" + plain.host)
	for _, c := range []struct {
		name, host, listed, trust string
		want                      outcome
	}{
		{"listed", plain.host, plain.host, "", gets("first")},
		{"loopback is not exempt", plain.host, "", "", overHTTPS},
		{"listed with no port", plain.host, "127.0.0.1", "", overHTTPS},
		{"listed with a scheme", plain.host, plain.URL, "", overHTTPS},
		{"trusted certificate", secure.host, "", certificate, gets("first")},
		{"unknown certificate", secure.host, "", "", refused("certificate")},
	} {
		t.Run(c.name, func(t *testing.T) {
			settings := krustlet.Settings{
				DataDir:            t.TempDir(),
				InsecureRegistries: strings.Fields(c.listed),
				TrustFile:          c.trust,
			}
			c.want.check(t, start(t, settings), krustlet.Request{Image: c.host + "/app:v1"})
		})
	}
}

// bearer gives the user "me" a token for one repository, in the JSON field of that name.
func bearer(field string) front {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/token" {
			user, password, _ := r.BasicAuth()
			if user != "me" || password != "secret" || r.FormValue("service") != "test" {
				return answer(w, http.StatusUnauthorized, denied)
			}
			return answer(w, http.StatusOK, fmt.Sprintf(`{%q:%q}`, field, r.FormValue("scope")))
		}
		repository, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v2/"), "/")
		if r.Header.Get("Authorization") == "Bearer repository:"+repository+":pull" {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="test"`)
		return answer(w, http.StatusUnauthorized, denied)
	}
}

func basic(w http.ResponseWriter, r *http.Request) bool {
	if _, _, ok := r.BasicAuth(); ok {
		return false
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
	return answer(w, http.StatusUnauthorized, denied)
}

func (start Start) logins(t *testing.T) {
	late := func(w http.ResponseWriter, r *http.Request) bool {
		return r.URL.Path != "/v2/" && bearer("token")(w, r)
	}
	for _, c := range []struct {
		name     string
		front    front
		password string
		want     outcome
	}{
		{"token", bearer("token"), "secret", gets("first")},
		{"access token", bearer("access_token"), "secret", gets("first")},
		{"wrong password", bearer("token"), "wrong", refused("failed to authenticate")},
		{"Basic challenge", basic, "secret", refused("authentication required")},
		{"challenge after the ping", late, "secret", refused("authentication required")},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := serve(t, artifact, c.front)
			request := krustlet.Request{Image: r.host + "/app:v1", Username: "me", Password: c.password}
			c.want.check(t, start.trusting(t, r), request)
		})
	}
}

func (start Start) oneTokenPerRegistry(t *testing.T) {
	r := serve(t, artifact, bearer("token"))
	one := krustlet.Request{Image: r.host + "/one:v1", Username: "me", Password: "secret"}
	two := krustlet.Request{Image: r.host + "/two:v1", Username: "me", Password: "secret"}
	fetcher := start.trusting(t, r)
	gets("first").check(t, fetcher, one)
	refused("authentication required").check(t, fetcher, two)
	gets("first").check(t, start.trusting(t, r), two)
}
