package loaders

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/internal/upload"
	"github.com/devload/devload/pkg/loaders/internal/watchdog"
)

// pull is the proof that a target's node can pull its image from the registry. It also leaves the image on the node.
type pull struct {
	*target
	loader    *Loader
	name, ref image.Name // What pods call the image in the registry.
	pushed    upload.Result
}

func (p pull) host() string {
	host, _, _ := strings.Cut(string(p.ref), "/")
	return host
}

// conclude gives the target its status.
func (p pull) conclude(ctx context.Context) {
	p.report.LayersPresent = p.pushed.Layers - p.pushed.LayersPushed
	if p.loader.options.DryRun {
		p.report.BytesToSend = p.pushed.BytesToPush
		p.skip(dryRunReason)
		return
	}
	p.report.BytesSent = p.pushed.BytesPushed
	p.report.LayersSent = p.pushed.LayersPushed
	err := p.prove(ctx)
	switch {
	case err != nil:
		p.fail(err)
	case p.pushed.Changed:
		p.succeed(Loaded)
	default:
		p.succeed(Present)
	}
}

// prove has the node pull. If the node does not trust the registry, it mends that where it can, and tries once more.
func (p pull) prove(ctx context.Context) error {
	defer event.StartStep(ctx, p.node.Name, "pull")()
	if p.isOnKrustlet() {
		return p.runOnKrustlet(ctx)
	}
	err := p.run(ctx)
	code := problem.CodeOf(err)
	ca := p.loader.options.Registry.CA
	switch {
	case code == problem.RegistryPlainHTTP && p.pushed.PlainHTTP:
		err = p.runWithTrust(ctx, nil)
	case code == problem.RegistryUntrusted && len(ca) > 0:
		err = p.runWithTrust(ctx, ca)
	case code == problem.RegistryUntrusted:
		return fmt.Errorf("%w; pass the registry's CA with --registry-ca, and devload gives it to the node", err)
	}
	switch problem.CodeOf(err) {
	case problem.RegistryAuth:
		return fmt.Errorf("%w; add a docker-registry Secret for %s "+
			"to the imagePullSecrets of the namespace's default service account", err, p.host())
	case problem.RegistryUnreachable:
		return fmt.Errorf("%w; if the nodes know the registry by another name than %s, "+
			"give that with --registry-from-nodes", err, p.host())
	default:
		return err
	}
}

const nobody int64 = 65534

// run starts a pod whose containers have no program to start, so that nothing of the image runs.
func (p pull) run(ctx context.Context) error {
	spec := corev1.PodSpec{
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot:   new(true),
			RunAsUser:      new(nobody),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: p.containersLike(corev1.Container{
			Command: []string{"/devload-only-pulls"},
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false),
				Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		}),
	}
	return p.runPod(ctx, spec, p.hasPulled)
}

// containersLike returns two copies of a container: one pulls the content reference, and one the name.
func (p pull) containersLike(template corev1.Container) []corev1.Container {
	var containers []corev1.Container
	for i, name := range []image.Name{p.ref, p.name} {
		container := template
		container.Name = fmt.Sprint("pull-", i)
		container.Image = string(name)
		container.ImagePullPolicy = corev1.PullAlways
		containers = append(containers, container)
	}
	return containers
}

// leastPullSize stands for the layers that the registry had already, but that the node may lack.
const leastPullSize = 256 << 20

func (p pull) runPod(ctx context.Context, spec corev1.PodSpec, hasPulled func(corev1.Pod) (bool, error)) error {
	cluster := p.loader.cluster
	api, err := cluster.Clients.API()
	if err != nil {
		return err
	}
	ctx, watch := p.node.Watch(ctx)
	defer watch.Stop()
	watch.Restart(watchdog.TimeToUnpack(max(p.pushed.BytesToPush, leastPullSize)))
	helper, err := api.StartHelper(ctx, cluster.PodNamespace(api), p.node.Name, spec)
	if err != nil {
		return fmt.Errorf("prove that it can pull: %w", err)
	}
	defer helper.Remove(ctx)
	return helper.Await(ctx, hasPulled)
}

func (p pull) hasPulled(pod corev1.Pod) (bool, error) {
	var ids []string
	for _, container := range pod.Status.ContainerStatuses {
		waiting := container.State.Waiting
		switch {
		case container.ImageID != "":
			ids = append(ids, container.ImageID)
		case waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "RunContainerError":
			cause := cmp.Or(waiting.Message, waiting.Reason)
			return false, PullFailure(waiting.Message).Errorf("it cannot pull %s: %s", p.name, cause)
		}
	}
	hasAll := len(ids) == len(pod.Spec.Containers)
	switch {
	case hasAll && ids[0] != ids[1]:
		return false, problem.NameTaken.Errorf(
			"another push gave the name to another image meanwhile; this image is in the registry as %s", p.ref)
	case !hasAll && pod.Status.Reason != "":
		cause := cmp.Or(pod.Status.Message, pod.Status.Reason)
		return false, fmt.Errorf("the pod that was to pull the image was turned away: %s", cause)
	}
	if hasAll {
		p.digests = []digest.Digest{kube.ImageDigest(pod.Status.ContainerStatuses[0])}
	}
	return hasAll, nil
}
