//go:build linux

package contract

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cli"
	"github.com/devload/devload/pkg/detect"
)

// These tests change the user's home, so none of them runs in parallel.

func loginFor(key, password string) string {
	return fmt.Sprintf(`%q: {"auth": %q}`, key, base64.StdEncoding.EncodeToString([]byte(upstreamUser+":"+password)))
}

func logIn(t *testing.T, home string, u *upstream) {
	t.Helper()
	writeIn(t, home, ".docker/config.json", `{"auths": {`+loginFor(u.host(), upstreamPassword)+`}}`)
}

func installHelper(t *testing.T, home string, u *upstream, script string) {
	t.Helper()
	needShell(t)
	writeIn(t, home, ".docker/config.json", fmt.Sprintf(`{"credHelpers": {%q: "test"}}`, u.host()))
	program := writeIn(t, home, "bin/docker-credential-test", "#!/bin/sh\n"+script+"\n")
	t.Setenv("PATH", filepath.Dir(program)+":"+os.Getenv("PATH"))
}

func TestFailingHelperMattersOnlyIfTheRegistryRefuses(t *testing.T) {
	home, c, u := newHome(t), startCluster(t, detect.ViaLocal, "node"), startUpstream(t)
	public, private := u.publish(t, "public"), u.publish(t, "private")
	u.requireLogin(pathHas("/private/"))
	installHelper(t, home, u, "echo "+upstreamPassword+"; exit 1")
	c.devload(t, 0, named(public)...).wantLastImage(t, public, false)
	refused := c.devload(t, 1, named(private)...)
	refused.wantCode(t, problem.RegistryAuth)
	refused.wantSaid(t, "docker-credential-test failed")
	if strings.Contains(refused.stdout+refused.stderr, upstreamPassword) {
		t.Errorf("the helper's output is printed: %s", refused.stderr)
	}

	installHelper(t, home, u, fmt.Sprintf(`read -r server; [ "$server" = %s ] && echo '{"Username": %q, "Secret": %q}'`,
		u.host(), upstreamUser, upstreamPassword))
	c.devload(t, 0, named(private)...)
	installHelper(t, home, u, "exit 1")
	u.Close()
	c.devload(t, 0, preloading(t, private)...).wantLastImage(t, private, true)
}

func TestPodmansLoginsApplyBesideDockers(t *testing.T) {
	c, u := startCluster(t, detect.ViaLocal, "node"), startUpstream(t)
	image := u.publish(t, "team/db")
	u.requireLogin(pathHas("/"))
	wrong, ofTeam := loginFor(u.host()+"/other", "wrong")+",", loginFor(u.host()+"/team", upstreamPassword)
	for file, logins := range map[string]string{
		"run/containers/auth.json":     wrong + loginFor(u.host(), upstreamPassword),
		".config/containers/auth.json": loginFor(u.host(), "wrong") + "," + ofTeam,
		".docker/config.json":          wrong + loginFor("https://"+u.host()+"/v1/", upstreamPassword),
	} {
		home := newHome(t)
		writeIn(t, home, ".docker/config.json", `{"auths": {`+loginFor("elsewhere.invalid", "wrong")+`}}`)
		c.devload(t, 1, named(image)...).wantCode(t, problem.RegistryAuth)
		writeIn(t, home, file, `{"auths": {`+logins+`}}`)
		c.devload(t, 0, named(image)...)
	}
}

func TestDockersCertificatesApply(t *testing.T) {
	home, c, u := newHome(t), startCluster(t, detect.ViaLocal, "node"), newUpstream(t)
	u.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	u.StartTLS()
	image, folder := u.publish(t, "db"), filepath.Join(home, ".docker/certs.d", u.host())
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: u.Certificate().Raw}))
	key, err := x509.MarshalPKCS8PrivateKey(u.TLS.Certificates[0].PrivateKey)
	check(t, err)
	untrusted := c.devload(t, 1, named(image)...)
	writeIn(t, folder, "ca.crt", certificate)
	writeIn(t, folder, "client.cert", certificate)
	keyless := c.devload(t, 1, named(image)...)
	writeIn(t, folder, "client.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	c.devload(t, 0, named(image)...)
	untrusted.wantCode(t, problem.RegistryUntrusted)
	keyless.wantSaid(t, "client.cert cannot be used")
	wantNotSaved(t, home, image)

	// A certificate that is not trusted is no outage.
	check(t, os.RemoveAll(folder))
	c.devload(t, 1, preloading(t, image)...)
}

func TestTimeoutAndInterruptEndEveryWaitForARegistry(t *testing.T) {
	hang := func(matches func(*http.Request) bool, status int) func(*testing.T, *upstream, func()) {
		return func(_ *testing.T, u *upstream, reached func()) {
			u.answerWith(func(w http.ResponseWriter, r *http.Request) bool {
				if !matches(r) {
					return false
				}
				if status != 0 {
					w.Header().Set("Retry-After", "100")
					w.WriteHeader(status)
					_ = http.NewResponseController(w).Flush()
				}
				reached()
				<-r.Context().Done()
				return true
			})
		}
	}
	for name, stall := range map[string]func(t *testing.T, u *upstream, reached func()){
		"greeting":         hang(pathHas("/"), 0),
		"manifest":         hang(pathHas("/manifests/"), 0),
		"a blob's body":    hang(pathHas("/blobs/"), http.StatusOK),
		"a refusal's body": hang(pathHas("/manifests/"), http.StatusTooManyRequests),
		"credential helper": func(t *testing.T, u *upstream, reached func()) {
			t.Helper()
			installHelper(t, newHome(t), u, "perl -e 'sleep 8'; exit 1")
			time.AfterFunc(300*time.Millisecond, reached)
		},
	} {
		for flag, want := range map[string]int{"--timeout=300ms": 1, "--timeout=1m": 130} {
			t.Run(name+flag, func(t *testing.T) {
				c, u := startCluster(t, detect.ViaLocal, "node"), startUpstream(t)
				ctx, interrupt := context.WithCancel(t.Context())
				defer interrupt()
				args := append(named(u.publish(t, "db")), flag, "--kubeconfig", c.Kubeconfig)
				stall(t, u, map[int]func(){1: func() {}, 130: interrupt}[want])
				began := time.Now()
				status := cli.Run(ctx, args, cli.Streams{Out: io.Discard, Err: io.Discard})
				if took := time.Since(began); status != want || took > 5*time.Second {
					t.Errorf("got the status %d after %s, want %d at once", status, took, want)
				}
			})
		}
	}
}
