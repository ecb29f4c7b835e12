//go:build conformance

package conformance

import (
	"slices"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/integration/krustlet"
)

func TestRegistryServesAPodBeforeAndAfterAnEdit(t *testing.T) {
	host := harness.RunDistribution(t, nil)
	node := startNode(t, krustlet.Settings{DataDir: t.TempDir(), InsecureRegistries: []string{host}})
	for _, message := range []string{"one", "two"} {
		image := node.load(t, moduleFile(t, message), "--via=registry", "--registry", host)
		// A krustlet with an empty store can have the module only from the registry.
		newcomer := startFetcher(t, krustlet.Settings{DataDir: t.TempDir(), InsecureRegistries: []string{host}})
		for _, name := range []string{image.Name, image.Ref} {
			wantModule(t, newcomer, name, corev1.PullAlways, message)
			node.wantPod(t, name, message)
		}
	}
}

func TestRegistryProvesThePullAndRunsNothing(t *testing.T) {
	host := harness.RunDistribution(t, nil)
	node := startNode(t, krustlet.Settings{DataDir: t.TempDir(), InsecureRegistries: []string{host}})
	image := node.load(t, moduleFile(t, "one"), "--via=registry", "--registry", host)
	wantModule(t, node.Fetcher, image.Ref, corev1.PullNever, "one")
	for _, pod := range node.Pods() {
		if pod.Started || !slices.Contains(pod.Reasons, "VolumeMount") {
			t.Errorf("devload's pod should have stopped at its volume: %+v", pod)
		}
	}
}

func TestRegistryThatKrustletDoesNotTrust(t *testing.T) {
	host := harness.RunDistribution(t, nil)
	node := startNode(t, krustlet.Settings{DataDir: t.TempDir()})
	image, err := node.tryLoad(t, moduleFile(t, "one"), "--via=registry", "--registry", host)
	if err == nil || image.Nodes[0].Status != "failed" {
		t.Fatalf("load gave %+v, %v; want a failure", image, err)
	}
	_, advice, _ := strings.Cut(image.Nodes[0].Error, "--insecure-registries")
	if !strings.HasPrefix(strings.TrimLeft(advice, " ="), host) {
		t.Errorf("the error does not advise --insecure-registries %s: %s", host, image.Nodes[0].Error)
	}
}
