//go:build integration

package registry

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

func TestOwnRegistry(t *testing.T) {
	harness.Parallel(t)
	p, cluster := harness.NewProject(t, "one"), harness.Lab.Cluster
	p.Try("build", "--load", "--via", "registry").WantStatus(1, "no registry", "devload registry up")
	p.Run("registry", "up")
	p.Run("registry", "up")
	harness.WantText(t, p.Run("registry", "status").Stdout, "localhost:5151", "3 of 3 nodes")
	hosting := harness.Kubectl(t, cluster, "-n", "kube-public", "get", "configmap", "local-registry-hosting",
		"-o", "yaml")
	harness.WantText(t, hosting, "hostFromContainerRuntime: localhost:5151")
	harness.WantEqual(t, "where it listens",
		strings.Fields(harness.OnNode(t, harness.Worker(), "ss -Hltn sport = 5151"))[3], "127.0.0.1:5151")

	first := p.Load("load", "--via", "registry").Want(t, "loaded", 3).Images[0]
	harness.WantEqual(t, "the name for pods", first.Name, "localhost:5151/"+p.Image())
	harness.Kubectl(t, cluster, "-n", "devload-registry", "delete", "pod", "-l", "app.kubernetes.io/name=registry")
	p.Run("registry", "up")
	p.Say("two")
	p.Load("build", "--load", "--via", "registry").Want(t, "loaded", 1)
	p.Load("load", "--via", "registry", "--nodes", harness.Worker()).Want(t, "present", 0)
	var pods []string
	for _, node := range cluster.Nodes {
		pods = append(pods, harness.Pod{Node: node, Image: first.Name, Policy: "Always"}.Start(t, cluster))
	}
	for _, name := range pods {
		harness.WantEqual(t, "the output", harness.LogsOf(t, cluster, name), "two")
	}

	// With no engine for the nodes and no right to run a pod that mounts them, only the registry is left.
	namespace := harness.NewNamespace(t, "pod-security.kubernetes.io/enforce: restricted")
	remote := []string{"load", "--node-engine=unix:///nonexistent", "--nodes", harness.Worker(), "-n", namespace}
	p.Try(append(remote, "--registry=auto")...).WantStatus(1, "may be production")
	remote = append(remote, "--allow-context", cluster.Context)
	p.Try(remote...).WantStatus(1, "--via registry", "changes the image's name")
	automatic := p.Run(append(remote, "--registry=auto")...).
		WantStatus(0, "using the registry", "changes the image's name")
	harness.WantText(t, automatic.Stdout, "localhost:5151/")

	harness.Kubectl(t, cluster, "-n", "kube-public", "label", "configmap", "local-registry-hosting",
		"app.kubernetes.io/managed-by-")
	harness.WantEqual(t, "the warnings", p.Run("registry", "down").Stderr, "")
	harness.Kubectl(t, cluster, "-n", "kube-public", "delete", "configmap",
		"local-registry-hosting") // It was left alone.
	harness.WantEqual(t, "the data that is left",
		harness.OnNode(t, cluster.Nodes[0], "ls /var/lib/devload-registry"), "")
	p.Try("registry", "status").WantStatus(1, "no registry")
	p.Run("registry", "down")
}

