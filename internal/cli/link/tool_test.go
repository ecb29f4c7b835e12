package link

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// describe spells a load as CLUSTERS | SOURCES | the rest.
func describe(load Load) string {
	var clusters, sources, rest []string
	for _, cluster := range load.Clusters {
		clusters = append(clusters, cluster.Cluster+cluster.Context)
	}
	for _, source := range load.Sources {
		sources = append(sources, filepath.ToSlash(source.From))
	}
	for _, name := range load.EngineOrRegistry {
		sources = append(sources, "either:"+name)
	}
	rest = append(rest, load.Nodes...)
	if load.Quiet {
		rest = append(rest, "quiet")
	}
	if load.Verbose {
		rest = append(rest, "verbose")
	}
	if load.ForExport {
		rest = append(rest, "export")
	}
	for _, note := range load.Notes {
		rest = append(rest, strings.Fields(note)[0])
	}
	return fmt.Sprint(clusters, sources, rest)
}

// parseLine takes variables, a tool and its arguments, as a shell does.
func parseLine(t *testing.T, line string) (Load, bool) {
	t.Helper()
	t.Chdir(t.TempDir())
	for _, variable := range []string{"KIND_CLUSTER_NAME", "KIND_EXPERIMENTAL_PROVIDER", "MINIKUBE_PROFILE"} {
		t.Setenv(variable, "")
	}
	t.Setenv("MINIKUBE_HOME", ".")
	must(t, os.WriteFile("saved", nil, 0o600))
	must(t, os.MkdirAll("chosen/.minikube/config", 0o700))
	must(t, os.WriteFile("chosen/.minikube/config/config.json", []byte(`{"profile": "chosen"}`), 0o600))
	words := strings.Split(line, " ")
	for strings.Contains(words[0], "=") {
		name, value, _ := strings.Cut(words[0], "=")
		t.Setenv(name, value)
		words = words[1:]
	}
	return Tool(words[0]).Parse(words[1:])
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLoadsOfEachTool(t *testing.T) {
	for line, want := range map[string]string{
		"kind load docker-image a b:1":                               "[kind/kind] [engine://a engine://b:1] []",
		"kind load docker-image saved":                               "[kind/kind] [engine://saved] []",
		"kind load image-archive saved --name=x":                     "[kind/x] [./saved] []",
		"kind -q load -n x docker-image a --nodes b,c -v 1":          "[kind/x] [engine://a] [b c quiet verbose]",
		"KIND_CLUSTER_NAME=x kind load docker-image a":               "[kind/x] [engine://a] []",
		"KIND_CLUSTER_NAME=x kind load docker-image a -n y":          "[kind/y] [engine://a] []",
		"KIND_EXPERIMENTAL_PROVIDER=podman kind load docker-image a": "[kind-kind] [engine://a] []",

		"k3d image import a saved chosen":      "[k3d/k3s-default] [engine://a ./saved engine://chosen] []",
		"k3d images load -c x --cluster y a":   "[k3d/x k3d/y] [engine://a] []",
		"k3d --trace image import a -m direct": "[k3d/k3s-default] [engine://a] [verbose]",
		"k3d image import a -k -t":             "[k3d/k3s-default] [engine://a] [--keep-tarball --keep-tools]",
		"k3d image import -":                   "[k3d/k3s-default] [-] []",

		"minikube image load a saved":                "[minikube] [./saved either:a] []",
		"minikube -p x image load --daemon saved":    "[x] [engine://saved] []",
		"minikube image save a a.tar -p x":           "[x] [either:a] [export]",
		"minikube image push a":                      "[minikube] [either:a] [export]",
		"minikube image load --remote a":             "[minikube] [registry://a] []",
		"minikube image load --pull a --overwrite":   "[minikube] [registry://a] []",
		"MINIKUBE_PROFILE=x minikube image load -":   "[x] [-] []",
		"MINIKUBE_HOME=chosen minikube image load a": "[chosen] [either:a] []",
	} {
		t.Run(line, func(t *testing.T) {
			load, isLoad := parseLine(t, line)
			if got := describe(load); !isLoad || got != want {
				t.Errorf("got %s (%t), want %s", got, isLoad, want)
			}
		})
	}
}

func TestLinesThatStayTheRealTools(t *testing.T) {
	for _, line := range []string{
		"kind", "kind version", "kind create cluster --name x", "kind load docker-image",
		"kind load docker-image a --help", "kind load docker-image a --novel", "kind load docker-image a --name=",
		"kind load docker-image ", "kind get docker-image a",
		"k3d cluster create", "k3d image import a --mode novel", "k3d image import - -c x -c y",
		"minikube image load --pull localhost:5000/a",
		"minikube image ls", "minikube image load a --overwrite=false", "minikube image load a --alsologtostderr",
	} {
		t.Run(line, func(t *testing.T) {
			if load, isLoad := parseLine(t, line); isLoad {
				t.Errorf("it was taken for %s", describe(load))
			}
		})
	}
}
