//go:build linux

package replica

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/integration/lab/process"
)

const kubeconfigFormat = `apiVersion: v1
kind: Config
current-context: %[1]s
contexts:
  - {name: %[1]s, context: {cluster: %[1]s, user: %[1]s}}
clusters:
  - {name: %[1]s, cluster: {server: "https://%[2]s:6443", certificate-authority-data: %[3]s}}
users:
  - {name: %[1]s, user: {client-certificate-data: %[4]s, client-key-data: %[5]s}}
`

// bootstrapPlainly runs the control plane as plain processes, as k3s and MicroK8s
// do. That is faster than kubeadm, and leaves none of its marks.
func (r *Replica) bootstrapPlainly(ctx context.Context) error {
	server := r.Nodes[0].Address
	keys, err := newCredentials(server)
	if err != nil {
		return err
	}
	encode := base64.StdEncoding.EncodeToString
	kubeconfig := fmt.Sprintf(kubeconfigFormat, r.Context, server,
		encode(keys.ca), encode(keys.certificate), encode(keys.key))
	if err := os.WriteFile(r.Kubeconfig, []byte(kubeconfig), 0o644); err != nil {
		return err
	}
	for _, node := range r.Nodes {
		if err := errors.Join(node.write("ca.crt", string(keys.ca)), node.write("admin.crt", string(keys.certificate)),
			node.write("admin.key", string(keys.key)), node.write("kubeconfig", kubeconfig)); err != nil {
			return err
		}
	}
	for _, node := range r.Nodes {
		if err := errors.Join(node.register(ctx), node.write("registered", "")); err != nil {
			return err
		}
	}
	return nil
}

// register creates the Node object with the product's marks. A kubelet keeps them, and adds its status.
func (n *Node) register(ctx context.Context) error {
	object := corev1.Node{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.nodeLabels(), Annotations: n.annotations},
		Spec:       corev1.NodeSpec{ProviderID: n.providerID},
	}
	if !n.HasKubelet() {
		runtime := map[Runtime]string{CRIO: "cri-o://1.34.0", Docker: "docker://29.0.0"}[n.Runtime]
		object.Status = corev1.NodeStatus{
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: n.Address}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse}},
			NodeInfo: corev1.NodeSystemInfo{
				OperatingSystem:         "linux",
				Architecture:            cmp.Or(n.Architecture, "amd64"),
				KubeletVersion:          "v1.34.3" + n.versionSuffix,
				OSImage:                 n.system,
				ContainerRuntimeVersion: cmp.Or(runtime, "containerd://"+string(n.Runtime)+".0"),
			},
		}
	}
	manifest, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return process.Retry(ctx, 2*time.Minute, func() error {
		create := n.replica.Kubectl(ctx, "create", "--raw=/api/v1/nodes", "--filename=-")
		create.Stdin = bytes.NewReader(manifest)
		return process.Run(create)
	})
}
