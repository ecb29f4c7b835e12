package doctor

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/registry"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store/containerd"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// refusedByRegistry explains a pull that reached its registry.
// A name with no registry is rarely meant for Docker Hub, whose refusal would mislead.
func (e *exam) refusedByRegistry(_ context.Context, c podCase) (Finding, bool) {
	if c.host() == "docker.io" {
		return Finding{}, false
	}
	switch loaders.PullFailure(c.message) {
	case problem.RegistryPlainHTTP:
		return e.plainHTTP(c), true
	case problem.RegistryUntrusted:
		cause := fmt.Sprintf("the node does not know the CA that signed the certificate of %s", c.host())
		return c.finding(RegistryUntrusted, cause, e.giveCA(c)), true
	case problem.RegistryAuth:
		var merge workload.Merge
		secret := "login-" + strings.NewReplacer(":", "-", "[", "", "]", "").Replace(strings.ToLower(c.host()))
		merge.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: secret}}
		cause := fmt.Sprintf("%s refuses the pod's credentials, or it has none", c.host())
		create := e.kubectl(c, "create", "secret", "docker-registry", secret, "--docker-server", c.host()) +
			` --docker-username "$REGISTRY_USER" --docker-password "$REGISTRY_PASSWORD"`
		fix := "# with REGISTRY_USER and REGISTRY_PASSWORD set\n" + create + "\n" + e.change(c, merge)
		return c.finding(RegistryAuth, cause, fix), true
	default:
		return Finding{}, false
	}
}

func (e *exam) registryOutOfReach(ctx context.Context, c podCase) (Finding, bool) {
	unreachable := loaders.PullFailure(c.message) == problem.RegistryUnreachable
	if c.host() == "docker.io" || !unreachable || c.says("not found", "manifest unknown") {
		return Finding{}, false
	}
	return e.outOfReach(ctx, c), true
}

// pullWasBlocked reports whether the pull failed before the registry could say if it has the image.
func (c podCase) pullWasBlocked() bool {
	return c.metRateLimit() || c.says("dial tcp", "i/o timeout", "no such host", "TLS handshake timeout",
		"connection reset", "network is unreachable", "deadline exceeded", "Client.Timeout exceeded")
}

func (c podCase) metRateLimit() bool { return c.says("toomanyrequests", "too many requests") }

func (e *exam) outOfReach(ctx context.Context, c podCase) Finding {
	cause := fmt.Sprintf("the node cannot reach %s", c.host())
	switch {
	case c.metRateLimit():
		cause = fmt.Sprintf("the node has met the rate limit of %s", c.host())
	case registry.IsLoopback(c.host()):
		cause += ", since on the node that means the node itself and not this machine"
	}
	if e.Local.Find(ctx, c.name) != nil {
		return c.finding(RegistryOutOfReach, cause, e.loadForPod(ctx, c), "this machine has "+c.name.Short())
	}
	fix := e.thenNoPull(c, e.devload("load", image.RegistryPrefix+string(c.name)))
	return c.finding(RegistryOutOfReach, cause, fix)
}

func (e *exam) engineAdvice(c podCase, withCA bool) string {
	node := e.detected(c.pod.Spec.NodeName)
	advice := loaders.TrustAdvice(node.Runtime, c.host(), withCA)
	assumed := containerd.AssumeTrust(c.host(), "", node.RuntimeVersion)
	if node.Runtime == detect.Containerd {
		advice = "unless it is so already, " + assumed.Setting() + "; then " + assumed.Creation(withCA)
	}
	return comment(advice)
}

func (e *exam) plainHTTP(c podCase) Finding {
	node := e.nodeOf(c)
	trust, known := node.Trust[c.host()]
	why := cmp.Or(trust.Cause, "nothing there says otherwise")
	cause := fmt.Sprintf("the node speaks HTTPS to %s, which has only HTTP: %s", c.host(), why)
	if !known {
		return c.finding(RegistryPlainHTTP, cause, e.engineAdvice(c, false))
	}
	fix := onNode(node, writeLines(trust.File, trust.Entry)) + "\n" + e.restart(c)
	if trust.Setting != "" {
		fix = "# first, on the node: " + trust.Setting + "\n" + fix
	}
	return c.finding(RegistryPlainHTTP, cause, fix)
}

func writeLines(file, text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	printLines := shell.Command(append([]string{"printf", `%s\n`}, lines...)...)
	return string(shell.Command("mkdir", "-p", path.Dir(file)) + " && " + printLines + " >" + shell.Command(file))
}

// giveCA uses the form that needs no hosts.toml: containerd trusts any .crt in the registry's folder.
func (e *exam) giveCA(c podCase) string {
	node := e.nodeOf(c)
	trust, known := node.Trust[c.host()]
	if !known || node.Shell == "" || trust.Setting != "" && strings.Contains(trust.Cause, "config_path is empty") {
		return e.engineAdvice(c, true)
	}
	folder := path.Dir(trust.File)
	write := "cat >" + shell.Command(path.Join(folder, "ca.crt"))
	store := shell.Command("mkdir", "-p", folder) + " && " + write + ` <<"END"`
	return fmt.Sprintf("# with the registry's CA in the file that REGISTRY_CA names\n{ echo %s; "+
		"cat \"$REGISTRY_CA\"; echo END; } | %s\n%s",
		shell.Command(string(store)), node.Shell, e.restart(c))
}