func TestNodeThatSpeaksHTTPSToAPlainRegistry(t *testing.T) {
	harness.Parallel(t)
	p, server := harness.NewProject(t, "mended"), harness.StartRegistry(t, harness.RegistryOptions{})
	p.Run("build")
	p.Try("load", "--via=registry", "--registry", server.Host).WantStatus(1, "plain HTTP", "--registry-plain-http")

	hosts := "/etc/containerd/certs.d/" + server.Host + "/hosts.toml"
	const ignored = "this is not TOML, so containerd ignores it"
	harness.OnNode(t, harness.Worker(), fmt.Sprintf("mkdir -p $(dirname %s) && echo %s >%[1]s", hosts, ignored))
	failed := p.Try(server.Flags("load", "-o", "json")...).
		WantStatus(1, "HTTP response to HTTPS client", hosts, "someone else's", `[host."http://`+server.Host+`"]`)
	harness.WantEqual(t, "the code", failed.Report().ErrorCode, "registry-plain-http")
	harness.WantEqual(t, "their file", harness.OnNode(t, harness.Worker(), "cat "+hosts), ignored)

	harness.OnNode(t, harness.Worker(), "rm "+hosts)
	p.Try(server.Flags("load", "--node-engine=unix:///nonexistent", "--allow-context", harness.Lab.Cluster.Context)...).
		WantStatus(1, "cannot reach the node", "config_path", hosts)
	harness.OnNode(t, harness.Worker(), "mkdir "+hosts+".draft")
	p.Try(server.Flags("load")...).WantStatus(1, "cannot write its entry", "Is a directory", "put this in "+hosts)
	harness.OnNode(t, harness.Worker(), "rmdir "+hosts+".draft")
	p.Run(server.Flags("load")...).WantStatus(0, "wrote "+hosts)
	pulling := harness.Pod{Node: harness.Worker(), Image: server.Host + "/" + p.Image(), Policy: "Always"}
	harness.WantEqual(t, "the output",
		harness.LogsOf(t, harness.Lab.Cluster, pulling.Start(t, harness.Lab.Cluster)), "mended")
}

