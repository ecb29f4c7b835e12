package project

import (
	"fmt"
	"strings"
	"testing"

	"github.com/devload/devload/internal/project/spec"
)

func valuesOf(choices []spec.Choice) string {
	var values []string
	for _, each := range choices {
		values = append(values, "<"+each.Value+">")
	}
	return strings.Join(values, "")
}

func TestWhereSkaffoldDeploysTo(t *testing.T) {
	t.Setenv("TEAM", "red")
	const database = "{name: db, remoteChart: postgres, namespace: data}"
	for rest, wanted := range map[string]string{
		"":                              " ",
		"deploy: {kubeContext: pinned}": "<pinned> ",
		"deploy: {kubeContext: pinned, kubectl: {defaultNamespace: '{{.TEAM}}-shop'}}":        "<pinned> <red-shop>",
		"deploy: {kubectl: {defaultNamespace: a, flags: {global: [-n, b, --context=c, -v]}}}": "<c> <b>",
		"deploy: {kustomize: {defaultNamespace: shop}}":                                       "<> <shop>",
		"deploy: {helm: {releases: [" + database + ", {chartPath: ., namespace: shop}]}}":     "<> <shop>",
		"manifests: {rawYaml: [a]}\ndeploy: {helm: {releases: [{namespace: shop}]}}":          "<><> <><shop>",
		"manifests: {helm: {releases: [{namespace: shop}]}}\ndeploy: {kubectl: {}}":           "<> <shop>",
		"deploy: {kubeContext: pinned}\nrequires: [{path: lib}]":                              "<pinned><> <lib>",
	} {
		for form, saved := range asPeopleSaveIt(artifacts("[{image: a}]") + rest + "\n") {
			inFolder(t, "shop", map[string]string{
				"skaffold.yaml":     saved,
				"lib/skaffold.yaml": skaffoldHeader + "deploy: {kubectl: {defaultNamespace: lib}}",
			})
			project := mustLoad(t, Options{})
			to := project.Destination
			want(t, form+": "+rest, valuesOf(to.Contexts)+" "+valuesOf(to.Namespaces), wanted)
			want(t, "the warnings", project.Warnings, nil)
		}
	}
}

func TestProfilesChangeTheDestinationAndThePorts(t *testing.T) {
	inFolder(t, "shop", map[string]string{"skaffold.yaml": artifacts("[{image: a}]") + `deploy:
  kubeContext: base
  kubectl: {defaultNamespace: shop}
portForward: [{resourceType: service, resourceName: web, port: 80, localPort: 8080}]
profiles:
  - {name: blank, deploy: {kubeContext: ""}, portForward: []}
  - name: over
    deploy: {kubeContext: other}
    portForward: [{resourceType: pod, resourceName: debug, port: 9229}]
  - name: patched
    patches:
      - {path: /deploy/kubectl/defaultNamespace, value: test}
      - {op: remove, path: /deploy/kubeContext}
      - {path: /portForward/0/localPort, value: 9090}
  - {name: mistaken, patches: [{path: /deploy/helm/releases/0/namespace, value: test}]}`})
	for profile, wanted := range map[string]string{
		"blank":   "<base> <shop> [8080 false  service/web:80]",
		"over":    "<other> <shop> [9229 true  pod/debug:9229]",
		"patched": "<> <test> [9090 false  service/web:80]",
	} {
		project := mustLoad(t, Options{Profiles: []string{profile}, Purpose: spec.ToDevelop})
		to := project.Destination
		got := fmt.Sprint(valuesOf(to.Contexts), " ", valuesOf(to.Namespaces), " ", forwardsOf(project))
		want(t, profile, got, wanted)
	}
	_, err := Load(t.Context(), Options{Profiles: []string{"mistaken"}})
	wantText(t, fmt.Sprint(err), "the config has no /deploy/helm/releases/0/namespace")
}

