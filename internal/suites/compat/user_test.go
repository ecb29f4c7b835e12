//go:build linux

package compat

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
)

const projectFile = `images:
  - {name: module, wasm: {file: module.wasm}}
  - {name: server, go: {}}
`

// user is a home folder with one project, and a remote cluster whose only node runs krustlet.
type user struct {
	home, project string
	programs      string // First on PATH.
	krustletData  string
	sshLog        string
}

// newUser points the environment at a new user. Their ssh notes its arguments and starts a shell on this machine.
func newUser(t *testing.T, clusterUID string) user {
	t.Helper()
	home, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	in := func(name string) string { return filepath.Join(home, name) }
	u := user{
		home:         home,
		project:      in("project"),
		programs:     in("bin"),
		krustletData: in("krustlet"),
		sshLog:       in("ssh.log"),
	}

	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "DEVLOAD_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range map[string]string{
		"HOME":              home,
		"TMPDIR":            home,
		"XDG_CACHE_HOME":    in("cache"),
		"XDG_CONFIG_HOME":   in("config"),
		"KUBECONFIG":        in("kubeconfig"),
		"DOCKER_HOST":       "unix://" + in("absent.sock"),
		"DOCKER_CONTEXT":    "",
		"DOCKER_CONFIG":     in("docker"),
		"KRUSTLET_DATA_DIR": u.krustletData,
		"PATH":              u.programs + ":" + os.Getenv("PATH"),
	} {
		t.Setenv(name, value)
	}

	must(t, os.Mkdir(u.krustletData, 0o755))
	writeFile(t, filepath.Join(u.project, "devload.yaml"), projectFile)
	writeFile(t, filepath.Join(u.programs, "ssh"), fmt.Sprintf("#!/bin/sh\necho \"$*\" >>'%s'\nexec sh\n", u.sshLog))
	// Through this uname, the shell passes for the node's, while devload's own process does not.
	writeFile(t, filepath.Join(u.programs, "uname"), "#!/bin/sh\necho wasm-node\n")
	writeFile(t, in("kubeconfig"), fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: remote,
  clusters: [{name: remote, cluster: {server: %q}}], contexts: [{name: remote, context: {cluster: remote}}]}`,
		serveAPI(t, clusterUID)))
	return u
}

func (u user) inCache(name string) string { return filepath.Join(u.home, "cache/devload", name) }

// storedFolders maps each folder of the fixtures to where the released binary keeps it.
func (u user) storedFolders() map[string]string {
	// A record's folder is named after its project's path, which differs in each test.
	project := digest.FromString(filepath.Join(u.project, "devload.yaml")).Encoded()[:32]
	return map[string]string{
		"record": u.inCache("builds/" + project),
		"cache":  u.inCache("images-v1"),
		"config": filepath.Join(u.home, "config/devload"),
	}
}

func serveAPI(t *testing.T, clusterUID string) (address string) {
	t.Helper()
	const nodes = `{"apiVersion": "v1", "kind": "NodeList", "items": [{
		"metadata": {"name": "wasm-node", "labels": {"type": "krustlet"}},
		"status": {"conditions": [{"type": "Ready", "status": "True"}]}}]}`
	const namespace = `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system", "uid": %q}}`
	answers := map[string]string{
		"/api/v1/nodes":                  nodes,
		"/api/v1/namespaces/kube-system": fmt.Sprintf(namespace, clusterUID),
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, found := answers[r.URL.Path]
		if !found {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, answer)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual[Value comparable](t *testing.T, what string, got, want Value) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

// writeFile makes a script executable.
func writeFile(t *testing.T, path, content string) {
	t.Helper()
	mode := os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), mode))
}
