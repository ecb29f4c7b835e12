//go:build integration

package dev

import (
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

// stagedDockerfile takes the source through a stage and two RUN steps, which leave a by-product and a real product.
const stagedDockerfile = "FROM " + lab.BaseImage + ` AS build
COPY app /src
RUN sleep $(cat /src/slow) && ! grep -q broken /src/page
FROM ` + lab.BaseImage + `
COPY --from=build /src /app
RUN mkdir -p /app/data /app/__pycache__ && md5sum /app/page >/app/__pycache__/page && \
    tr a-z A-Z </app/style >/app/compiled && chown -R 1000:50 /app && chmod 640 /app/page
CMD ["sh", "-c", "trap exit TERM; sleep 9999 & wait"]
`

func TestASaveIsSyncedBeforeItsRun(t *testing.T) {
	harness.Parallel(t)
	p := harness.EmptyProject(t).InNamespace(harness.NewNamespace(t, ""))
	p.WriteAll(map[string]string{"app/slow": "0", "app/style": "plain", "app/name": "NAME"})
	s := harness.StartSyncedWith(p, stagedDockerfile, harness.Worker(), "")
	before := s.Containers()
	save := func(script string) {
		s.Shell(script).WantStatus(0)
		s.Loop.Await(`  synced \d+ files? into 1 container`)
	}

	// The build fails, so only the early sync can have written this.
	save("echo broken >app/page")
	s.Loop.Await(`Dockerfile:3: RUN sleep`)
	page := s.InContainer("stat -c '%a %u %g' /app/page; cat /app/page")
	harness.WantEqual(t, "the page", page, "640 1000 50\nbroken")
	for _, script := range []string{
		"echo second >app/page",
		"mkdir ../new; echo new >../new/page; ln -s ../page ../new/link; mv ../new app/",
		"mv app/old app/renamed",
		"echo first >../page; mv ../page app/page",
	} {
		save(script)
		s.Loop.Await(`  ready `)
	}
	s.WantAllOnLastSave()
	harness.WantEqual(t, "the containers", s.Containers(), before)

	save("echo bold >app/style")
	s.Loop.Await(`is rolled out, since its build has also changed /app/compiled\n.*To sync such saves`)
	s.Loop.Await(`  ready `)
	s.AwaitOnePod()
	s.WantAllOnLastSave()
	if s.Containers() == before {
		t.Error("the container has stayed, though its build has compiled a file")
	}
	s.Loop.Interrupt()
}

func TestASaveDuringTheBuildBehindASync(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	p := harness.EmptyProject(t).InNamespace(harness.NewNamespace(t, ""))
	p.WriteAll(map[string]string{"app/slow": "1", "app/style": "plain", "app/name": "NAME"})
	s := harness.StartSyncedWith(p, stagedDockerfile, harness.Worker(), "")
	before := s.Containers()
	for pause := range strings.FieldsSeq("0 0.3 0.9 1.3 1.5 1.7 1.9 2.1 2.3 0.1") {
		s.Shell("date +%N >../page && mv ../page app/page && sleep " + pause).WantStatus(0)
	}
	s.Run("wait")
	s.WantAllOnLastSave()
	if s.Containers() != before {
		t.Errorf("the container was replaced:\n%s", harness.ReadFile(t, s.Loop.Log))
	}
	s.Loop.Interrupt()
}

func TestARuleBringsFilesThatNoCopyTakes(t *testing.T) {
	harness.Parallel(t)
	p := newWebProject(t).WriteAll(map[string]string{
		"Dockerfile": "FROM " + lab.BaseImage + "\nCOPY version note /\n" +
			"RUN mkdir /www && chown 7 /www && cp /version /www\n" +
			`CMD ["httpd", "-f", "-p", "8000", "-h", "/www"]`,
		"version": "NAME", "www/deep/page": "deep", "www/secret": "ignored", ".dockerignore": "www/secret",
		"note": "first", "../settings": "linked",
		"compose.yaml": "services: {web: {image: 'NAME:dev', build: ., volumes: [./link:/www/settings], develop: " +
			"{watch: [{action: sync, path: ./www, target: /www}, {action: sync, path: ./note, target: /note}]}}}",
	})
	p.Shell("ln -s ../settings link").WantStatus(0)
	applyWeb(p)
	d := p.Dev("--nodes", harness.Worker())
	wantFiles := func(want string) {
		t.Helper()
		d.Await(`  ready `)
		p.AwaitOnePod()
		got := p.Shell(`kubectl exec deployment/web -- sh -c 'cd /www; ` +
			`for f in $(find . -type f ! -name version | sort); do echo $f $(stat -c %u $f) $(cat $f); done'`).
			WantStatus(0).Stdout
		harness.WantEqual(t, "the files", got, want+"./settings 7 linked\n")
	}
	wantFiles("./deep/page 7 deep\n./index.html 7 first\n")

	before := p.Containers()
	p.SaveByRename("www/index.html", "second")
	wantFiles("./deep/page 7 deep\n./index.html 7 second\n")
	p.Shell("mv www/deep ..").WantStatus(0)
	wantFiles("./index.html 7 second\n")
	// A whole build behind a sync leaves the mapped files as they are.
	p.SaveByRename("note", "second")
	wantFiles("./index.html 7 second\n")
	p.SaveByRename("www/index.html", "second")
	wantFiles("./index.html 7 second\n")
	harness.WantEqual(t, "the containers", p.Containers(), before)

	// A whole build, and a new pod.
	p.SaveByRename("version", p.Name+" 2")
	wantFiles("./index.html 7 second\n")
	d.Interrupt()
	inEngine := p.Docker("run", "--rm", "--network=none", p.Image(), "ls", "/www")
	harness.WantEqual(t, "the engine's image", inEngine, "version")
}
