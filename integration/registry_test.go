//go:build integration

package integration

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/devload/devload/integration/lab"
)

func TestOwnRegistry(t *testing.T) {
	t.Parallel()
	p, cluster := newProject(t, "one"), theLab.Cluster
	p.try("build", "--load", "--via", "registry").wantStatus(1, "no registry", "devload registry up")
	p.run("registry", "up")
	p.run("registry", "up")
	wantText(t, p.run("registry", "status").stdout, "localhost:5151", "3 of 3 nodes")
	hosting := kubectl(t, cluster, "-n", "kube-public", "get", "configmap", "local-registry-hosting", "-o", "yaml")
	wantText(t, hosting, "hostFromContainerRuntime: localhost:5151")
	wantEqual(t, "where it listens", strings.Fields(onNode(t, worker(), "ss -Hltn sport = 5151"))[3], "127.0.0.1:5151")

	first := p.load("load", "--via", "registry").want(t, "loaded", 3).Images[0]
	wantEqual(t, "the name for pods", first.Name, "localhost:5151/"+p.image())
	kubectl(t, cluster, "-n", "devload-registry", "delete", "pod", "-l", "app.kubernetes.io/name=registry")
	p.run("registry", "up")
	p.say("two")
	p.load("build", "--load", "--via", "registry").want(t, "loaded", 1)
	p.load("load", "--via", "registry", "--nodes", worker()).want(t, "present", 0)
	var pods []string
	for _, node := range cluster.Nodes {
		pods = append(pods, pod{node: node, image: first.Name, policy: "Always"}.start(t, cluster))
	}
	for _, name := range pods {
		wantEqual(t, "the output", logsOf(t, cluster, name), "two")
	}

	// With no engine for the nodes and no right to run a pod that mounts them, only the registry is left.
	namespace := newNamespace(t, "pod-security.kubernetes.io/enforce: restricted")
	remote := []string{"load", "--node-engine=unix:///nonexistent", "--nodes", worker(), "-n", namespace}
	p.try(append(remote, "--registry=auto")...).wantStatus(1, "may be production")
	remote = append(remote, "--allow-context", cluster.Context)
	p.try(remote...).wantStatus(1, "--via registry", "changes the image's name")
	automatic := p.run(append(remote, "--registry=auto")...).
		wantStatus(0, "using the registry", "changes the image's name")
	wantText(t, automatic.stdout, "localhost:5151/")

	kubectl(t, cluster, "-n", "kube-public", "label", "configmap", "local-registry-hosting",
		"app.kubernetes.io/managed-by-")
	wantEqual(t, "the warnings", p.run("registry", "down").stderr, "")
	kubectl(t, cluster, "-n", "kube-public", "delete", "configmap", "local-registry-hosting") // It was left alone.
	wantEqual(t, "the data that is left", onNode(t, cluster.Nodes[0], "ls /var/lib/devload-registry"), "")
	p.try("registry", "status").wantStatus(1, "no registry")
	p.run("registry", "down")
}

func TestNodeThatSpeaksHTTPSToAPlainRegistry(t *testing.T) {
	t.Parallel()
	p, server := newProject(t, "mended"), startRegistry(t, registryOptions{})
	p.run("build")
	p.try("load", "--via=registry", "--registry", server.host).wantStatus(1, "plain HTTP", "--registry-plain-http")

	hosts := "/etc/containerd/certs.d/" + server.host + "/hosts.toml"
	const ignored = "this is not TOML, so containerd ignores it"
	onNode(t, worker(), fmt.Sprintf("mkdir -p $(dirname %s) && echo %s >%[1]s", hosts, ignored))
	failed := p.try(server.flags("load", "-o", "json")...).
		wantStatus(1, "HTTP response to HTTPS client", hosts, "someone else's", `[host."http://`+server.host+`"]`)
	wantEqual(t, "the code", failed.report().ErrorCode, "registry-plain-http")
	wantEqual(t, "their file", onNode(t, worker(), "cat "+hosts), ignored)

	onNode(t, worker(), "rm "+hosts)
	p.try(server.flags("load", "--node-engine=unix:///nonexistent", "--allow-context", theLab.Cluster.Context)...).
		wantStatus(1, "cannot reach the node", "config_path", hosts)
	onNode(t, worker(), "mkdir "+hosts+".draft")
	p.try(server.flags("load")...).wantStatus(1, "cannot write its entry", "Is a directory", "put this in "+hosts)
	onNode(t, worker(), "rmdir "+hosts+".draft")
	p.run(server.flags("load")...).wantStatus(0, "wrote "+hosts)
	pulling := pod{node: worker(), image: server.host + "/" + p.image(), policy: "Always"}
	wantEqual(t, "the output", logsOf(t, theLab.Cluster, pulling.start(t, theLab.Cluster)), "mended")
}

const registryPassword, registryToken = "s3cret-password", "s3cret-token"

