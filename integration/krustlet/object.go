package krustlet

import (
	"net"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const architecture = "wasm32-wasi"

// nodeObject is the Node that krustlet registers.
func nodeObject(options Options) corev1.Node {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("4"),
		corev1.ResourceMemory:           resource.MustParse("4032800Ki"),
		corev1.ResourceEphemeralStorage: resource.MustParse("61255492Ki"),
		corev1.ResourcePods:             resource.MustParse("110"),
	}
	return corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: options.Name, Labels: map[string]string{
			"type":                    "krustlet",
			corev1.LabelHostname:      options.Hostname,
			corev1.LabelArchStable:    architecture,
			corev1.LabelOSStable:      architecture,
			"beta.kubernetes.io/arch": architecture,
			"beta.kubernetes.io/os":   architecture,
		}},
		Spec: corev1.NodeSpec{PodCIDR: "10.244.0.0/24", Taints: []corev1.Taint{
			{Key: corev1.LabelArchStable, Value: architecture, Effect: corev1.TaintEffectNoSchedule},
			{Key: corev1.LabelArchStable, Value: architecture, Effect: corev1.TaintEffectNoExecute},
		}},
		Status: corev1.NodeStatus{
			Capacity:    capacity,
			Allocatable: capacity,
			Conditions:  readyNow(),
			Addresses: []corev1.NodeAddress{
				{Type: corev1.NodeInternalIP, Address: options.InternalIP},
				{Type: corev1.NodeHostName, Address: options.Hostname},
			},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: 3000}},
			NodeInfo: corev1.NodeSystemInfo{
				Architecture:            "wasm-wasi",
				OperatingSystem:         "linux",
				ContainerRuntimeVersion: "mvp",
				KubeletVersion:          "1.0.0-alpha.1",
			},
		},
	}
}

func readyNow() []corev1.NodeCondition {
	return []corev1.NodeCondition{{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastHeartbeatTime: metav1.Now(),
	}}
}

// ownAddress prefers an address that other machines could use.
func ownAddress() (string, error) {
	addresses, err := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.To4() != nil && network.IP.IsGlobalUnicast() {
			return network.IP.String(), nil
		}
	}
	return "127.0.0.1", err
}
