package krustlet

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// logIn takes the credentials from the first pull secret that names the registry
// exactly. A missing secret fails the pull, also of a module that is in the store.
func (r *podRun) logIn(ctx context.Context, request *Request) error {
	image, err := parseName(request.Image)
	if err != nil {
		return err
	}
	for _, named := range r.pod.Spec.ImagePullSecrets {
		text, err := r.node.ask(ctx, "get", "secret", named.Name, "--namespace="+r.pod.Namespace, "--output=json")
		if err != nil {
			return err
		}
		var secret corev1.Secret
		if err := json.Unmarshal([]byte(text), &secret); err != nil {
			return err
		}
		for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
			// Krustlet does not read the combined field "auth".
			var config struct {
				Auths map[string]struct{ Username, Password string }
			}
			if json.Unmarshal(secret.Data[key], &config) != nil {
				continue
			}
			if login := config.Auths[image.registry]; login.Username != "" {
				request.Username, request.Password = login.Username, login.Password
				return nil
			}
		}
	}
	return nil
}