func tokenFront(w http.ResponseWriter, r *http.Request, next http.Handler) {
	switch _, password, _ := r.BasicAuth(); {
	case r.URL.Path == "/token" && password == harness.RegistryPassword:
		fmt.Fprintf(w, `{"token": %q, "access_token": ""}`, harness.RegistryToken)
	case r.URL.Path == "/token" && r.Method == http.MethodPost:
		w.WriteHeader(http.StatusNotFound)
	case r.Header.Get("Authorization") == "Bearer "+harness.RegistryToken:
		next.ServeHTTP(w, r)
	default:
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="https://%s/token",service="lab"`, r.Host))
		http.Error(w, "refused: "+r.Header.Get("Authorization"), http.StatusUnauthorized)
	}
}

func TestRegistryWithLogin(t *testing.T) {
	harness.Parallel(t)
	hash, err := bcrypt.GenerateFromPassword([]byte(harness.RegistryPassword), bcrypt.MinCost)
	harness.Check(t, err)
	users := t.TempDir() + "/htpasswd"
	harness.WriteFile(t, users, "me:"+string(hash)+"\n")
	for name, options := range map[string]harness.RegistryOptions{
		"basic": {TLS: true, Env: []string{"REGISTRY_AUTH_HTPASSWD_REALM=lab", "REGISTRY_AUTH_HTPASSWD_PATH=" + users}},
		"token": {TLS: true, Front: tokenFront},
	} {
		t.Run(name, func(t *testing.T) {
			p, server, namespace := harness.NewProject(t, name), harness.StartRegistry(t,
				options), harness.NewNamespace(t, "")
			p.Run("build")
			p = p.With("DOCKER_CONFIG=" + p.Path("docker"))
			load := func(password string) harness.Outcome {
				encoded := base64.StdEncoding.EncodeToString([]byte("me:" + password))
				p.Write("docker/config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, server.Host, encoded))
				result := p.Try(server.Flags("load", "-v", "-o", "json", "-n", namespace)...)
				said := result.Stdout + result.Stderr
				if strings.Contains(said, "s3cret") || strings.Contains(said, encoded) {
					t.Errorf("a credential is printed:\n%s", said)
				}
				return result
			}
			p.Try("load", "--via=registry", "--registry", server.Host).
				WantStatus(1, "unknown authority", "--registry-ca")
			load("s3cret-but-wrong").WantStatus(1, "refuses access", "docker login")

			harness.Kubectl(t, harness.Lab.Cluster, "-n", namespace, "patch", "serviceaccount", "default",
				"-p", `{"imagePullSecrets": [{"name": "login"}]}`)
			load(harness.RegistryPassword).WantStatus(1, "cannot pull", "imagePullSecrets")
			harness.Kubectl(t, harness.Lab.Cluster, "-n", namespace, "create", "secret", "docker-registry", "login",
				"--from-file=.dockerconfigjson="+p.Path("docker/config.json"))
			load(harness.RegistryPassword).WantStatus(0)
		})
	}
}

// withoutDigest drops Docker-Content-Digest.
type withoutDigest struct{ http.ResponseWriter }

func (w withoutDigest) WriteHeader(status int) {
	w.Header().Del("Docker-Content-Digest")
	w.ResponseWriter.WriteHeader(status)
}

func TestRegistryThatFalters(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	var faults atomic.Int32
	server := harness.StartRegistry(t,
		harness.RegistryOptions{Front: func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method != http.MethodPatch || r.ContentLength < harness.DependenciesSize ||
				r.ContentLength > 2*harness.DependenciesSize {
				next.ServeHTTP(withoutDigest{w}, r)
				return
			}
			switch left := faults.Add(-1); {
			case left < 0:
				next.ServeHTTP(withoutDigest{w}, r)
			case left == 0:
				w.WriteHeader(http.StatusTooManyRequests)
			case left == 1:
				w.WriteHeader(http.StatusServiceUnavailable)
			default:
				_, _ = io.CopyN(io.Discard, r.Body, harness.DependenciesSize/2)
				panic(http.ErrAbortHandler)
			}
		}})
	p := harness.NewProject(t, "persistent")
	faults.Store(100)
	p.Try(server.Flags("build", "--load")...).WantStatus(1, "push a blob", "check that the registry runs")
	harness.WantEqual(t, "the manifests pushed", server.Take("PUT", "/manifests/"), 0)
	faults.Store(3)
	p.Load(server.Flags("load")...).Want(t, "loaded", harness.AnyLayers)
	p.Load(server.Flags("load")...).Want(t, "present", 0)
}

func TestRegistryAsASource(t *testing.T) {
	harness.Parallel(t)
	p, server := harness.NewProject(t, "one"), harness.StartRegistry(t, harness.RegistryOptions{})
	name := server.Host + "/third/party"
	publish := func() (digest string) {
		harness.Output(t, p.Program("sh", "-ec",
			`docker buildx build -q --platform linux/amd64,linux/arm64 -o type=oci,dest=a.tar .
			skopeo --insecure-policy copy --all --dest-tls-verify=false --digestfile digest `+
				`oci-archive:a.tar docker://`+name+":v1"))
		server.Take("", "")
		return harness.ReadFile(t, p.Path("digest"))
	}
	p.Write("Dockerfile", strings.Replace(harness.ReadFile(t, p.Path("Dockerfile")), lab.BaseImage,
		"--platform=linux/amd64 "+lab.BaseImage+" AS base\nFROM scratch\nCOPY --from=base /bin /bin", 1))
	load := func(reference string) harness.Report {
		return p.With("DOCKER_HOST=unix:///nonexistent").
			Load("load", "registry://"+reference, "--registry-plain-http",
				"--node-engine", harness.Lab.Engine.Host, "--nodes", harness.Worker())
	}
	publish()
	load(name+":v1").Want(t, "loaded", harness.AnyLayers)
	p.Say("two")
	pinned := name + "@" + publish()
	harness.WantEqual(t, "the name", load(pinned).Want(t, "loaded", 1).Images[0].Name, pinned)
	harness.WantEqual(t, "the blobs fetched (a config and a layer)", server.Take("GET", "/blobs/"), 2)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, pinned, "two", harness.Worker())
	p.Try("load", "registry://"+name+":absent", "--registry-plain-http").WantStatus(1, "has no image")
}
