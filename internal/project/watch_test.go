package project

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moby/patternmatcher"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
)

// fateOf says what dev does about a save. The path starts at the project's folder.
func fateOf(t *testing.T, image spec.Image, path string) string {
	t.Helper()
	full, _ := filepath.Abs(path)
	inputs := image.InputsWith(t.Context(), build.Options{}, false)
	at := slices.IndexFunc(inputs.Trees, func(tree string) bool { return hostpath.IsWithin(tree, full) })
	isWatched := at >= 0
	// dev does not look into a folder that is skipped.
	for part := full; isWatched && part != inputs.Trees[at]; part = filepath.Dir(part) {
		isWatched = inputs.Skips == nil || !inputs.Skips(part, part != full)
	}
	isWatched = isWatched && (inputs.Mutes == nil || !inputs.Mutes(full, false))
	switch {
	case !isWatched && !slices.Contains(inputs.Files, full):
		return "ignored"
	case image.Sync == nil || at < 0:
		return "built"
	}
	inContext, _ := filepath.Rel(inputs.Trees[0], full)
	if isSynced, _ := patternmatcher.MatchesOrParentMatches(inContext, image.Sync.Patterns); isSynced {
		return "synced"
	}
	return "built"
}

func wantFates(t *testing.T, what string, image spec.Image, fates string) {
	t.Helper()
	for pair := range strings.FieldsSeq(fates) {
		path, fate, _ := strings.Cut(pair, "=")
		want(t, path+" under "+what, fateOf(t, image, path), fate)
	}
}

func TestWhatComposesWatchRulesMean(t *testing.T) {
	for rules, fates := range map[string]string{
		"{action: sync, path: web/src, target: /a, ignore: [cache/]}": "web/src/a.js=synced " +
			"web/src/cache/entry=ignored web/src/lib/cache/entry=synced web/cache/entry=built web/Dockerfile=built",
		"{action: sync, path: web/src, target: /a, ignore: '**/*.log'}": "web/src/a/b.log=ignored web/b.log=built",
		"{action: sync, path: web, target: /a, ignore: [gen, '!gen/keep']}": "web/gen/a=ignored " +
			"web/gen/keep/a=synced web/a=synced",
		"{action: sync, path: web, target: /a, ignore: ['.*']}": "web/.cache/a=ignored web/a=synced",
		"{action: sync, path: web/src/gen, target: /g}, {action: sync, path: web/src, target: /a, ignore: [gen, " +
			"tmp]}": "web/src/gen/a=synced web/src/tmp/a=ignored",
		"{action: sync, path: web, target: /a, ignore: [package.json, node_modules]}, " +
			"{action: rebuild, path: web/package.json}": "web/package.json=built " +
			"web/node_modules/a=ignored web/a=synced",
		"{action: rebuild, path: web/src, ignore: [static]}, {action: sync, path: web/src/static, target: /s}": "" +
			"web/src/static/a=synced web/src/a=built",
		"{action: rebuild, path: web, ignore: [docs]}": "web/docs/a=ignored web/a=built",
		"{action: sync, path: ., target: /a, ignore: [web/tmp, '**/gen', src]}": "web/tmp/a=ignored " +
			"web/a/gen/b=ignored web/src/a=synced",
		"{action: sync, path: web, target: /a, include: ['*.js']}":     "web/a.js=synced web/a.css=built",
		"{action: sync, path: web, target: /a, ignore: ['*', '!src']}": "web/a=synced web/src/a=synced",
	} {
		inFolder(t, "shop", map[string]string{
			"web/Dockerfile": "FROM scratch\nCOPY . /a",
			"compose.yaml":   "services: {web: {build: web, develop: {watch: [" + rules + "]}}}",
		})
		wantFates(t, rules, mustLoad(t, Options{Purpose: spec.ToDevelop}).Images[0], fates)
	}
}

func TestAnIgnoredFileDoesNotKeepTheNextSaveFromBeingSynced(t *testing.T) {
	const sync = "{action: sync, path: src, target: /a, ignore: [cache]}"
	for rules, isSynced := range map[string]bool{
		sync: true,
		sync + ", {action: rebuild, path: ., ignore: [src]}": true,
		sync + ", {action: rebuild, path: .}":                false,
		sync + ", {action: rebuild, path: src/cache}":        false,
	} {
		inFolder(t, "shop", map[string]string{
			"Dockerfile":   "FROM scratch\nCOPY . /a",
			"compose.yaml": "services: {web: {build: ., develop: {watch: [" + rules + "]}}}",
		})
		patterns := mustLoad(t, Options{Purpose: spec.ToDevelop}).Images[0].Sync.Patterns
		matches, _ := patternmatcher.MatchesOrParentMatches("src/cache/entry", patterns)
		want(t, "whether the entry is synced under "+rules, matches, isSynced)
	}
}

