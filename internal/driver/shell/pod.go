package shell

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/driver/kube"
)

// PodOptions describe the pod through which Pod reaches a node.
type PodOptions struct {
	Node      string
	Namespace string
	// Borrowed are the node's folders that hold its sh and chroot, with their libraries.
	// They are mounted over the image's, so any image will do, and none is pulled.
	Borrowed []string
}

// podScript ends by itself if nobody attaches, and otherwise when its input does.
const podScript = `trap 'exit 1' TERM; (sleep 60; kill $$) & read -r attached; kill $!; exec chroot /host sh`

// Pod reaches a node through a pod that is not privileged and sees the node's files read-only.
func Pod(api *kube.Client, options PodOptions) Starter {
	return func(ctx context.Context) (Process, error) {
		image, err := imageOn(ctx, api, options.Node)
		if err != nil {
			return nil, err
		}
		helper, err := api.StartHelper(ctx, options.Namespace, options.Node, podSpec(image, options.Borrowed))
		if apierrors.IsForbidden(err) {
			return nil, fmt.Errorf("%w; choose with -n a namespace where you may run pods with hostPath volumes, such as kube-system", err)
		}
		if err != nil {
			return nil, err
		}
		if err := helper.Await(ctx, isRunning); err != nil {
			helper.Remove(ctx)
			return nil, err
		}
		reader, writer := io.Pipe()
		lifetime, end := context.WithCancel(context.WithoutCancel(ctx))
		return &pod{PipeWriter: writer, end: end, attach: func(stdout, stderr io.Writer) error {
			defer helper.Remove(lifetime)
			defer reader.Close()
			return api.Attach(lifetime, helper.Namespace, helper.Name, io.MultiReader(strings.NewReader("\n"), reader), stdout, stderr)
		}}, nil
	}
}

// imageOn picks an image that the node has: its pause image, or that of one of its pods.
func imageOn(ctx context.Context, api *kube.Client, name string) (string, error) {
	node, err := kube.Nodes.Get(ctx, api, "", name)
	if err != nil {
		return "", fmt.Errorf("read the node: %w", err)
	}
	var listed string
	for _, image := range node.Status.Images {
		for _, name := range image.Names {
			if listed = name; strings.Contains(name, "pause:") {
				return name, nil
			}
		}
	}
	pods, _ := kube.Pods.List(ctx, api, "", kube.Selector{Fields: "status.phase=Running,spec.nodeName=" + name}) // The list above may do.
	for _, running := range pods {
		listed = running.Spec.Containers[0].Image
	}
	if listed == "" {
		return "", fmt.Errorf("it reports no image to start a pod from; run any pod on %s first", name)
	}
	return listed, nil
}

func podSpec(image string, borrowed []string) corev1.PodSpec {
	// Kubernetes reads $$ in a command as one $.
	container := corev1.Container{
		Name: "shell", Image: image, ImagePullPolicy: corev1.PullIfNotPresent, Command: []string{"/bin/sh", "-c", strings.ReplaceAll(podScript, "$$", "$$$$")},
		Env: []corev1.EnvVar{{Name: "PATH", Value: "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}}, WorkingDir: "/",
		Stdin: true, StdinOnce: true,
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: new(int64(0)), RunAsGroup: new(int64(0)), AllowPrivilegeEscalation: new(false),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"SYS_CHROOT"}},
		},
	}
	// The node's network, since a node that is not Ready has none for pods.
	spec := corev1.PodSpec{HostNetwork: true}
	for i, folder := range append([]string{"/"}, borrowed...) {
		name, at := fmt.Sprint("host-", i), folder
		if folder == "/" {
			at = "/host"
		}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: folder}}})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: at, ReadOnly: true})
	}
	spec.Containers = []corev1.Container{container}
	return spec
}

func isRunning(pod corev1.Pod) (bool, error) {
	reason, message := pod.Status.Reason, pod.Status.Message
	for _, container := range pod.Status.ContainerStatuses {
		switch state := container.State; {
		case state.Running != nil:
			return true, nil
		case state.Terminated != nil:
			reason, message = state.Terminated.Reason, state.Terminated.Message
		case state.Waiting != nil && state.Waiting.Reason != "ContainerCreating":
			reason, message = state.Waiting.Reason, state.Waiting.Message
		}
	}
	if reason == "" {
		return false, nil
	}
	return false, fmt.Errorf("the pod that was to reach it did not start: %s", cmp.Or(message, reason))
}

type pod struct {
	*io.PipeWriter
	attach func(stdout, stderr io.Writer) error
	end    context.CancelFunc
}

func (p *pod) CopyOutput(stdout, stderr io.Writer) error { return p.attach(stdout, stderr) }

func (p *pod) Close() error {
	p.end()
	return p.PipeWriter.Close()
}
