//go:build integration

package load

import (
	"os"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestEveryFormOfSource(t *testing.T) {
	harness.Parallel(t)
	for name, form := range map[string]struct{ prepare, source string }{
		"docker save":    {`docker save -o "é a.tar" $IMAGE`, "é a.tar"},
		"gzip":           {`docker save $IMAGE | gzip >a.tgz`, "a.tgz"},
		"zstd":           {`docker save $IMAGE | zstd >a.tar.zst`, "a.tar.zst"},
		"standard input": {`docker save $IMAGE | gzip >piped`, "-"},
		"legacy archive": {`docker save -o a.tar $IMAGE && skopeo --insecure-policy copy ` +
			`oci-archive:a.tar docker-archive:legacy:$IMAGE`, "legacy"},
		"OCI folder": {`docker save -o a.tar $IMAGE && skopeo --insecure-policy copy ` +
			`oci-archive:a.tar oci:layout:$IMAGE`, "layout"},
		"OCI folder of links": {`docker save -o a.tar $IMAGE && mkdir files && tar -xf a.tar -C files && ` +
			`cp --recursive --symbolic-link "$PWD/files" links`, "links"},
		"zstd layers": {`docker save -o a.tar $IMAGE && skopeo --insecure-policy copy --dest-compress-format zstd ` +
			`--dest-force-compress-format oci-archive:a.tar oci-archive:z.tar:$IMAGE`, "z.tar"},
		"buildx with attestations": {`docker buildx build --provenance=true -t $IMAGE ` +
			`-o type=oci,dest=b.tar .`, "b.tar"},
	} {
		t.Run(name, func(t *testing.T) {
			p := harness.NewProject(t, name)
			id := p.Load("build").Images[0].ID
			harness.Output(t, p.With("IMAGE="+p.Image()).Program("sh", "-c", form.prepare))
			if form.source == "-" {
				p = p.Reading(strings.NewReader(harness.ReadFile(t, p.Path("piped"))))
			}
			loaded := p.Load("load", form.source, "--nodes", harness.Worker()).Want(t, "loaded", harness.AnyLayers)
			harness.WantEqual(t, "the name", loaded.Images[0].Name, p.FullName())
			if !strings.Contains(form.prepare, "skopeo") { // skopeo writes the config anew.
				harness.WantEqual(t, "the ID", loaded.Images[0].ID, id)
			}
			harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), name, harness.Worker())
		})
	}
}

func TestEveryFormOfName(t *testing.T) {
	harness.Parallel(t)
	p := harness.NewProject(t, "named")
	p.Run("build")
	names := func(args ...string) (list string) {
		t.Helper()
		for _, image := range p.Load(append([]string{"load", "--nodes", harness.Worker()}, args...)...).Images {
			list += image.Name + " "
		}
		return strings.TrimSpace(list)
	}
	id := harness.Docker(t, "inspect", "--format={{.Id}}", p.Image())
	ported := "localhost:5000/team/" + p.Name + ":v1"
	harness.Docker(t, "tag", p.Image(), ported)
	harness.WantEqual(t, "two tags", names(p.Image(), ported), p.FullName()+" "+ported)
	harness.WantText(t, names(id[7:19]), p.FullName(), ported)
	harness.WantEqual(t, "a digest", names(p.Name+"@"+id), "docker.io/library/"+p.Name+"@"+id)
	harness.WantEachToPrint(t, map[string]string{
		p.Name + "@" + id:             "named",
		ported:                        "named",
		loadSaved(p, "saved "+p.Name): "saved " + p.Name,
	})

	harness.Docker(t, "tag", p.Image(), p.Name)
	harness.Check(t, os.Mkdir(p.Path(p.Name), 0o755))
	harness.WantEqual(t, "an image beside a folder of its name", names(p.Name), "docker.io/library/"+p.Name+":latest")

	harness.Docker(t, "save", "--output", p.Path("nameless.tar"), id)
	p.Try("load", "nameless.tar").WantStatus(2, "has no name", "--as")
	harness.WantEqual(t, "--as", names("nameless.tar", "--as", p.Name+":as"), "docker.io/library/"+p.Name+":as")
	p.Try("load", "App:dev").WantStatus(2, "lower case", `"app:dev"`)
}
