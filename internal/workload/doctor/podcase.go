package doctor

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload/podnews"
	"github.com/devload/devload/pkg/image"
)

// stage is the step at which a container is stuck.
type stage int

const (
	notStuck     stage = iota
	gettingImage       // The kubelet has no image for it.
	configuring        // The kubelet has the image, and refuses the container's settings.
	starting           // The runtime cannot create the container, or cannot run its program.
)

// stageOfReason classifies the reasons that the kubelet gives for a waiting container.
var stageOfReason = map[string]stage{
	"ErrImagePull":               gettingImage,
	"ImagePullBackOff":           gettingImage,
	"ErrImageNeverPull":          gettingImage,
	"InvalidImageName":           gettingImage,
	"ImageInspectError":          gettingImage,
	"RegistryUnavailable":        gettingImage,
	"SignatureValidationFailed":  gettingImage,
	"CreateContainerConfigError": configuring,
	"CreateContainerError":       starting,
	"RunContainerError":          starting,
}

// podCase is one container of one pod.
type podCase struct {
	pod       corev1.Pod
	container corev1.Container
	// volume names the image volume that the container waits for, if it does.
	// The container's image and pull policy are then replaced by the volume's.
	volume  string
	name    image.Name // It is empty if the pod's text is not a valid name.
	imageID string
	stuckAt stage
	reason  string
	message string // It is the kubelet's message about the container.
}

func (c podCase) subject() string { return "pod/" + c.pod.Namespace + "/" + c.pod.Name }

func (c podCase) host() string {
	host, _, _ := strings.Cut(string(c.name), "/")
	return host
}

// says reports whether the kubelet's message holds any of the texts, in either case.
func (c podCase) says(texts ...string) bool {
	message := strings.ToLower(c.message)
	return slices.ContainsFunc(texts, func(text string) bool {
		return strings.Contains(message, strings.ToLower(text))
	})
}

// finding adds the kubelet's message to the evidence.
func (c podCase) finding(code Code, cause, fix string, evidence ...string) Finding {
	said := strings.TrimSuffix(c.reason+": "+c.message, ": ")
	if said != "" {
		evidence = append(evidence, "container "+c.container.Name+": "+said)
	}
	return Finding{Code: code, Subject: c.subject(), Cause: cause, Fix: fix, Evidence: evidence}
}

func (e *exam) casesOf(ctx context.Context, pod corev1.Pod) (cases []podCase) {
	if pod.DeletionTimestamp != nil || kube.IsHelper(pod) {
		return nil
	}
	for _, container := range kube.Containers(pod.Spec) {
		c := podCase{pod: pod, container: container, reason: pod.Status.Reason}
		// Krustlet reports on the pod, and spells the reason its own way.
		if pod.Status.Reason == "ImagePullBackoff" {
			c.stuckAt = gettingImage
		}
		e.readStatus(ctx, &c, kube.StatusOf(pod, container.Name))
		c.name, _ = image.ParseName(c.container.Image)
		cases = append(cases, c)
	}
	return cases
}

func (e *exam) readStatus(ctx context.Context, c *podCase, status corev1.ContainerStatus) {
	waiting := status.State.Waiting
	ended := kube.LastExit(status)
	switch {
	case status.State.Running != nil:
		c.imageID = kube.ImageID(status)
	case waiting != nil && stageOfReason[waiting.Reason] != notStuck:
		c.stuckAt, c.reason, c.message = stageOfReason[waiting.Reason], waiting.Reason, waiting.Message
		if c.stuckAt == gettingImage {
			c.takeAwaitedVolume()
		}
		// Before Kubernetes 1.32, only an event gives the cause of a back-off.
		if c.reason == "ImagePullBackOff" && !c.says("ErrImagePull") {
			c.message = cmp.Or(e.lastPullFailure(ctx, *c), c.message)
		}
	case ended != nil && ended.ExitCode != 0:
		c.reason, c.message = ended.Reason, strings.TrimSpace(ended.Message)
		if c.message == "" {
			c.message = podnews.LastLines(ctx, e.API, c.pod, status.Name, 1)
		}
		if neverRan(ended, c.message) {
			c.stuckAt = starting
		}
	}
}

// lastPullFailure returns the newest event about a failed pull of the container's image, or nothing.
func (e *exam) lastPullFailure(ctx context.Context, c podCase) string {
	for _, event := range podnews.Events(ctx, e.API, c.pod) {
		if strings.HasPrefix(event.Message, `Failed to pull image "`+c.container.Image) {
			return event.Message
		}
	}
	return ""
}

// takeAwaitedVolume turns the case to an image volume if the kubelet's message is about that image.
// The kubelet reports such a failure on the container that mounts the volume.
func (c *podCase) takeAwaitedVolume() {
	if c.says(strconv.Quote(c.container.Image)) {
		return
	}
	for _, volume := range c.pod.Spec.Volumes {
		if volume.Image != nil && c.says(strconv.Quote(volume.Image.Reference)) {
			c.volume = volume.Name
			c.container.Image, c.container.ImagePullPolicy = volume.Image.Reference, volume.Image.PullPolicy
			return
		}
	}
}
