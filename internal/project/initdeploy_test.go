package project

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/event"
)

// pod is a Deployment whose first container has its name.
func pod(name string, images ...string) string {
	var containers []string
	for i, each := range images {
		containers = append(containers, fmt.Sprintf("{name: %s, image: '%s'}", name+strings.Repeat("x", i), each))
	}
	return "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: " + name + "}\n" +
		"spec: {template: {spec: {containers: [" + strings.Join(containers, ", ") + "]}}}\n"
}

func namespaceObject(name string) string {
	return "apiVersion: v1\nkind: Namespace\nmetadata: {name: " + name + "}\n"
}

const crd = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: a.b.c}\n"

type files = map[string]string

func with(all ...files) files {
	joined := files{}
	for _, each := range all {
		maps.Copy(joined, each)
	}
	return joined
}

// chart has a Deployment for each path of keys in its values.
func chart(folder, name, appVersion, values string, paths ...string) files {
	all := files{
		folder + "/Chart.yaml":  "apiVersion: v2\nversion: 0.1.0\nname: " + name + "\nappVersion: " + appVersion + "\n",
		folder + "/values.yaml": values,
	}
	for i, keys := range paths {
		all[fmt.Sprintf("%s/templates/%d.yaml", folder, i)] = pod(fmt.Sprint("main", i), fmt.Sprintf(
			"{{ .Values%s.image.repository }}:{{ .Values%[1]s.image.tag | default .Chart.AppVersion }}", keys))
	}
	return all
}

const helmCreates = `image: {repository: nginx, tag: ""}`

var (
	oneImage = files{"Dockerfile": ""}
	operator = files{
		"Dockerfile": "", "bundle.Dockerfile": "", "Makefile": "", "PROJECT": "layout: [go.kubebuilder.io/v4]",
		"api/v1/types.go":                   "",
		"config/default/kustomization.yaml": "namespace: op-system\nresources: [../manager]",
		"config/manager/kustomization.yaml": "resources: [manager.yaml]",
		"config/manager/manager.yaml":       namespaceObject("system") + "---\n" + pod("manager", "controller:latest"),
	}
	withAPI = files{
		"config/default/kustomization.yaml": "namespace: op-system\nresources: [../crd, ../manager]",
		"config/crd/kustomization.yaml":     "resources: [bases/a.yaml]",
	}
	overlays = files{
		"api/Dockerfile":                           "",
		"k8s/base/kustomization.yaml":              "resources: [api.yaml]",
		"k8s/base/api.yaml":                        pod("main", "api:1", "postgres:17"),
		"k8s/overlays/prod-eu/kustomization.yaml":  "resources: [../../base]\nimages: [{name: api, newTag: live}]",
		"k8s/overlays/customer/kustomization.yaml": "resources: [../../base]\nimages: [{name: api, newTag: theirs}]",
	}
)

const (
	makeShop   = "kubectl create namespace shop --dry-run=client -o yaml | kubectl apply -f - && "
	serverSide = "kubectl apply --server-side --force-conflicts"
	helmShop   = "helm upgrade --install shop ./chart --create-namespace"
)

