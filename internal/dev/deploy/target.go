package deploy

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
)

// Target is where the command must go.
type Target struct {
	Kubeconfig string // Empty means KUBECONFIG, or ~/.kube/config.
	Context    string
	Namespace  string // Empty means the context's.
	// Server, if set, is the API server that dev is on. A context that now leads to another is refused.
	Server string
}

// redirecting matches the variables with which a deployer would pass over the kubeconfig's context or namespace.
var redirecting = regexp.MustCompile(`(?i)^(` +
	`(HELM|HELMFILE|SKAFFOLD|KAPP)_(KUBE\w*|NAMESPACE)|KUBERNETES_MASTER|` +
	`DEVLOAD_(KUBECONFIG|CLUSTER|ALL_NAMESPACES))=`)

func redirects(variable string) bool { return redirecting.MatchString(variable) }

// environment returns the variables that hold a command to the target. It writes a kubeconfig into the scratch folder.
//
// That file has only the context, with the namespace filled in. It goes first in KUBECONFIG, where the first file that
// has a value wins. The clusters and the credentials stay in the user's own files.
func (t Target) environment(scratch string) ([]string, error) {
	api, err := kube.Open(t.Kubeconfig, t.Context)
	if err != nil {
		return nil, err
	}
	if t.Server != "" && api.Server() != t.Server {
		return nil, fmt.Errorf("nothing is deployed, since the context %s now leads to %s, and dev is on %s; "+
			"start dev again to go there", api.Context, api.Server(), t.Server)
	}
	namespace := cmp.Or(t.Namespace, api.Namespace)
	pin := filepath.Join(scratch, "kubeconfig")
	err = clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: api.Context,
		Contexts: map[string]*clientcmdapi.Context{
			api.Context: {Cluster: api.Cluster, AuthInfo: api.User, Namespace: namespace},
		},
	}, pin)
	if err != nil {
		return nil, fmt.Errorf("write a kubeconfig for the deploy command: %w", err)
	}
	list, err := listOf(slices.Concat([]string{pin}, kube.Files(t.Kubeconfig)))
	if err != nil {
		return nil, err
	}
	return []string{
		"KUBECONFIG=" + list,
		"HELM_KUBECONTEXT=" + api.Context, "HELM_NAMESPACE=" + namespace,
		"DEVLOAD_CONTEXT=" + api.Context, "DEVLOAD_NAMESPACE=" + namespace,
	}, nil
}

// listOf joins paths for KUBECONFIG. They become absolute, since the command runs in another folder.
func listOf(files []string) (string, error) {
	const separator = string(os.PathListSeparator)
	var paths []string
	for _, file := range files {
		if file == "" {
			continue
		}
		path, err := filepath.Abs(file)
		if err != nil {
			return "", err
		}
		if strings.Contains(path, separator) {
			return "", problem.Config.Errorf("the deploy command cannot be given the kubeconfig %s, "+
				"since KUBECONFIG cannot hold a path with %q; move it", path, separator)
		}
		paths = append(paths, path)
	}
	return strings.Join(paths, separator), nil
}
