package project

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/manifests"
	"github.com/devload/devload/internal/project/spec"
)

// keys spell the plan as a command that works on a fresh cluster, in sh and in cmd.exe. They are nil for no plan.
func (p *deployPlan) keys(namespace string) *deployKeys {
	if len(p.chosen) == 0 {
		return nil
	}
	var steps []string
	keys := &deployKeys{}
	for _, each := range p.chosen {
		reads := each.Reads
		switch each.Kind {
		case manifests.Chart:
			steps = append(steps, p.helmStep(each))
		case manifests.Kustomization:
			steps = slices.Concat(steps, namespaceSteps(each, namespace), p.kustomizeSteps(each))
			reads = p.watchedOfKustomization(each.Set)
		case manifests.Plain:
			steps = append(slices.Concat(steps, namespaceSteps(each, namespace)), p.applyStep(each))
		}
		for _, path := range reads {
			keys.Watch = append(keys.Watch, p.short(path))
		}
	}
	keys.Command = strings.Join(withoutRepeats(steps), " && ")
	keys.Watch = withoutRepeats(keys.Watch)
	return keys
}

func withoutRepeats(all []string) (kept []string) {
	for _, each := range all {
		if !slices.Contains(kept, each) {
			kept = append(kept, each)
		}
	}
	return kept
}

func (p *deployPlan) helmStep(chart deployment) string {
	words := []string{"helm upgrade --install", chart.Release, p.word(chart.Folder)}
	if _, makesItsOwn := chart.Namespaces[chart.namespace()]; makesItsOwn {
		words = append(words, "--namespace default") // The release's record cannot wait for the chart to make it.
	} else {
		words = append(words, "--create-namespace")
	}
	if chart.HasDependencies {
		words = append(words, "--dependency-update")
	}
	if chart.Values != "" {
		words = append(words, "--values", p.word(chart.Values))
	}
	for _, each := range chart.matches {
		if name := each.image.Name; each.container.IsPlaceholder {
			words = append(words, "--set-string", quote(fmt.Sprintf(
				"image.repository=%s,image.tag=%s", spec.Repository(name), parsed(name).Tag())))
		}
	}
	return strings.Join(words, " ")
}

// namespaceSteps make the namespace if the manifests do not. It is no failure if it exists.
func namespaceSteps(set deployment, ofProject string) []string {
	name := cmp.Or(set.namespace(), ofProject, "default")
	if _, makesItsOwn := set.Namespaces[name]; makesItsOwn || name == "default" {
		return nil
	}
	return []string{"kubectl create namespace " + name + " --dry-run=client -o yaml | kubectl apply -f -"}
}

// applyCommand is server-side for CRDs, since a large one does not fit in the annotation of a client-side apply.
// It then wins over an edit in the cluster, as a client-side apply does.
func applyCommand(hasCRDs bool) string {
	if hasCRDs {
		return "kubectl apply --server-side --force-conflicts"
	}
	return "kubectl apply"
}

func (p *deployPlan) kustomizeSteps(set deployment) (steps []string) {
	if needsMakeManifests(set.Set, p.root) {
		steps = []string{"make manifests"}
		if p.root != string(p.folder) {
			steps = []string{"make -C " + p.word(p.root) + " manifests"}
		}
	}
	return append(steps, applyCommand(set.HasCRDs || isKubebuilders(p.root))+" -k "+p.word(set.Folder))
}

func (p *deployPlan) applyStep(set deployment) string {
	words, paths := []string{applyCommand(set.HasCRDs)}, set.Reads
	isNested := func(file string) bool { return filepath.Dir(file) != set.Folder }
	if paths[0] == set.Folder && slices.ContainsFunc(set.Files, isNested) {
		words = append(words, "-R")
	}
	// kubectl goes by the files' names, and the namespace must come first.
	if file := set.Namespaces[set.namespace()]; file != "" && file != set.Files[0] {
		paths = withoutRepeats(append([]string{file}, paths...))
	}
	for _, path := range paths {
		words = append(words, "-f", p.word(path))
	}
	return strings.Join(words, " ")
}

// watchedOfKustomization names a whole folder where it can, so that a file which is added later counts too.
func (p *deployPlan) watchedOfKustomization(set manifests.Set) (paths []string) {
	config := filepath.Join(p.root, "config")
	hasAPI := hostpath.IsFolder(filepath.Join(config, "crd"))
	if isKubebuilders(p.root) && hostpath.IsWithin(config, set.Folder) && !hasAPI {
		return []string{config} // `kubebuilder create api` will add folders to it.
	}
	var written []string
	if needsMakeManifests(set, p.root) {
		for _, path := range []string{"config/crd/bases", "config/rbac/role.yaml", "config/webhook/manifests.yaml"} {
			written = append(written, filepath.Join(p.root, path))
		}
		if api := filepath.Join(p.root, "api"); hostpath.IsFolder(api) {
			paths = append(paths, api)
		}
	}
	for _, file := range set.Reads {
		folder := filepath.Dir(file)
		isWritten := func(path string) bool { return hostpath.IsWithin(path, file) }
		holdsWritten := func(path string) bool { return hostpath.IsWithin(folder, path) }
		switch {
		case slices.ContainsFunc(written, isWritten):
		case folder == p.root || spec.DockerfileIn(folder) != "" || slices.ContainsFunc(written, holdsWritten):
			paths = append(paths, file)
		default:
			paths = append(paths, folder)
		}
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		return slices.ContainsFunc(paths, func(other string) bool {
			return other != path && hostpath.IsWithin(other, path)
		})
	})
}

// isKubebuilders reports whether kubebuilder, or the Operator SDK, has laid out the folder.
func isKubebuilders(folder string) bool {
	documents, _ := yamlfile.ReadProjectFile(filepath.Join(folder, "PROJECT")) // Most folders have none.
	return len(documents) > 0 && !documents[0].Child("layout").IsEmpty()
}

// needsMakeManifests is true after `kubebuilder create api`, whose kustomization names CRDs that are yet to be made.
// A project that has its generated files deploys with kubectl alone, and a later `make manifests` sets that off.
func needsMakeManifests(set manifests.Set, root string) bool {
	return len(set.Missing) > 0 && isKubebuilders(root) && spec.FirstFile(root, "Makefile") != ""
}

func (p *deployPlan) word(path string) string { return quote(p.folder.relative(path)) }

var (
	plainWord    = regexp.MustCompile(`^[\w./:=,@+-]+$`)
	portableWord = regexp.MustCompile("^[^\"$`\\\\%!\n]+$")
)

// quote prefers double quotes, which both sh and cmd.exe understand, since colleagues share the file.
func quote(word string) string {
	switch {
	case plainWord.MatchString(word):
		return word
	case portableWord.MatchString(word):
		return `"` + word + `"`
	}
	return shellescape.Quote(word)
}
