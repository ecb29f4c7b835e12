package dev

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/driver/kube"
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
		now[pod.UID] = earlier[pod.UID]
		if now[pod.UID] != nil {
			delete(earlier, pod.UID)
			continue
		}
		reading, stop := context.WithCancel(context.WithoutCancel(ctx))
		now[pod.UID] = stop
		for _, container := range pod.Spec.Containers {
			log := &containerLog{api: api, pod: pod, container: container.Name, onLine: l.OnLine}
			l.readers.Go(func() { log.follow(reading) })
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

// Close stops following.
func (l *Logs) Close() {
	for _, pods := range l.following {
		for _, stop := range pods {
			stop()
		}
	}
	l.readers.Wait()
}