var deployCases = map[string]struct {
	files                            files
	names, namespace, command, watch string
	says                             string
}{
	"kubebuilder's scaffold": {
		files: operator, names: "controller:latest bundle:dev", namespace: "op-system",
		command: serverSide + " -k ./config/default", watch: "config",
	},
	"an API whose CRD is yet to be made": {
		files: with(operator, withAPI), names: "controller:latest bundle:dev", namespace: "op-system",
		command: "make manifests && " + serverSide + " -k ./config/default",
		watch:   "api config/crd/kustomization.yaml config/default config/manager",
	},
	"an API with its CRD": {
		files: with(operator, withAPI, files{"config/crd/bases/a.yaml": crd}),
		names: "controller:latest bundle:dev", namespace: "op-system",
		command: serverSide + " -k ./config/default", watch: "config/crd config/default config/manager",
	},
	"an operator after make deploy": {
		files: with(operator, files{"config/manager/kustomization.yaml": "resources: [manager.yaml]\n" +
			"images: [{name: controller, newName: example.com/op, newTag: v0.0.1}]"}),
		names: "example.com/op:v0.0.1 bundle:dev", namespace: "op-system",
		command: serverSide + " -k ./config/default", watch: "config",
	},
	"helm create's chart": {
		files: with(oneImage, chart("chart", "chart", "1.16.0", helmCreates, "")), names: "shop:dev",
		command: helmShop + " --set-string image.repository=shop,image.tag=dev",
		watch:   "chart", says: "takes the place of the nginx",
	},
	"helm create's chart for each service": {
		files: with(files{"api/Dockerfile": "", "web/Dockerfile": ""},
			chart("charts/api", "api", "1.16.0", helmCreates, ""), chart("web/helm", "ui", "1.16.0", helmCreates, "")),
		names: "api:dev web:dev", watch: "charts/api web/helm",
		command: "helm upgrade --install api ./charts/api --create-namespace " +
			"--set-string image.repository=api,image.tag=dev && " +
			"helm upgrade --install ui ./web/helm --create-namespace --set-string image.repository=web,image.tag=dev",
	},
	"a tag from appVersion": {
		files: with(oneImage, chart("chart", "shop", `"1.10"`, "image: {repository: ghcr.io/acme/shop}", "")),
		names: "ghcr.io/acme/shop:1.10", command: helmShop, watch: "chart",
	},
	"one chart for three images": {
		files: with(files{"services/api/Dockerfile": "", "services/web/Dockerfile": "", "services/jobs/Dockerfile": ""},
			chart("chart", "shop", "2.0.0", `
api: {image: {repository: ghcr.io/acme/shop-api}}
web: {image: {repository: ghcr.io/acme/web, tag: stable}}
jobs: {image: {repository: ghcr.io/acme/cruncher}}
db: {image: {repository: postgres, tag: latest}}`, ".api", ".web", ".jobs", ".db"),
			files{"chart/values-dev.yaml": "web: {image: {tag: dev}}", "chart/values-prod.yaml": ""}),
		names:   "ghcr.io/acme/shop-api:2.0.0 ghcr.io/acme/cruncher:2.0.0 ghcr.io/acme/web:dev",
		command: helmShop + " --values ./chart/values-dev.yaml", watch: "chart",
		says: "jobs is named ghcr.io/acme/cruncher:2.0.0, since",
	},
	"a chart with dependencies, which Helm writes into it": {
		files: with(oneImage, chart("chart", "shop", "1.0.0\ndependencies: [{name: db, version: 1.0.0}]",
			"namespace: store\nimage: {repository: shop}", ""), chart("chart/charts/own", "own", "1", ""),
			files{"chart/charts/fetched-1.0.0.tgz": ""}),
		names: "shop:1.0.0", namespace: "store", command: helmShop + " --dependency-update",
		watch: "chart/Chart.yaml chart/values.yaml chart/templates chart/charts/own", says: "could not be rendered",
	},
	"a chart of a database": {
		files: with(oneImage, chart("chart", "shop", "latest", "image: {repository: bitnami/postgresql}", "")),
		names: "shop:dev", says: "# deploy:\n#   command: " + helmShop,
	},
	"a third party's chart, copied into the project": {
		files: with(oneImage, chart("charts/gitea", "gitea", "1.22.0", "image: {repository: gitea/gitea}", "")),
		names: "shop:dev", says: "clearly built here: gitea/gitea:1.22.0",
	},
	"a third party's sidecar with no version, beside the project's release": {
		files: files{"Dockerfile": "", "k8s/a.yaml": pod("a", "acme/store:1.2.0", "jaegertracing/all-in-one:latest")},
		names: "shop:dev", says: "clearly built here",
	},
	"the only image that could be the project's": {
		files: files{"Dockerfile": "", "k8s/a.yaml": pod("a", "myapp:latest", "redis:latest")},
		names: "myapp:latest", command: "kubectl apply -f ./k8s", watch: "k8s", says: "since no other image",
	},
	"a sure name, which wins over a guess": {
		files: files{"Dockerfile": "", "k8s/a.yaml": pod("a", "acme/shop:1"), "dev/a.yaml": pod("a", "tools")},
		names: "acme/shop:1", command: "kubectl apply -f ./k8s", watch: "k8s",
	},
	"a third party's release that ends like the folder": {
		files: files{"exporter/Dockerfile": "", "k8s/a.yaml": pod("exporter", "prom/node-exporter:v1.8.0")},
		names: "exporter:dev", says: "none of the images in the manifests in ./k8s is clearly built here",
	},
	"a folder that is named after a third party's program": {
		files: files{"redis/Dockerfile": "", "k8s/a.yaml": pod("redis", "redis:latest")}, names: "redis:dev",
	},
	"an overlay for development": {
		files: with(overlays, files{"k8s/overlays/local/kustomization.yaml": "namespace: shop\n" +
			"resources: [../../base]\nimages: [{name: api, newName: acme/backend, newTag: dev}]"}),
		names: "acme/backend:dev", namespace: "shop", command: makeShop + "kubectl apply -k ./k8s/overlays/local",
		watch: "k8s/base k8s/overlays/local", says: "production or staging: k8s/overlays/prod-eu",
	},
	"no overlay for development": {
		files: overlays, names: "api:1", command: "kubectl apply -k ./k8s/base", watch: "k8s/base",
		says: "Also found, and not deployed: k8s/overlays/customer",
	},
	"only an environment of unknown purpose": {
		files: files{"Dockerfile": "", "envs/eu/a.yaml": pod("a", "shop:eu")},
		names: "shop:eu", says: "may be for a cluster that others share",
	},
	"only production": {
		files: files{"Dockerfile": "", "k8s/production/a.yaml": pod("a", "shop:live")},
		names: "shop:dev", says: "production or staging: k8s/production",
	},
	"a namespace for production": {
		files: files{"Dockerfile": "", "k8s/a.yaml": pod("a, namespace: prod", "shop:live")},
		names: "shop:dev", says: "production or staging: k8s",
	},
	"plain manifests, whose namespace comes first": {
		files: files{
			"Dockerfile": "", "k8s/app/a.yaml": pod("a", "shop:local"), "k8s/db/a.yaml": pod("db", "postgres:17"),
			"k8s/namespace.yaml": namespaceObject("shop"),
		},
		names: "shop:local", namespace: "shop", watch: "k8s",
		command: "kubectl apply -R -f ./k8s/namespace.yaml -f ./k8s",
	},
	"plain manifests among other files": {
		files: files{
			"Dockerfile": "", "my app.yaml": pod("a", "shop:local"), "it's $x.yaml": crd, "config.yaml": "a: b",
			"app-prod.yaml": pod("a", "shop:live"), "kind.yaml": "apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster",
		},
		names: "shop:local", watch: "it's $x.yaml my app.yaml",
		command: serverSide + ` -f './it'"'"'s $x.yaml' -f "./my app.yaml"`,
	},
	"a base, which keeps its name": {
		files: files{
			"base/Dockerfile": "", "api/Dockerfile": "FROM base:dev",
			"k8s/a.yaml": pod("a", "acme/api:x", "acme/base:x"),
		},
		names: "acme/api:x base:dev", command: "kubectl apply -f ./k8s", watch: "k8s",
	},
	"skaffold's namespace": {
		files: files{
			"Dockerfile": "", "k8s/a.yaml": pod("a", "web"),
			"skaffold.yaml": artifacts("[{image: web}]") + "deploy: {kubectl: {defaultNamespace: shop}}",
		},
		names: "web:dev", namespace: "shop", command: makeShop + "kubectl apply -f ./k8s", watch: "k8s",
	},
}

