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
	// They are mounted over the image's folders, so any image works and nothing has to be pulled.
	Borrowed []string
}

// podScript waits for the line break that Pod sends once it has attached, and then becomes the node's shell.
// It ends by itself if nobody attaches within a minute, and otherwise when its input ends.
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
			return nil, fmt.Errorf("%w; choose with -n a namespace "+
				"where you may run pods with hostPath volumes, such as kube-system", err)
		}
		if err != nil {
			return nil, err
		}
		if err := helper.Await(ctx, isRunning); err != nil {
			helper.Remove(ctx)
			return nil, err
		}
		return newPodProcess(ctx, api, helper), nil
	}
}

// imageOn picks an image that the node has: its pause image, or the image of a pod that runs there.
func imageOn(ctx context.Context, api *kube.Client, name string) (string, error) {
	node, err := kube.Nodes.Get(ctx, api, "", name)
	if err != nil {
		return "", fmt.Errorf("read the node: %w", err)
	}
	var fallback string
	for _, image := range node.Status.Images {
		for _, imageName := range image.Names {
			if strings.Contains(imageName, "pause:") {
				return imageName, nil
			}
			fallback = imageName
		}
	}
	runningThere := kube.Selector{Fields: "status.phase=Running,spec.nodeName=" + name}
	pods, _ := kube.Pods.List(ctx, api, "", runningThere) // If this fails, the Node's own list is used.
	for _, running := range pods {
		fallback = running.Spec.Containers[0].Image
		// A kubelet that verifies pulls refuses an image to a pod that lacks the secret which it was pulled with.
		if len(running.Spec.ImagePullSecrets) == 0 {
			break
		}
	}
	if fallback == "" {
		return "", fmt.Errorf("it reports no image to start a pod from; run any pod on %s first", name)
	}
	return fallback, nil
}

func podSpec(image string, borrowed []string) corev1.PodSpec {
	container := shellContainer(image)
	var volumes []corev1.Volume
	for i, folder := range append([]string{"/"}, borrowed...) {
		name := fmt.Sprint("host-", i)
		source := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: folder}}
		volumes = append(volumes, corev1.Volume{Name: name, VolumeSource: source})
		mount := corev1.VolumeMount{Name: name, MountPath: folder, ReadOnly: true}
		if folder == "/" {
			mount.MountPath = "/host"
		}
		container.VolumeMounts = append(container.VolumeMounts, mount)
	}
	return corev1.PodSpec{
		HostNetwork: true, // A node that is not Ready has no network for pods.
		Volumes:     volumes,
		Containers:  []corev1.Container{container},
	}
}

func shellContainer(image string) corev1.Container {
	const searchPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	script := strings.ReplaceAll(podScript, "$$", "$$$$") // Kubernetes reads $$ in a command as one $.
	return corev1.Container{
		Name:            "shell",
		Image:           image,
		ImagePullPolicy: corev1.PullIfNotPresent,
		Command:         []string{"/bin/sh", "-c", script},
		Env:             []corev1.EnvVar{{Name: "PATH", Value: searchPath}},
		WorkingDir:      "/",
		Stdin:           true,
		StdinOnce:       true,
		SecurityContext: &corev1.SecurityContext{
			RunAsUser:                new(int64(0)),
			RunAsGroup:               new(int64(0)),
			AllowPrivilegeEscalation: new(false),
			// SELinux keeps a container of the usual type from the runtime's socket.
			SELinuxOptions: &corev1.SELinuxOptions{Type: "spc_t"},
			Capabilities: &corev1.Capabilities{
				Drop: []corev1.Capability{"ALL"},
				Add:  []corev1.Capability{"SYS_CHROOT"},
			},
		},
	}
}

// isRunning reports whether the pod's container runs. It fails if the container never will.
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

// podProcess is the shell in a helper pod. It attaches when its output is asked for, and removes the pod afterwards.
type podProcess struct {
	*io.PipeWriter
	attach func(stdout, stderr io.Writer) error
	end    context.CancelFunc
}

func newPodProcess(ctx context.Context, api *kube.Client, helper *kube.Helper) *podProcess {
	reader, writer := io.Pipe()
	lifetime, end := context.WithCancel(context.WithoutCancel(ctx))
	attach := func(stdout, stderr io.Writer) error {
		defer helper.Remove(lifetime)
		defer reader.Close()
		stdin := io.MultiReader(strings.NewReader("\n"), reader) // podScript waits for this line break.
		return api.Attach(lifetime, helper.Namespace, helper.Name, stdin, stdout, stderr)
	}
	return &podProcess{PipeWriter: writer, attach: attach, end: end}
}

func (p *podProcess) CopyOutput(stdout, stderr io.Writer) error { return p.attach(stdout, stderr) }

func (p *podProcess) Close() error {
	p.end()
	return p.PipeWriter.Close()
}
