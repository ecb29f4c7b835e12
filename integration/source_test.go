//go:build integration

package integration

import (
	"os"
	"strings"
	"testing"
)

func TestEveryFormOfSource(t *testing.T) {
	t.Parallel()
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
			p := newProject(t, name)
			id := p.load("build").Images[0].ID
			output(t, p.with("IMAGE="+p.image()).program("sh", "-c", form.prepare))
			if form.source == "-" {
				p = p.reading(strings.NewReader(readFile(t, p.path("piped"))))
			}
			loaded := p.load("load", form.source, "--nodes", worker()).want(t, "loaded", anyLayers)
			wantEqual(t, "the name", loaded.Images[0].Name, p.fullName())
			if !strings.Contains(form.prepare, "skopeo") { // skopeo writes the config anew.
				wantEqual(t, "the ID", loaded.Images[0].ID, id)
			}
			wantPodsToPrint(t, theLab.Cluster, p.image(), name, worker())
		})
	}
}

func TestEveryFormOfName(t *testing.T) {
	t.Parallel()
	p := newProject(t, "named")
	p.run("build")
	names := func(args ...string) (list string) {
		t.Helper()
		for _, image := range p.load(append([]string{"load", "--nodes", worker()}, args...)...).Images {
			list += image.Name + " "
		}
		return strings.TrimSpace(list)
	}
	id := docker(t, "inspect", "--format={{.Id}}", p.image())
	ported := "localhost:5000/team/" + p.name + ":v1"
	docker(t, "tag", p.image(), ported)
	wantEqual(t, "two tags", names(p.image(), ported), p.fullName()+" "+ported)
	wantText(t, names(id[7:19]), p.fullName(), ported)
	wantEqual(t, "a digest", names(p.name+"@"+id), "docker.io/library/"+p.name+"@"+id)
	wantEachToPrint(t, map[string]string{
		p.name + "@" + id:              "named",
		ported:                         "named",
		p.loadSaved("saved " + p.name): "saved " + p.name,
	})

	docker(t, "tag", p.image(), p.name)
	check(t, os.Mkdir(p.path(p.name), 0o755))
	wantEqual(t, "an image beside a folder of its name", names(p.name), "docker.io/library/"+p.name+":latest")

	docker(t, "save", "--output", p.path("nameless.tar"), id)
	p.try("load", "nameless.tar").wantStatus(2, "has no name", "--as")
	wantEqual(t, "--as", names("nameless.tar", "--as", p.name+":as"), "docker.io/library/"+p.name+":as")
	p.try("load", "App:dev").wantStatus(2, "lower case", `"app:dev"`)
}
