//go:build conformance

package conformance

import (
	"fmt"
	"testing"

	"github.com/devload/devload/integration/harness"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/integration/krustlet"
)

func TestStoreServesAPodBeforeAndAfterAnEdit(t *testing.T) {
	node := startNode(t, krustlet.Settings{DataDir: t.TempDir()})
	dataDir := "--krustlet-data-dir=" + node.Settings.DataDir
	first := node.load(t, moduleFile(t, "one"), dataDir)
	node.wantPod(t, "x:dev", "one")
	second := node.load(t, moduleFile(t, "two"), dataDir)
	node.wantPod(t, "x:dev", "two")
	wantModule(t, node.Fetcher, first.Ref, corev1.PullNever, "one")
	wantModule(t, node.Fetcher, second.Ref, corev1.PullNever, "two")
}

func TestStoreServesEverySpelling(t *testing.T) {
	node := startNode(t, krustlet.Settings{DataDir: t.TempDir()})
	for _, typed := range []string{
		"app:v1", "me/app:v1", "docker.io/other:v1",
		"localhost:5000/a/b:v1", "my_team/app:V_1.0-rc", "r.test/app:latest",
	} {
		image := node.load(t, moduleFile(t, typed), "--as", typed, "--krustlet-data-dir", node.Settings.DataDir)
		for _, name := range []string{typed, image.Name, image.Ref} {
			wantModule(t, node.Fetcher, name, corev1.PullNever, typed)
		}
	}
}

// Each case also sets what it must outrank.
func TestStoreIsWhereKrustletLooks(t *testing.T) {
	for _, source := range []string{"variable", "config file", "home"} {
		t.Run(source, func(t *testing.T) {
			home, dataDir, variable := t.TempDir(), t.TempDir(), ""
			configure := func(dataDir string) {
				harness.WriteFile(t, home+"/.krustlet/config/config.json", fmt.Sprintf(`{"dataDir": %q}`, dataDir))
			}
			switch source {
			case "variable":
				variable = dataDir
				configure(t.TempDir())
			case "config file":
				configure(dataDir)
			case "home":
				dataDir = home + "/.krustlet"
				harness.WriteFile(t, dataDir+"/config/config.json", "{}")
				harness.WriteFile(t, dataDir+"/config/krustlet.crt",
					"") // Krustlet makes it in its data folder when it joins.
			}
			node := startNode(t, krustlet.Settings{DataDir: dataDir})
			node.env = append(node.env, "HOME="+home, "KRUSTLET_DATA_DIR="+variable)
			node.load(t, moduleFile(t, source))
			wantModule(t, node.Fetcher, "x:dev", corev1.PullNever, source)
		})
	}
}

// A digest.txt left from an earlier pull would pass devload's module off as the registry's.
func TestStoreLeavesNoStaleDigest(t *testing.T) {
	host := harness.RunDistribution(t, nil)
	node := startNode(t, krustlet.Settings{DataDir: t.TempDir(), InsecureRegistries: []string{host}})
	name := node.load(t, moduleFile(t, "pushed"), "--via=registry", "--registry", host).Name
	wantModule(t, node.Fetcher, name, corev1.PullAlways, "pushed")
	node.load(t, moduleFile(t, "stored"), "--as", name, "--krustlet-data-dir", node.Settings.DataDir)
	wantModule(t, node.Fetcher, name, corev1.PullIfNotPresent, "stored")
	wantModule(t, node.Fetcher, name, corev1.PullAlways, "pushed")
}