func TestServicesThatShareAnImageShareTheirRules(t *testing.T) {
	inFolder(t, "shop", map[string]string{"Dockerfile": "FROM scratch\nCOPY . /a", "compose.yaml": `services:
  api: {image: app, build: .}
  web: {image: app, build: ., develop: {watch: [{action: sync, path: src, target: /a/src, initial_sync: true}]}}
  db: {image: postgres, develop: {watch: [{action: restart, path: db.conf}]}}`})
	project := mustLoad(t, Options{Purpose: spec.ToDevelop})
	wantFates(t, "the second service's rule", project.Images[0], "src/a=synced a=built")
	want(t, "the warnings", append(project.Warnings, project.Images[0].Warnings...),
		[]string{"compose.yaml:4: devload does not honour develop, since db has no build"})
}

func TestSkaffoldsPatternsHaveAlternatives(t *testing.T) {
	inFolder(t, "shop", map[string]string{"Dockerfile": "FROM scratch\nCOPY . /a", "skaffold.yaml": artifacts(`
    - {image: a, sync: {infer: ["{src,lib/{a,b}}/**/*.{js,ts}"]}}
    - {image: b, sync: {manual: [{src: "*.{css,html}", dest: /a}]}}`)})
	images := mustLoad(t, Options{Purpose: spec.ToDevelop}).Images
	wantFates(t, "infer", images[0],
		"src/x/a.js=synced src/a.ts=synced lib/b/a.ts=synced lib/c/a.ts=built src/a.css=built")
	wantFates(t, "manual", images[1], "a.css=synced a.html=synced a.js=built")
}

func TestSkaffoldsPatternsTakeNoWholeFolder(t *testing.T) {
	inFolder(t, "shop", map[string]string{"Dockerfile": "FROM scratch\nCOPY . /a", "skaffold.yaml": artifacts(`
    - {image: a, sync: {infer: ["www/css/*", "www/*", "**.js", "lib/**"]}}`)})
	wantFates(t, "infer", mustLoad(t, Options{Purpose: spec.ToDevelop}).Images[0],
		"www/a=synced www/css/a=synced www/img/a=built www/css/x/a=built a.js=synced src/a.js=built lib/x/a=synced")
}

func TestAnArgumentFromACommandWidensTheInputs(t *testing.T) {
	const dockerfile = "FROM scratch\nARG APP\nCOPY app$APP /a"
	inFolder(t, "shop", map[string]string{"Dockerfile": dockerfile, "skaffold.yaml": artifacts(`
    - {image: a, docker: {buildArgs: {APP: "1"}}}
    - {image: b, docker: {buildArgs: {APP: '{{cmd "echo" "2"}}'}}}
    - {image: c, custom: {dependencies: {dockerfile: {path: Dockerfile}}}}`)})
	images := mustLoad(t, Options{Purpose: spec.ToDevelop}).Images
	for at, fates := range []string{"app1/a=built app2/a=ignored", "app2/a=built", "app2/a=built"} {
		wantFates(t, images[at].Name, images[at], fates)
	}
}

func TestSkaffoldsDependencies(t *testing.T) {
	inFolder(t, "shop", map[string]string{
		"lib/a.c": "", "app/src/a.c": "", "app/go.mod": "module app", "app/main.go": goMain, "app/api/a.proto": "",
		"app/list": `["../lib/a.c", "src"]`,
		"skaffold.yaml": artifacts(`
    - {image: a, context: app, custom: {dependencies: {command: cat list}}}
    - {image: b, context: app, custom: {dependencies: {paths: ["src/**/*.{c,h}", ../lib], ignore: [src/gen, src/o/*]}}}
    - {image: c, context: app, custom: {dependencies: {paths: [.], ignore: ["**/*.o", api, "!api/a.proto"]}}}
    - {image: d, context: app, custom: {dependencies: {command: "false"}}}
    - {image: e, context: app, ko: {dependencies: {paths: ["api/*.proto"]}}}`),
	})
	images := mustLoad(t, Options{Purpose: spec.ToDevelop}).Images
	for at, fates := range []string{
		"lib/a.c=built app/src/new.c=built lib/b.c=ignored app/list=ignored",
		"app/src/x/a.h=built lib/b.txt=built app/src/a.txt=ignored app/list=ignored " +
			"app/src/gen/a.c=built app/src/o/a.c=ignored",
		"app/list=built app/src/a.o=ignored app/api/a.proto=ignored lib/a.c=ignored",
		"app/list=built lib/a.c=ignored",
		"app/main.go=built app/api/a.proto=built app/api/a.txt=ignored",
	} {
		wantFates(t, images[at].Name, images[at], fates)
	}
}

