//go:build integration

package wholecluster

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

type finding struct{ Code, Severity, Subject, Cause, Fix string }

// awaitFindings runs doctor until it has exactly these findings, each given as "CODE START-OF-SUBJECT".
func awaitFindings(p *harness.Project, want ...string) (findings []finding) {
	p.T.Helper()
	harness.Eventually(p.T, func() error {
		result := p.Try("doctor", "-o", "json")
		findings = harness.Decode[struct{ Findings []finding }](result).Findings
		missing := slices.DeleteFunc(slices.Clone(want), func(w string) bool {
			return slices.ContainsFunc(findings, func(f finding) bool {
				return strings.HasPrefix(f.Code+" "+f.Subject, w)
			})
		})
		if len(missing) > 0 || len(findings) != len(want) {
			return fmt.Errorf("want %d findings, and lack %v, in %s%s",
				len(want), missing, result.Stdout, result.Stderr)
		}
		hasError := slices.ContainsFunc(findings, func(f finding) bool { return f.Severity == "error" })
		harness.WantEqual(p.T, "whether doctor failed", result.Status == 1, hasError)
		return nil
	})
	return findings
}

// applyFixes awaits the findings and runs their fixes as they are printed.
func applyFixes(p *harness.Project, want ...string) {
	p.T.Helper()
	for _, each := range awaitFindings(p, want...) {
		harness.Output(p.T, p.Program("sh", "-ec", each.Fix))
	}
}

func wantHealth(p *harness.Project) {
	p.T.Helper()
	awaitFindings(p)
}

func (c ownCluster) doctorOnPods(t *testing.T) {
	p := c.use(harness.ExampleProject(t, "hello-wasm"))
	wantHealth(p)
	p.Write("Dockerfile", "FROM --platform=linux/amd64 "+lab.BaseImage+" AS base\n"+
		"FROM scratch\nCOPY --from=base /bin /bin\n"+
		"ARG SAY\nENV SAY=$SAY\nCMD [\"sh\", \"-c\", \"echo started $SAY; sleep 600\"]\n")
	p.Write("container.yaml", "images: [{name: container}]")
	p = p.With("DEVLOAD_FILE=container.yaml")
	name := func(fault string) string { return p.Name + "-" + fault + ":v1" }
	build := func(fault string, flags ...string) string {
		p.Run(append([]string{"build", "--as", name(fault)}, flags...)...)
		return name(fault)
	}
	pods, want := map[string]string{}, []string{}
	fault := func(code, image, policy string) string {
		created := harness.Pod{Node: c.node, Image: image, Policy: policy}.Start(t, c)
		pods[created], want = "started", append(want, code+" pod/default/"+created)
		return created
	}
	stale := fault("image-stale", build("stale", "--load", "--nodes", c.node), "Never")
	harness.LogsOf(t, c, stale)
	build("stale", "--build-arg=SAY=anew")
	pods[stale], want = "started anew", append(want, "image-stale node/"+c.node)

	plain := build("host")
	fault("image-only-on-host", plain, "IfNotPresent")
	fault("image-on-other-nodes", build("other", "--load", "--nodes", c.Nodes[0]), "Never")
	fault("pull-policy-always", build("always", "--load", "--nodes", c.node), "Always")
	fault("platform-mismatch", build("arm", "--platform=linux/arm64"), "IfNotPresent")
	p.Run("load", plain, "--as", "localhost/"+name("podman"), "--nodes", c.node)
	fault("name-mismatch", name("podman"), "Never")
	harness.Docker(t, "tag", plain, name("namespace"))
	harness.Output(t, p.Program("sh", "-ec",
		fmt.Sprintf("docker save %s | docker exec -i %s ctr images import --local -", name("namespace"), c.node)))
	harness.Docker(t, "rmi", name("namespace"))
	fault("name-mismatch", name("namespace"), "Never")
	fault("image-not-found", name("unbuilt"), "Never")
	broken := harness.NewProject(t, "started")
	broken.Run("build")
	harness.Output(t, broken.Program("sh", "-ec",
		`mkdir ../layout; cd ../layout; docker save "$0" | tar -x; `+
			`rm $(grep -o 'blobs/[^"]*' manifest.json | tail -n 1)
		tar -c * | docker exec -i "$1" ctr -n k8s.io images import --local - 2>&1 | grep 'not found'`,
		broken.Image(), c.node))
	fault("image-broken", broken.Image(), "Never")
	p.Run("build", "-f", "devload.yaml", "--as", name("wasm"), "--load", "--nodes", c.node)
	pods[fault("wasm-on-container-node", name("wasm"), "Never")] = "Hello from wasm!"

	hash, err := bcrypt.GenerateFromPassword([]byte(harness.RegistryPassword), bcrypt.MinCost)
	harness.Check(t, err)
	p.Write("htpasswd", "me:"+string(hash)+"\n")
	private := harness.StartRegistry(t, harness.RegistryOptions{Env: []string{
		"REGISTRY_AUTH_HTPASSWD_REALM=lab", "REGISTRY_AUTH_HTPASSWD_PATH=" + p.Path("htpasswd"),
	}}).Host
	harness.OnNode(t, c.node, fmt.Sprintf(`mkdir -p /etc/containerd/certs.d/%s && `+
		`echo 'server = "http://%[1]s"' >/etc/containerd/certs.d/%[1]s/hosts.toml`, private))
	selfSigned := harness.StartRegistry(t, harness.RegistryOptions{TLS: true})
	harness.Docker(t, "save", "--output", p.Path("plain.tar"), plain)
	for code, host := range map[string]string{
		"registry-plain-http":  harness.StartRegistry(t, harness.RegistryOptions{}).Host,
		"registry-untrusted":   selfSigned.Host,
		"registry-auth":        private,
		"registry-unreachable": strings.Replace(harness.RunDistribution(t, nil), "127.0.0.1", "localhost", 1),
	} {
		harness.Output(t, p.Program("skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false",
			"--dest-creds=me:"+harness.RegistryPassword, "oci-archive:plain.tar", "docker://"+host+"/pushed:v1"))
		fault(code, host+"/pushed:v1", "Always")
	}

	awaitFindings(p, want...)
	one := p.Try("doctor", stale).WantStatus(0)
	harness.WantEqual(t, "the findings for one pod", strings.Count(one.Stdout, "To fix it:"), 1)
	applyFixes(p.With("REGISTRY_CA="+selfSigned.CA, "REGISTRY_USER=me", "REGISTRY_PASSWORD="+harness.RegistryPassword),
		want...)
	for created, message := range pods {
		harness.WantEqual(t, "the output after the fix", harness.LogsOf(t, c, created), message)
	}
	wantHealth(p)
}

