package skaffoldfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/pflag"

	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/skaffold"
	"github.com/devload/devload/internal/project/spec"
)

// namespaceVariable stands for skaffold's flag --namespace.
const namespaceVariable = "SKAFFOLD_NAMESPACE"

type deployKeys struct {
	KubeContext string       `yaml:"kubeContext"`
	Kubectl     *applierKeys `yaml:"kubectl"`
	Kustomize   *applierKeys `yaml:"kustomize"`
	Kpt         *kptKeys     `yaml:"kpt"`
	Helm        helmKeys     `yaml:"helm"`
}

// manifestKeys are read only to learn whether kubectl has anything to apply, and where Helm's releases go.
type manifestKeys struct {
	RawYaml   any      `yaml:"rawYaml"`
	Kustomize any      `yaml:"kustomize"`
	Kpt       any      `yaml:"kpt"`
	Remote    any      `yaml:"remoteManifests"`
	Helm      helmKeys `yaml:"helm"`
}

// applierKeys are the settings of a deployer that runs kubectl.
type applierKeys struct {
	DefaultNamespace string       `yaml:"defaultNamespace"`
	Flags            kubectlFlags `yaml:"flags"`
}

type kubectlFlags struct {
	Global []string `yaml:"global"`
	Apply  []string `yaml:"apply"`
}

type kptKeys struct {
	DefaultNamespace string `yaml:"defaultNamespace"`
}

type helmKeys struct {
	Releases []releaseKeys `yaml:"releases"`
	Flags    helmFlags     `yaml:"flags"`
}

type helmFlags struct {
	Global  []string `yaml:"global"`
	Install []string `yaml:"install"`
}

type releaseKeys struct {
	Namespace         string `yaml:"namespace"`
	RemoteChart       string `yaml:"remoteChart"`
	SetValueTemplates any    `yaml:"setValueTemplates"`
	ArtifactOverrides any    `yaml:"artifactOverrides"`
}

// isThirdParty reports whether a release is a remote chart that is not given the names of the project's images.
func (k releaseKeys) isThirdParty() bool {
	return k.RemoteChart != "" && k.SetValueTemplates == nil && k.ArtifactOverrides == nil
}

// deployment is where one deployer or one release goes, as the file has it.
type deployment struct{ context, namespace string }

// withFlags reads the flags that skaffold passes on to kubectl or Helm. They follow skaffold's own, and so win.
func (d deployment) withFlags(words ...[]string) deployment {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	flags.StringVarP(&d.namespace, "namespace", "n", d.namespace, "")
	flags.StringVar(&d.context, "context", d.context, "")
	flags.StringVar(&d.context, "kube-context", d.context, "")
	_ = flags.Parse(slices.Concat(words...)) // kubectl or Helm reports a mistake.
	return d
}

// deployments lists kubectl's deployment first, since skaffold takes its namespace as the project's namespace.
func (k configKeys) deployments() (all []deployment) {
	usual := deployment{context: k.Deploy.KubeContext}
	applied := usual
	if applier := cmp.Or(k.Deploy.Kubectl, k.Deploy.Kustomize); applier != nil {
		applied.namespace = applier.DefaultNamespace
		applied = applied.withFlags(applier.Flags.Global, applier.Flags.Apply)
	}
	if k.Deploy.Kpt != nil {
		applied.namespace = cmp.Or(applied.namespace, k.Deploy.Kpt.DefaultNamespace)
	}
	all = slices.Concat(k.Manifests.Helm.deployments(applied), k.Deploy.Helm.deployments(usual))
	if applied != usual || k.appliesManifests() {
		all = slices.Insert(all, 0, applied)
	}
	return all
}

// appliesManifests is false where kubectl applies only what Helm renders.
func (k configKeys) appliesManifests() bool {
	sources := []any{k.Manifests.RawYaml, k.Manifests.Kustomize, k.Manifests.Kpt, k.Manifests.Remote}
	hasApplier := k.Deploy.Kubectl != nil || k.Deploy.Kustomize != nil
	return slices.ContainsFunc(sources, func(each any) bool { return each != nil }) ||
		hasApplier && len(k.Manifests.Helm.Releases) == 0
}

func (k helmKeys) deployments(usual deployment) (all []deployment) {
	for _, release := range k.Releases {
		own := deployment{context: usual.context, namespace: cmp.Or(release.Namespace, usual.namespace)}
		if !release.isThirdParty() {
			all = append(all, own.withFlags(k.Flags.Global, k.Flags.Install))
		}
	}
	return all
}

// addDestination adds a config's deployments. They go before the deployments of the configs that it requires.
func (r *reader) addDestination(own config, active []profile) error {
	keys, err := yamlfile.Decode[configKeys](own.Document)
	if err != nil {
		return err
	}
	var added spec.Destination
	for _, each := range keys.deployments() {
		added.Contexts = append(added.Contexts, own.choice(each.context))
		added.Namespaces = append(added.Namespaces, r.namespaceChoice(own, each.namespace))
	}
	if len(added.Contexts) == 0 && keys.Deploy.KubeContext != "" {
		added.Contexts = append(added.Contexts, own.choice(keys.Deploy.KubeContext))
	}
	// A profile that was activated for one context must not be taken to another. skaffold refuses that too.
	for _, each := range active {
		if each.byContext && keys.Deploy.KubeContext != "" {
			place := each.entry.Place(each.entry.Child("activation").Root)
			added.Contexts = append(added.Contexts, spec.Choice{Value: r.kubeContext(), Place: place})
		}
	}
	all := &r.project.Destination
	all.Contexts = append(added.Contexts, all.Contexts...)
	all.Namespaces = append(added.Namespaces, all.Namespaces...)
	return nil
}

// choice finds the line of a deployer's setting. A setting within a flag gets the line of its section.
func (c config) choice(value string) spec.Choice {
	deploy, manifests := c.Child("deploy"), c.Child("manifests")
	node := deploy.Root
	if value != "" {
		node = cmp.Or(valueIn(deploy.Root, value), valueIn(manifests.Root, value), node)
	} else if deploy.IsEmpty() {
		node = manifests.Root
	}
	return spec.Choice{Value: value, Place: c.Place(node)}
}

func (r *reader) namespaceChoice(own config, written string) spec.Choice {
	found := own.choice(written)
	values := &templates{env: r.env, entry: own.Document}
	// A load reads the namespace too, and may run none of the project's commands.
	values.run = func(string, ...string) (string, error) { return "", errors.ErrUnsupported }
	found.Value = values.expand("the namespace", written)
	if values.err != nil || len(values.missing) > 0 || written != "" && found.Value == "" {
		r.warn(fmt.Sprintf("%s: the namespace %s cannot be filled in, so devload takes the context's; "+
			"set its variables if it has any, or choose with -n", found.Place, written))
		found.Value = ""
	}
	return found
}

// applyDestinationVariables lets the variables of skaffold's flags win over the file.
// The command line has taken an exported context already.
func (r *reader) applyDestinationVariables() {
	if name := r.env.fromFile[skaffold.ContextVariable]; name != "" {
		r.project.Destination.Contexts = []spec.Choice{{Value: name, Place: skaffold.ContextVariable}}
	}
	if name := r.env.get(namespaceVariable); name != "" {
		r.project.Destination.Namespaces = []spec.Choice{{Value: name, Place: namespaceVariable}}
	}
}
