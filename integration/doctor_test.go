//go:build integration

package integration

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/devload/devload/integration/lab"
)

type finding struct{ Code, Severity, Subject, Cause, Fix string }

// await runs doctor until it has exactly these findings, each given as "CODE START-OF-SUBJECT".
func (p *project) await(want ...string) (findings []finding) {
	p.t.Helper()
	eventually(p.t, func() error {
		result := p.try("doctor", "-o", "json")
		findings = decode[struct{ Findings []finding }](result).Findings
		missing := slices.DeleteFunc(slices.Clone(want), func(w string) bool {
			return slices.ContainsFunc(findings, func(f finding) bool {
				return strings.HasPrefix(f.Code+" "+f.Subject, w)
			})
		})
		if len(missing) > 0 || len(findings) != len(want) {
			return fmt.Errorf("want %d findings, and lack %v, in %s%s",
				len(want), missing, result.stdout, result.stderr)
		}
		hasError := slices.ContainsFunc(findings, func(f finding) bool { return f.Severity == "error" })
		wantEqual(p.t, "whether doctor failed", result.status == 1, hasError)
		return nil
	})
	return findings
}

// cure awaits the findings and runs their fixes as they are printed.
func (p *project) cure(want ...string) {
	p.t.Helper()
	for _, each := range p.await(want...) {
		output(p.t, p.program("sh", "-ec", each.Fix))
	}
}

func (p *project) wantHealth() {
	p.t.Helper()
	p.await()
}

func (w ward) doctorOnPods(t *testing.T) {
	p := w.use(exampleProject(t, "hello-wasm"))
	p.wantHealth()
	p.write("Dockerfile", "FROM --platform=linux/amd64 "+lab.BaseImage+" AS base\n"+
		"FROM scratch\nCOPY --from=base /bin /bin\n"+
		"ARG SAY\nENV SAY=$SAY\nCMD [\"sh\", \"-c\", \"echo started $SAY; sleep 600\"]\n")
	p.write("container.yaml", "images: [{name: container}]")
	p = p.with("DEVLOAD_FILE=container.yaml")
	name := func(fault string) string { return p.name + "-" + fault + ":v1" }
	build := func(fault string, flags ...string) string {
		p.run(append([]string{"build", "--as", name(fault)}, flags...)...)
		return name(fault)
	}
	pods, want := map[string]string{}, []string{}
	fault := func(code, image, policy string) string {
		created := pod{node: w.node, image: image, policy: policy}.start(t, w)
		pods[created], want = "started", append(want, code+" pod/default/"+created)
		return created
	}
	stale := fault("image-stale", build("stale", "--load", "--nodes", w.node), "Never")
	logsOf(t, w, stale)
	build("stale", "--build-arg=SAY=anew")
	pods[stale], want = "started anew", append(want, "image-stale node/"+w.node)

	plain := build("host")
	fault("image-only-on-host", plain, "IfNotPresent")
	fault("image-on-other-nodes", build("other", "--load", "--nodes", w.Nodes[0]), "Never")
	fault("pull-policy-always", build("always", "--load", "--nodes", w.node), "Always")
	fault("platform-mismatch", build("arm", "--platform=linux/arm64"), "IfNotPresent")
	p.run("load", plain, "--as", "localhost/"+name("podman"), "--nodes", w.node)
	fault("name-mismatch", name("podman"), "Never")
	docker(t, "tag", plain, name("namespace"))
	output(t, p.program("sh", "-ec",
		fmt.Sprintf("docker save %s | docker exec -i %s ctr images import --local -", name("namespace"), w.node)))
	docker(t, "rmi", name("namespace"))
	fault("name-mismatch", name("namespace"), "Never")
	fault("image-not-found", name("unbuilt"), "Never")
	broken := newProject(t, "started")
	broken.run("build")
	output(t, broken.program("sh", "-ec",
		`mkdir ../layout; cd ../layout; docker save "$0" | tar -x; `+
			`rm $(grep -o 'blobs/[^"]*' manifest.json | tail -n 1)
		tar -c * | docker exec -i "$1" ctr -n k8s.io images import --local - 2>&1 | grep 'not found'`,
		broken.image(), w.node))
	fault("image-broken", broken.image(), "Never")
	p.run("build", "-f", "devload.yaml", "--as", name("wasm"), "--load", "--nodes", w.node)
	pods[fault("wasm-on-container-node", name("wasm"), "Never")] = "Hello from wasm!"

	hash, err := bcrypt.GenerateFromPassword([]byte(registryPassword), bcrypt.MinCost)
	check(t, err)
	p.write("htpasswd", "me:"+string(hash)+"\n")
	private := startRegistry(t, registryOptions{env: []string{
		"REGISTRY_AUTH_HTPASSWD_REALM=lab", "REGISTRY_AUTH_HTPASSWD_PATH=" + p.path("htpasswd"),
	}}).host
	onNode(t, w.node, fmt.Sprintf(`mkdir -p /etc/containerd/certs.d/%s && `+
		`echo 'server = "http://%[1]s"' >/etc/containerd/certs.d/%[1]s/hosts.toml`, private))
	selfSigned := startRegistry(t, registryOptions{tls: true})
	docker(t, "save", "--output", p.path("plain.tar"), plain)
	for code, host := range map[string]string{
		"registry-plain-http":  startRegistry(t, registryOptions{}).host,
		"registry-untrusted":   selfSigned.host,
		"registry-auth":        private,
		"registry-unreachable": strings.Replace(runDistribution(t, nil), "127.0.0.1", "localhost", 1),
	} {
		output(t, p.program("skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false",
			"--dest-creds=me:"+registryPassword, "oci-archive:plain.tar", "docker://"+host+"/pushed:v1"))
		fault(code, host+"/pushed:v1", "Always")
	}

	p.await(want...)
	one := p.try("doctor", stale).wantStatus(0)
	wantEqual(t, "the findings for one pod", strings.Count(one.stdout, "To fix it:"), 1)
	p.with("REGISTRY_CA="+selfSigned.ca, "REGISTRY_USER=me", "REGISTRY_PASSWORD="+registryPassword).cure(want...)
	for created, message := range pods {
		wantEqual(t, "the output after the fix", logsOf(t, w, created), message)
	}
	p.wantHealth()
}