func tokenFront(w http.ResponseWriter, r *http.Request, next http.Handler) {
	switch _, password, _ := r.BasicAuth(); {
	case r.URL.Path == "/token" && password == registryPassword:
		fmt.Fprintf(w, `{"token": %q, "access_token": ""}`, registryToken)
	case r.URL.Path == "/token" && r.Method == http.MethodPost:
		w.WriteHeader(http.StatusNotFound)
	case r.Header.Get("Authorization") == "Bearer "+registryToken:
		next.ServeHTTP(w, r)
	default:
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="https://%s/token",service="lab"`, r.Host))
		http.Error(w, "refused: "+r.Header.Get("Authorization"), http.StatusUnauthorized)
	}
}

func TestRegistryWithLogin(t *testing.T) {
	t.Parallel()
	hash, err := bcrypt.GenerateFromPassword([]byte(registryPassword), bcrypt.MinCost)
	check(t, err)
	users := t.TempDir() + "/htpasswd"
	writeFile(t, users, "me:"+string(hash)+"\n")
	for name, options := range map[string]registryOptions{
		"basic": {tls: true, env: []string{"REGISTRY_AUTH_HTPASSWD_REALM=lab", "REGISTRY_AUTH_HTPASSWD_PATH=" + users}},
		"token": {tls: true, front: tokenFront},
	} {
		t.Run(name, func(t *testing.T) {
			p, server, namespace := newProject(t, name), startRegistry(t, options), newNamespace(t, "")
			p.run("build")
			p = p.with("DOCKER_CONFIG=" + p.path("docker"))
			load := func(password string) outcome {
				encoded := base64.StdEncoding.EncodeToString([]byte("me:" + password))
				p.write("docker/config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, server.host, encoded))
				result := p.try(server.flags("load", "-v", "-o", "json", "-n", namespace)...)
				said := result.stdout + result.stderr
				if strings.Contains(said, "s3cret") || strings.Contains(said, encoded) {
					t.Errorf("a credential is printed:\n%s", said)
				}
				return result
			}
			p.try("load", "--via=registry", "--registry", server.host).
				wantStatus(1, "unknown authority", "--registry-ca")
			load("s3cret-but-wrong").wantStatus(1, "refuses access", "docker login")

			kubectl(t, theLab.Cluster, "-n", namespace, "patch", "serviceaccount", "default",
				"-p", `{"imagePullSecrets": [{"name": "login"}]}`)
			load(registryPassword).wantStatus(1, "cannot pull", "imagePullSecrets")
			kubectl(t, theLab.Cluster, "-n", namespace, "create", "secret", "docker-registry", "login",
				"--from-file=.dockerconfigjson="+p.path("docker/config.json"))
			load(registryPassword).wantStatus(0)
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
	t.Parallel()
	var faults atomic.Int32
	server := startRegistry(t, registryOptions{front: func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodPatch || r.ContentLength < dependenciesSize || r.ContentLength > 2*dependenciesSize {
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
			_, _ = io.CopyN(io.Discard, r.Body, dependenciesSize/2)
			panic(http.ErrAbortHandler)
		}
	}})
	p := newProject(t, "persistent")
	faults.Store(100)
	p.try(server.flags("build", "--load")...).wantStatus(1, "push a blob", "check that the registry runs")
	wantEqual(t, "the manifests pushed", server.take("PUT", "/manifests/"), 0)
	faults.Store(3)
	p.load(server.flags("load")...).want(t, "loaded", anyLayers)
	p.load(server.flags("load")...).want(t, "present", 0)
}

func TestRegistryAsASource(t *testing.T) {
	t.Parallel()
	p, server := newProject(t, "one"), startRegistry(t, registryOptions{})
	name := server.host + "/third/party"
	publish := func() (digest string) {
		output(t, p.program("sh", "-ec",
			`docker buildx build -q --platform linux/amd64,linux/arm64 -o type=oci,dest=a.tar .
			skopeo --insecure-policy copy --all --dest-tls-verify=false --digestfile digest `+
				`oci-archive:a.tar docker://`+name+":v1"))
		server.take("", "")
		return readFile(t, p.path("digest"))
	}
	p.write("Dockerfile", strings.Replace(readFile(t, p.path("Dockerfile")), lab.BaseImage,
		"--platform=linux/amd64 "+lab.BaseImage+" AS base\nFROM scratch\nCOPY --from=base /bin /bin", 1))
	load := func(reference string) report {
		return p.with("DOCKER_HOST=unix:///nonexistent").
			load("load", "registry://"+reference, "--registry-plain-http",
				"--node-engine", theLab.Engine.Host, "--nodes", worker())
	}
	publish()
	load(name+":v1").want(t, "loaded", anyLayers)
	p.say("two")
	pinned := name + "@" + publish()
	wantEqual(t, "the name", load(pinned).want(t, "loaded", 1).Images[0].Name, pinned)
	wantEqual(t, "the blobs fetched (a config and a layer)", server.take("GET", "/blobs/"), 2)
	wantPodsToPrint(t, theLab.Cluster, pinned, "two", worker())
	p.try("load", "registry://"+name+":absent", "--registry-plain-http").wantStatus(1, "has no image")
}
