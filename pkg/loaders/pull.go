package loaders

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/noderuntime"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

// provePull has the node pull the image, which also warms it. If the node does
// not trust the registry, it mends that where it can, and tries once more.
func (p *push) provePull(ctx context.Context, t target) error {
	defer p.loader.step(t.node.Name, "pull")()
	if t.node.Runtime == detect.KrustletRuntime {
		return p.pullOnKrustlet(ctx, t)
	}
	host := hostOf(p.report.Ref)
	pull := func() error { return p.pull(ctx, t) }
	err := pull()
	switch code := problem.CodeOf(err); {
	case code == problem.RegistryPlainHTTP && p.plainHTTP:
		err = t.node.trust(ctx, host, nil, pull)
	case code == problem.RegistryUntrusted && len(p.loader.options.Registry.CA) > 0:
		err = t.node.trust(ctx, host, p.loader.options.Registry.CA, pull)
	case code == problem.RegistryUntrusted:
		return fmt.Errorf("%w; pass the registry's CA with --registry-ca, and devload gives it to the node", err)
	}
	switch problem.CodeOf(err) {
	case problem.RegistryAuth:
		return fmt.Errorf("%w; add a docker-registry Secret for %s to the imagePullSecrets of the namespace's default service account", err, host)
	case problem.RegistryUnreachable:
		return fmt.Errorf("%w; if the nodes know the registry by another name than %s, give that with --registry-from-nodes", err, host)
	default:
		return err
	}
}

// pull runs a pod whose containers have no program to start, so that nothing of the image runs.
func (p *push) pull(ctx context.Context, t target) error {
	spec := corev1.PodSpec{SecurityContext: &corev1.PodSecurityContext{
		RunAsNonRoot: new(true), RunAsUser: new(int64(65534)), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}}
	spec.Containers = p.pullers(corev1.Container{
		Command:         []string{"/devload-only-pulls"},
		SecurityContext: &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}},
	})
	return p.runPullPod(ctx, t, spec, func(pod corev1.Pod) (bool, error) { return hasPulled(pod, p.report) })
}

// pullers are two copies of a container: one pulls the content reference, and one the name.
func (p *push) pullers(each corev1.Container) (containers []corev1.Container) {
	for i, name := range []image.Name{p.report.Ref, p.report.Name} {
		each.Name, each.Image, each.ImagePullPolicy = fmt.Sprint("pull-", i), string(name), corev1.PullAlways
		containers = append(containers, each)
	}
	return containers
}

func (p *push) runPullPod(ctx context.Context, t target, spec corev1.PodSpec, pulled func(corev1.Pod) (bool, error)) error {
	api, err := p.loader.host.api()
	if err != nil {
		return err
	}
	ctx, watch := p.loader.watch(ctx)
	defer watch.stop()
	watch.progress(max(p.total, pullAllowance))
	helper, err := api.StartHelper(ctx, p.loader.namespace(api), t.node.Name, spec)
	if err != nil {
		return fmt.Errorf("prove that it can pull: %w", err)
	}
	defer helper.Remove(ctx)
	return helper.Await(ctx, pulled)
}

// pullAllowance stands for the layers that the registry had already, but the node may lack.
const pullAllowance = 256 << 20

func hasPulled(pod corev1.Pod, report *ImageReport) (bool, error) {
	var ids []string
	for _, container := range pod.Status.ContainerStatuses {
		switch waiting := container.State.Waiting; {
		case container.ImageID != "":
			ids = append(ids, container.ImageID)
		case waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "RunContainerError":
			return false, noderuntime.PullFailure(waiting.Message).Errorf("it cannot pull %s: %s", report.Name, cmp.Or(waiting.Message, waiting.Reason))
		}
	}
	switch {
	case len(ids) == len(pod.Spec.Containers) && ids[0] != ids[1]:
		return false, problem.NameTaken.Errorf("another push gave the name to another image meanwhile; this image is in the registry as %s", report.Ref)
	case len(ids) < len(pod.Spec.Containers) && pod.Status.Reason != "":
		return false, fmt.Errorf("the pod that was to pull the image was turned away: %s", cmp.Or(pod.Status.Message, pod.Status.Reason))
	}
	return len(ids) == len(pod.Spec.Containers), nil
}