func (w ward) doctorOnNodes(t *testing.T) {
	p := w.use(newProject(t, "well"))
	p.run("build", "--load", "--nodes", w.node)
	subject := " node/" + w.node

	output(t, p.program("kind", "load", "docker-image", "--name", w.Name, "--nodes", w.node, lab.BaseImage))
	p.cure("stray-import-name" + subject)
	docker(t, "pause", w.node)
	p.cure("no-access" + subject)
	p.wantHealth()

	// With another tag of the pause image only, as when containerd and kubeadm disagree on an offline machine.
	const pause = "registry.k8s.io/pause"
	onNode(t, w.node,
		"ctr -n k8s.io images tag "+pause+":3.10.1 "+pause+":3.9 && ctr -n k8s.io images rm "+pause+":3.10.1")
	blocked := pod{node: w.node, image: p.image()}.start(t, w)
	offline := p.with("KUBECONFIG=/nonexistent")
	diagnosed := offline.try("doctor", "--cluster", "kind/"+w.Name, "-o", "json").wantStatus(1)
	found := decode[struct{ Findings []finding }](diagnosed).Findings
	if len(found) != 1 || found[0].Code != "sandbox-image-missing" ||
		!strings.Contains(found[0].Fix, "--as "+pause+":3.10.1") {
		t.Fatalf("with no kubeconfig, the findings are %+v", found)
	}
	output(t, offline.program("sh", "-ec", found[0].Fix))
	wantEqual(t, "the output after the fix", logsOf(t, w, blocked), "well")

	usage := onNode(t, w.node, "df -P /var/lib/containerd | tail -1")
	used, err := strconv.Atoi(strings.TrimSuffix(strings.Fields(usage)[4], "%"))
	check(t, err)
	setThreshold := func(percent int) {
		lines := fmt.Sprintf("imageGCHighThresholdPercent: %d\nimageGCLowThresholdPercent: 0", percent)
		w.configureKubelet(t, "imageGC", lines, fmt.Sprintf(`"imageGCHighThresholdPercent":%d,`, percent))
	}
	setThreshold(min(used+4, 99))
	p.cure("image-gc-risk" + subject)
	p.wantHealth()
	wantText(t, onNode(t, w.node, "crictl inspecti "+p.image()), `"pinned": true`)
	setThreshold(100)
}
