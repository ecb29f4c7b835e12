package detect

import (
	"fmt"
	"strings"

	"github.com/devload/devload/internal/driver/kube"
)

// suggestion guesses the cluster's type from the kubeconfig, when the nodes cannot be listed. It is only shown.
func suggestion(api *kube.Client) string {
	for _, name := range []string{api.Cluster, api.Context} {
		for _, product := range []Type{Kind, K3d} {
			if cluster, ok := strings.CutPrefix(name, string(product)+"-"); ok {
				return fmt.Sprintf("The kubeconfig alone suggests %s cluster %s; "+
					"`devload load --cluster %[1]s/%[2]s` reaches its nodes without the API server.", product, cluster)
			}
		}
		for _, product := range []Type{MicroK8s, Minikube, DockerDesktop, RancherDesktop, Colima, OrbStack, K0s} {
			if strings.HasPrefix(name, string(product)) {
				return fmt.Sprintf("The kubeconfig alone suggests a %s cluster.", product)
			}
		}
	}
	switch {
	case strings.HasSuffix(api.Server(), ":16443"):
		return "The kubeconfig alone suggests a microk8s cluster."
	case api.Cluster == "kubernetes":
		return "The kubeconfig alone suggests a kubeadm cluster."
	case api.Cluster == "default" && api.Context == "default":
		return "The kubeconfig alone suggests a k3s cluster."
	}
	return "The kubeconfig alone suggests no type of cluster."
}