func TestSourceThatTheImageLacksGetsAWarning(t *testing.T) {
	const sync = "develop: {watch: [{action: sync, path: %s, target: /app, ignore: [lib]}]}"
	for _, c := range []struct{ copies, keys, lacks string }{
		{"", fmt.Sprintf(sync, "web/src"), "web/src"},
		{"COPY src src", fmt.Sprintf(sync, "web/src"), ""},
		{"COPY src/a.js .", fmt.Sprintf(sync, "web"), "web/package.json, web/src/b.js"},
		{"", "volumes: ['./web:/app']", "web"},
		{"COPY . .", "volumes: ['./web:/app', /app/node_modules, 'data:/data', '/var/run/docker.sock:/s']", ""},
		{"COPY *.json .", "volumes: ['./web:/app']", "web/lib, web/src"},
		{"COPY . .", "volumes: ['.:/app']", "shared"},
		{"COPY . .", "volumes: ['./shared/a.conf:/etc/a.conf:ro']", "shared/a.conf"},
		{"FROM scratch\nCOPY --from=0 / /\nCOPY . .", "volumes: ['./web:/app']", ""},
		{"FROM scratch AS other\nCOPY . .\nFROM scratch", "volumes: ['./web/src:/app']", "web/src"},
	} {
		inFolder(t, "shop", map[string]string{
			"web/Dockerfile": "FROM scratch\n" + c.copies, "web/.dockerignore": "node_modules", "web/README.md": "",
			"web/package.json": "", "web/src/a.js": "", "web/src/b.js": "", "web/lib/a.js": "",
			"web/node_modules/a.js": "", "shared/a.conf": "",
			"compose.yaml": "services:\n  web:\n    build: web\n    " + c.keys + "\nvolumes: {data: {}}",
		})
		warnings := mustLoad(t, Options{Purpose: spec.ToBuild}).Images[0].Warnings
		if c.lacks == "" {
			want(t, fmt.Sprintf("the warnings of %+v", c), warnings, nil)
		} else {
			wantText(t, fmt.Sprint(warnings), "compose.yaml:4: ", "does not copy "+c.lacks+" into shop-web:latest")
		}
	}
}

func TestDevGetsTheFilesOfRulesWithTheirTargets(t *testing.T) {
	for file, c := range map[string]struct{ text, fates string }{
		"skaffold.yaml": {
			artifacts("[{image: a, sync: {manual: [{src: 'www/**/*.css', strip: www/, dest: /css}]}}]"),
			"www/a/b.css=/css/a/b.css www/a.js= www/lib/c.css=/css/lib/c.css",
		},
		"compose.yaml": {
			"services: {web: {build: ., volumes: ['./www:/app', /app/lib]}}",
			"www/a/b.css=/app/a/b.css www/a.js=/app/a.js www/lib/c.css=",
		},
	} {
		inFolder(t, "shop", map[string]string{"Dockerfile": "FROM scratch", "www/a.js": "", file: c.text})
		image := mustLoad(t, Options{Purpose: spec.ToDevelop}).Images[0]
		want(t, "the warnings", image.Warnings, nil)
		inputs := image.InputsWith(t.Context(), build.Options{}, false)
		for fate := range strings.FieldsSeq(c.fates) {
			name, place, _ := strings.Cut(fate, "=")
			path, _ := filepath.Abs(name)
			want(t, "whether dev skips "+name, inputs.Skips(path, false), place == "")
			if place != "" {
				want(t, "the place of "+name, image.Mappings[0].To(path), place)
			}
		}
	}
	inFolder(t, "shop", map[string]string{
		"Dockerfile": "FROM scratch", ".dockerignore": "www", "www/a.js": "",
		"compose.yaml": "services: {web: {build: ., volumes: ['./www:/app']}}",
	})
	warnings := mustLoad(t, Options{Purpose: spec.ToDevelop}).Images[0].Warnings
	wantText(t, fmt.Sprint(warnings), ".dockerignore keeps www out")
}
