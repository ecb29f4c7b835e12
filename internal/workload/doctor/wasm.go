package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/driver/registry"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

const krustletArch = "wasm32-wasi"

func (e *exam) hasKrustlet() bool {
	return slices.ContainsFunc(e.Cluster.Nodes, func(node detect.Node) bool {
		return node.Runtime == detect.KrustletRuntime
	})
}

// toKrustlet keeps the pod's own tolerations, since a merge replaces that list whole.
func toKrustlet(c podCase) (merge workload.Merge) {
	merge.Spec.NodeName, merge.Spec.NodeSelector = removed, map[string]string{corev1.LabelArchStable: krustletArch}
	merge.Spec.Tolerations = slices.Clone(c.pod.Spec.Tolerations)
	for _, effect := range []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute} {
		if !tolerates(c.pod, effect) {
			toleration := corev1.Toleration{Key: corev1.LabelArchStable, Value: krustletArch, Effect: effect}
			merge.Spec.Tolerations = append(merge.Spec.Tolerations, toleration)
		}
	}
	return merge
}

func tolerates(pod corev1.Pod, effect corev1.TaintEffect) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		coversEffect := t.Effect == "" || t.Effect == effect
		coversKey := t.Key == "" || t.Key == corev1.LabelArchStable
		return coversEffect && coversKey && (t.Operator == corev1.TolerationOpExists || t.Value == krustletArch)
	})
}

func (e *exam) checkUnscheduled(c podCase) {
	selector := c.pod.Spec.NodeSelector
	wantsKrustlet := selector[corev1.LabelArchStable] == krustletArch || selector["type"] == "krustlet"
	toleratesBoth := tolerates(c.pod, corev1.TaintEffectNoSchedule) && tolerates(c.pod, corev1.TaintEffectNoExecute)
	if wantsKrustlet && e.hasKrustlet() && !toleratesBoth {
		const cause = "it selects krustlet's node, but does not tolerate both of that node's taints"
		e.add(c.finding(TolerationMissing, cause, e.change(c, toKrustlet(c)),
			"the taints are "+corev1.LabelArchStable+"="+krustletArch+", NoSchedule and NoExecute"))
	}
}

func (e *exam) wasmOnContainerNode(ctx context.Context, c podCase) (Finding, bool) {
	here := e.Local.Find(ctx, c.name)
	stored, onNode := find(e.nodeOf(c), string(c.name))
	if c.volume != "" {
		return Finding{}, false // A volume is not run, so it may hold anything.
	}
	mentionsWasm := strings.Contains(c.message, ".wasm") || strings.Contains(c.message, "vnd.wasm")
	isWasm := here != nil && here.Wasm() != nil || strings.Contains(stored.Platforms, "wasm") || mentionsWasm
	if !isWasm || c.pod.Spec.RuntimeClassName != nil && !strings.Contains(c.message, wrongFormat) {
		return Finding{}, false
	}
	var fix string
	if here != nil && !onNode {
		fix = e.load(c.name) + "\n"
	}
	classes, _ := kube.RuntimeClasses.List(ctx, e.API, "", kube.Selector{}) // Without them, the fix is a comment.
	var merge workload.Merge
	for _, class := range classes {
		isFirstCrun := strings.Contains(class.Handler, "crun") && merge.Spec.RuntimeClassName == ""
		if strings.Contains(class.Handler, "wasm") || isFirstCrun {
			merge.Spec.RuntimeClassName = class.Name
			merge.Metadata.Annotations = map[string]string{
				"run.oci.handler": "wasm-smart", "module.wasm.image/variant": "compat-smart",
			}
		}
	}
	switch {
	case merge.Spec.RuntimeClassName != "":
		fix += e.change(c, merge)
	case e.hasKrustlet():
		fix += e.change(c, toKrustlet(c))
	default:
		fix = "# install a wasm runtime (a runwasi shim, or crun) and a RuntimeClass for it; " +
			"`devload load` then prints what the pod needs"
	}
	cause := fmt.Sprintf("%s is WebAssembly, and the pod is run as an ordinary container", c.name.Short())
	return c.finding(WasmOnContainer, cause, fix), true
}

func (e *exam) onKrustlet(ctx context.Context, c podCase) (Finding, bool) {
	here := e.Local.Find(ctx, c.name)
	sidecars := []string{"istio-proxy", "istio-init", "linkerd-proxy", "linkerd-init"}
	isSidecar := slices.Contains(sidecars, c.container.Name)
	selectsKrustlet := c.pod.Spec.NodeSelector[corev1.LabelArchStable] == krustletArch
	ownerKind, _ := c.owner()
	runsEverywhere := ownerKind == workload.DaemonSet && !selectsKrustlet
	cause := fmt.Sprintf("%s is a container image, and krustlet runs only wasm", c.name.Short())
	var merge workload.Merge
	switch {
	case isSidecar:
		merge = c.changing(workload.ContainerMerge{Directive: "delete"})
		merge.Metadata.Labels = map[string]string{"sidecar.istio.io/inject": "false"}
		merge.Metadata.Annotations = map[string]string{"linkerd.io/inject": "disabled"}
		return c.finding(ContainerOnWasm, cause+"; a service mesh has injected it", e.change(c, merge)), true
	case here != nil && here.Wasm() == nil, here == nil && runsEverywhere:
		merge.Spec.NodeName, merge.Spec.NodeSelector = removed, map[string]string{corev1.LabelOSStable: "linux"}
		const evidence = "the pod tolerates the node's taints and does not select Linux"
		return c.finding(ContainerOnWasm, cause, e.change(c, merge), evidence), true
	case c.host() != "docker.io" && speaksPlainHTTP(ctx, c):
		cause := c.host() + " has only HTTP, " +
			"and krustlet speaks HTTPS to every registry that is not on its list, localhost included"
		load := e.devload("load", image.InRegistry(c.container.Image).From, "--registry-plain-http")
		return c.finding(InsecureRegistry, cause,
			"# start krustlet with --insecure-registries "+c.host()+"\n# or put the module straight into its store:\n"+
				e.thenNoPull(c, load)), true
	}
	return Finding{}, false
}

func speaksPlainHTTP(ctx context.Context, c podCase) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	return registry.LacksTLS(ctx, c.host())
}