// initAndRead returns the project as dev reads it, and all that Init has said and written.
func initAndRead(t *testing.T) (*Project, string) {
	t.Helper()
	var said strings.Builder
	ctx := event.Listen(t.Context(), func(e event.Event) { fmt.Fprintln(&said, e.Text) })
	if _, err := Init(ctx, Options{File: FileName}); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(FileName)
	return mustLoad(t, Options{Purpose: spec.ToDevelop}), said.String() + string(text)
}

func TestInitTakesNamesNamespaceAndCommandFromTheManifests(t *testing.T) {
	_, noHelm := exec.LookPath("helm")
	_, noKubectl := exec.LookPath("kubectl")
	paths := map[string]string{"read as written": ""}
	if noHelm == nil || noKubectl == nil {
		paths["rendered"] = os.Getenv("PATH")
	}
	for how, path := range paths {
		for name, c := range deployCases {
			t.Run(name+", "+how, func(t *testing.T) {
				t.Setenv("PATH", path)
				root := inFolder(t, "shop", c.files)
				project, said := initAndRead(t)
				want(t, "the names", namesOf(project.Images), c.names)
				want(t, "the namespace", strings.Trim(valuesOf(project.Destination.Namespaces), "<>"), c.namespace)
				var deploy spec.Deploy
				if project.Deploy != nil {
					deploy = *project.Deploy
				}
				want(t, "the command", deploy.Command, c.command)
				watched := strings.ReplaceAll(strings.Join(deploy.Watch, " "), root+string(filepath.Separator), "")
				want(t, "what is watched", watched, c.watch)
				wantText(t, said, c.says)
			})
		}
	}
}

func TestInitsCommentBecomesADeployWithoutItsSigns(t *testing.T) {
	inFolder(t, "shop", files{"Dockerfile": "", "envs/eu/a.yaml": pod("a, namespace: eu", "shop:eu")})
	initAndRead(t)
	shell(t, "sed -i.old '/^# namespace:/,$s/^# //' "+FileName)
	project := mustLoad(t, Options{Purpose: spec.ToDevelop})
	want(t, "the namespace", valuesOf(project.Destination.Namespaces), "<eu>")
	wantText(t, project.Deploy.Command, "kubectl apply -f ./envs/eu")
}

func TestInitForwardsComposesPortsOrSaysThatItDoesNot(t *testing.T) {
	inFolder(t, "shop", files{
		"api/Dockerfile": "", "k8s/a.yaml": pod("backend", "acme/api:dev"),
		"compose.yaml": `services:
  api: {build: api, ports: ["8080:3000", "80:3001", "53:53/udp"]}
  db: {image: "postgres:17", ports: ["5432:5432"]}`,
	})
	project, said := initAndRead(t)
	want(t, "the names", namesOf(project.Images), "acme/api:dev")
	want(t, "the ports", forwardsOf(project), []string{"8080 false  deployment/backend:3000"})
	wantText(t, said, "compose.yaml:2: the port 3001 of api is left out", "53/udp of api is left out",
		"compose.yaml:3: the port 5432 of db is left out; to have dev forward it, add `5432:deployment/NAME:5432`")
}
