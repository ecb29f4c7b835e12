package dev

import (
	"bufio"
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/kube"
)

// backlog is how many lines of a pod's past are shown.
const backlog = 100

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
			l.readers.Go(func() { l.read(reading, api, pod, container.Name) })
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
