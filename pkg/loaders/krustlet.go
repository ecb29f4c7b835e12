package loaders

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/noderuntime"
	reach "github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/pkg/detect"
)

const krustletPod = `nodeSelector: {kubernetes.io/arch: wasm32-wasi}
tolerations:
  - {key: kubernetes.io/arch, operator: Equal, value: wasm32-wasi, effect: NoSchedule}
  - {key: kubernetes.io/arch, operator: Equal, value: wasm32-wasi, effect: NoExecute}`

// openKrustlet leads to the node's module store, which needs no registry.
func (n *node) openKrustlet(ctx context.Context, route *detect.Route) (noderuntime.Runtime, error) {
	folder := n.loader.options.Wasm.KrustletDataDir
	if route.Via == detect.ViaLocal {
		if !n.isThisMachine() {
			return nil, errNotThisMachine
		}
		files, err := noderuntime.OpenLocalModules(folder)
		if err != nil {
			return nil, deadEndError{err}
		}
		return &noderuntime.Krustlet{Files: files}, nil
	}
	opened, err := n.openShell(ctx, route)
	if err != nil {
		return nil, err
	}
	files, err := noderuntime.OpenRemoteModules(ctx, opened, folder)
	if err != nil {
		opened.Close()
		return nil, deadEndError{err}
	}
	return &noderuntime.Krustlet{Files: files}, nil
}

// admitKrustlet goes by the host's name: krustlet has neither a runtime to ask nor a known place for its CA.
func (n *node) admitKrustlet(_ context.Context, run func(reach.Script) ([]byte, error)) error {
	said, err := run("uname -n")
	if hostname := strings.TrimSpace(string(said)); err == nil && !reach.SameHost(hostname, n.Hostname) {
		return problem.WrongNode.Errorf("the machine reached calls itself %q, not %q, so nothing was written to it; check the SSH target", hostname, n.Hostname)
	}
	return err
}

// pullOnKrustlet runs a pod that never gets past its volumes, which krustlet mounts after the pull.
func (p *push) pullOnKrustlet(ctx context.Context, t target) error {
	advice := "see krustlet's log for the cause"
	if p.plainHTTP {
		advice = "krustlet must be started with --insecure-registries " + hostOf(p.report.Ref)
	}
	absent := corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "devload-only-pulls"}}
	spec := corev1.PodSpec{Volumes: []corev1.Volume{{Name: "absent", VolumeSource: corev1.VolumeSource{ConfigMap: &absent}}}}
	spec.Containers = p.pullers(corev1.Container{VolumeMounts: []corev1.VolumeMount{{Name: "absent", MountPath: "/absent"}}})
	err := p.runPullPod(ctx, t, spec, func(pod corev1.Pod) (bool, error) {
		switch pod.Status.Reason {
		case "", "Registered", "ImagePull":
			return false, nil
		case "ImagePullBackoff", "invalid reference format":
			return false, problem.NodeFailed.Errorf("krustlet cannot pull %s", p.report.Name)
		}
		return pod.Status.Reason == "VolumeMount" || strings.Contains(pod.Status.Reason+pod.Status.Message, absent.Name), nil
	})
	if err != nil {
		return fmt.Errorf("%w; %s", err, advice)
	}
	if p.plainHTTP {
		p.loader.emit(Event{Kind: Warning, Text: fmt.Sprintf("on %s, %s", t.node.Name, advice)})
	}
	return nil
}
