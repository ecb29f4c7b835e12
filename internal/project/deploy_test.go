package project

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project/spec"
)

const deploys = "namespace: shop\n" +
	"deploy:\n  command: >\n    helm upgrade --install\n    shop ./chart\n  watch: [chart]\n"

func TestDeployAsPeopleSaveIt(t *testing.T) {
	for form, saved := range asPeopleSaveIt(clean + deploys) {
		folder := inFolder(t, "shop", map[string]string{FileName: saved, "chart/Chart.yaml": ""})
		t.Chdir("chart")
		project, err := LoadIfItDeploys(t.Context(), Options{Purpose: spec.ToDevelop})
		want(t, form, err, nil)
		want(t, form, valuesOf(project.Destination.Namespaces), "<shop>")
		want(t, form, project.Deploy, &spec.Deploy{
			Command: "helm upgrade --install shop ./chart", Folder: folder,
			Watch: []string{filepath.Join(folder, "chart")},
		})
	}
}

func TestMistakesInDeployGetTheirLineAndTheirFix(t *testing.T) {
	for text, wanted := range map[string]string{
		"namespace:":                                   ":6: namespace is empty; name one",
		"namespace: My_Shop":                           `:6: "My_Shop" is not a namespace's name; use up to 63`,
		"namespace: dev-$USER":                         "this file expands no variables; write the name itself",
		"namespace: [a]":                               ":6: namespace must be a single value",
		"deploy:":                                      ":6: deploy has no command; add one",
		"deploy:\n  watch: [.]":                        ":7: deploy has no command; add one",
		"deploy:\n  watch: [.]\n  command: ' '":        ":8: deploy has no command; add one",
		"deploy: make deploy":                          ":6: deploy must be keys with values",
		"deploy: {command: [make, deploy]}":            ":6: command must be a single value",
		"deploy: {comand: make}":                       `did you mean "command"?`,
		"deploy: {command: a, watch: chart}":           ":6: watch must be a list",
		"deploy: {command: a, watch: [~]}":             ":6: an entry of watch is empty",
		"deploy: {command: a, watch: ['*.yaml']}":      `"*.yaml", since watch takes no patterns`,
		"deploy:\n command: a\n watch:\n - .\n - chrt": `:10: deploy cannot watch "chrt", which does not exist; write`,
	} {
		inFolder(t, "shop", map[string]string{FileName: clean + text})
		_, err := Load(t.Context(), Options{Purpose: spec.ToDevelop})
		if problem.CodeOf(err) != problem.Config || !strings.Contains(err.Error(), wanted) {
			t.Errorf("%q gives %v, want %q", text, err, wanted)
		}
	}
}

func TestBuildOnlyWarnsOfAMissingWatchedPath(t *testing.T) {
	inFolder(t, "shop", map[string]string{FileName: deploys, "Dockerfile": ""})
	wantText(t, fmt.Sprint(mustLoad(t, Options{Purpose: spec.ToBuild}).Warnings), `:6: deploy cannot watch "chart"`)
}

func TestDeployAndNamespaceAddToTheNextDescription(t *testing.T) {
	for _, text := range []string{"namespace: shop", "deploy: {command: make}"} {
		inFolder(t, "shop", map[string]string{FileName: text, "Dockerfile": ""})
		want(t, "the images with "+text, namesOf(mustLoad(t, Options{}).Images), "shop:dev")
	}
	inFolder(t, "shop", map[string]string{
		FileName: deploys, "chart/Chart.yaml": "", "Dockerfile": "", "compose.yaml": "services: {web: {build: .}}",
		"skaffold.yaml": artifacts("[{image: a}]") + "deploy: {kubeContext: pinned, kubectl: {defaultNamespace: old}}",
	})
	for file, wanted := range map[string]string{
		"": "<pinned><shop>", "skaffold.yaml": "<pinned><shop>", "compose.yaml": "<shop>", "Dockerfile": "<shop>",
	} {
		project, err := LoadIfItDeploys(t.Context(), Options{File: file, Purpose: spec.ToDevelop})
		want(t, "the error with "+file, err, nil)
		to := project.Destination
		want(t, "the destination with "+file, valuesOf(to.Contexts)+valuesOf(to.Namespaces), wanted)
		want(t, "whether it deploys with "+file, project.Deploy != nil, true)
	}
}

func TestDevSaysThatANamedDockerfileGoesWithoutTheSettings(t *testing.T) {
	inFolder(t, "shop", map[string]string{FileName: clean + deploys, "chart/Chart.yaml": "", "Dockerfile": ""})
	project := mustLoad(t, Options{File: "Dockerfile", Purpose: spec.ToDevelop})
	wantText(t, fmt.Sprint(project.Warnings), "(`deploy:`, `namespace:`) do not apply to Dockerfile")
}

func TestFaultHidesTheNamespaceOnlyInAFileThatHasOne(t *testing.T) {
	for text, fails := range map[string]bool{"namespace: shop\n": true, "# namespace: shop\n": false} {
		inFolder(t, "shop", map[string]string{FileName: text + "images: [{title: web}]"})
		_, err := LoadIfItDeploys(t.Context(), Options{})
		want(t, "whether it fails with "+text, err != nil, fails)
	}
}
