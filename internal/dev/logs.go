package dev

import (
	"bufio"
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/kube"
	"github.com/devload/devload/internal/sleep"
)

const (
	backlog     = 100 // How many lines of a pod's past are shown.
	restartPoll = 500 * time.Millisecond
)

// Logs follows the output of each workload's newest pods. It is for one goroutine.
type Logs struct {
	OnLine func(source, line string) // Calls may overlap.

	following map[string]map[types.UID]context.CancelFunc
	readers   sync.WaitGroup
}

// Follow turns from a workload's earlier pods to these.
func (l *Logs) Follow(ctx context.Context, api *kube.Client, workload string, pods []corev1.Pod) {
	earlier, now := l.following[workload], map[types.UID]context.CancelFunc{}
	for _, pod := range pods {
		if now[pod.UID] = earlier[pod.UID]; now[pod.UID] != nil {
			delete(earlier, pod.UID)
			continue
		}
		reading, stop := context.WithCancel(context.WithoutCancel(ctx))
		now[pod.UID] = stop
		for _, container := range pod.Spec.Containers {
			l.readers.Go(func() { l.follow(reading, api, pod, container.Name) })
		}
	}
	for _, stop := range earlier {
		stop()
	}
	if l.following == nil {
		l.following = map[string]map[types.UID]context.CancelFunc{}
	}
	l.following[workload] = now
}

// follow goes on to each new run of a container that restarts, until its pod has gone.
func (l *Logs) follow(ctx context.Context, api *kube.Client, pod corev1.Pod, container string) {
	for shown := int32(-1); ; {
		for _, status := range pod.Status.ContainerStatuses {
			if status.Name == container && status.RestartCount > shown {
				shown = status.RestartCount
				l.read(ctx, api, pod, container)
			}
		}
		if sleep.For(ctx, restartPoll) != nil {
			return
		}
		now, err := kube.Pods.Get(ctx, api, pod.Namespace, pod.Name)
		if err != nil || now.UID != pod.UID {
			return
		}
		pod = now
	}
}

func (l *Logs) read(ctx context.Context, api *kube.Client, pod corev1.Pod, container string) {
	stream, err := api.Logs(ctx, pod, kube.LogOptions{Container: container, Lines: backlog, Follow: true})
	if err != nil {
		return // The pod has gone, or the rollout has said what is wrong with it.
	}
	defer stream.Close()
	source := pod.Name
	if len(pod.Spec.Containers) > 1 {
		source += "/" + container
	}
	for lines := bufio.NewReaderSize(stream, 64<<10); ; {
		line, _, err := lines.ReadLine() // A longer line comes in pieces.
		if err != nil {
			return
		}
		l.OnLine(source, string(line))
	}
}

// Close stops following.
func (l *Logs) Close() {
	for _, pods := range l.following {
		for _, stop := range pods {
			stop()
		}
	}
	l.readers.Wait()
}