func (c ownCluster) doctorOnNodes(t *testing.T) {
	p := c.use(harness.NewProject(t, "well"))
	p.Run("build", "--load", "--nodes", c.node)
	subject := " node/" + c.node

	harness.Output(t, p.Program("kind", "load", "docker-image", "--name", c.Name, "--nodes", c.node, lab.BaseImage))
	applyFixes(p, "stray-import-name"+subject)
	harness.Docker(t, "pause", c.node)
	applyFixes(p, "no-access"+subject)
	wantHealth(p)

	// With another tag of the pause image only, as when containerd and kubeadm disagree on an offline machine.
	const pause = "registry.k8s.io/pause"
	harness.OnNode(t, c.node,
		"ctr -n k8s.io images tag "+pause+":3.10.1 "+pause+":3.9 && ctr -n k8s.io images rm "+pause+":3.10.1")
	blocked := harness.Pod{Node: c.node, Image: p.Image()}.Start(t, c)
	offline := p.With("KUBECONFIG=/nonexistent")
	diagnosed := offline.Try("doctor", "--cluster", "kind/"+c.Name, "-o", "json").WantStatus(1)
	found := harness.Decode[struct{ Findings []finding }](diagnosed).Findings
	if len(found) != 1 || found[0].Code != "sandbox-image-missing" ||
		!strings.Contains(found[0].Fix, "--as "+pause+":3.10.1") {
		t.Fatalf("with no kubeconfig, the findings are %+v", found)
	}
	harness.Output(t, offline.Program("sh", "-ec", found[0].Fix))
	harness.WantEqual(t, "the output after the fix", harness.LogsOf(t, c, blocked), "well")

	usage := harness.OnNode(t, c.node, "df -P /var/lib/containerd | tail -1")
	used, err := strconv.Atoi(strings.TrimSuffix(strings.Fields(usage)[4], "%"))
	harness.Check(t, err)
	setThreshold := func(percent int) {
		lines := fmt.Sprintf("imageGCHighThresholdPercent: %d\nimageGCLowThresholdPercent: 0", percent)
		c.configureKubelet(t, "imageGC", lines, fmt.Sprintf(`"imageGCHighThresholdPercent":%d,`, percent))
	}
	setThreshold(min(used+4, 99))
	applyFixes(p, "image-gc-risk"+subject)
	wantHealth(p)
	harness.WantText(t, harness.OnNode(t, c.node, "crictl inspecti "+p.Image()), `"pinned": true`)
	setThreshold(100)
}