func TestSkaffoldsVariablesWinOverItsFile(t *testing.T) {
	inFolder(t, "shop", map[string]string{
		"skaffold.yaml": artifacts("[{image: a}]") + "deploy: {kubeContext: a, kubectl: {defaultNamespace: '{{.NO}}'}}",
	})
	project := mustLoad(t, Options{})
	want(t, "a namespace with no value", valuesOf(project.Destination.Namespaces), "<>")
	wantText(t, fmt.Sprint(project.Warnings), "skaffold.yaml:5: the namespace {{.NO}} cannot be filled in")

	shell(t, "echo SKAFFOLD_KUBE_CONTEXT=mine >skaffold.env")
	t.Setenv("SKAFFOLD_NAMESPACE", "exported")
	to := mustLoad(t, Options{}).Destination
	want(t, "the destination", valuesOf(to.Contexts)+valuesOf(to.Namespaces), "<mine><exported>")
}

func TestNamespaceThatNeedsACommandIsNotGuessed(t *testing.T) {
	inFolder(t, "shop", map[string]string{
		"skaffold.yaml": artifacts("[{image: a}]") + `deploy: {kubectl: {defaultNamespace: 'dev{{cmd "whoami"}}'}}`,
	})
	project := mustLoad(t, Options{})
	want(t, "the namespace", valuesOf(project.Destination.Namespaces), "<>")
	wantText(t, fmt.Sprint(project.Warnings), "cannot be filled in")
}

func TestOnlyDevWarnsOfWhatFollowsABuild(t *testing.T) {
	inFolder(t, "shop", map[string]string{
		"skaffold.yaml": artifacts("[{image: a}]") + "test: [{image: a}]\ndeploy: {kubecontext: a}",
	})
	const warning = "skaffold.yaml:%d: devload does not honour %s, and builds without it"
	misspelt := fmt.Sprintf(warning, 6, "kubecontext")
	want(t, "a build's", mustLoad(t, Options{Purpose: spec.ToBuild}).Warnings, []string{misspelt})
	want(t, "dev's", mustLoad(t, Options{Purpose: spec.ToDevelop}).Warnings,
		[]string{fmt.Sprintf(warning, 5, "test"), misspelt})
}

func TestInitKeepsThePortsAndNamesTheDestination(t *testing.T) {
	inFolder(t, "shop", map[string]string{"Dockerfile": "", "skaffold.yaml": artifacts("[{image: a}]") + `
deploy: {kubeContext: pinned}
portForward:
  - {resourceType: service, resourceName: web, port: 80, localPort: 8080}
  - {resourceType: service, resourceName: db, port: 5432, namespace: data}`})
	written, project := initAndLoad(t)
	want(t, "the ports", forwardsOf(project), []string{"8080 false  service/web:80"})
	wantText(t, fmt.Sprint(written.Warnings), "the context pinned is left out", "service/db:5432 is left out")
}

func TestSettingsBesideAnotherToolsFile(t *testing.T) {
	const settings = "preload: [redis:7]\nforward: ['8080:service/own:80']\n"
	files := map[string]string{
		FileName: settings, "Dockerfile": "", "compose.yaml": "services: {web: {build: .}}",
		"skaffold.yaml": artifacts("[{image: a}]") + `portForward:
  - {resourceType: service, resourceName: web, port: 80, localPort: 8080}
  - {resourceType: service, resourceName: db, port: 5432}`,
	}
	inFolder(t, "shop", files)
	for _, file := range []string{"", "skaffold.yaml", "compose.yaml", "Dockerfile"} {
		project := mustLoad(t, Options{File: file, Purpose: spec.ToDevelop})
		ports := []string{"8080 false  service/own:80"}
		if file == "" || file == "skaffold.yaml" {
			ports = append(ports, "5432 true  service/db:5432")
		}
		want(t, "the ports with "+file, forwardsOf(project), ports)
		names, _ := Preload(t.Context(), file)
		want(t, "the preloads with "+file, fmt.Sprint(project.Preload, names), "[redis:7] [redis:7]")
	}
	files[FileName] += "images: [{name: own}]"
	inFolder(t, "shop", files)
	wantText(t, fmt.Sprint(mustLoad(t, Options{File: "skaffold.yaml"}).Warnings), "do not apply to skaffold.yaml")
}
