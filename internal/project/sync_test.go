package project

import (
	"strings"
	"testing"

	"github.com/devload/devload/internal/workload/livesync"
)

func TestPatchAndSyncInDevloadsFile(t *testing.T) {
	const text = "images:\n  - {name: a, patch: true, sync: \"true\"}\n  - {name: b, sync: [/src, '!/src/gen']}\n" +
		"  - {name: c, patch: false, sync: no}\n"
	for form, saved := range asPeopleSaveIt(text) {
		inFolder(t, "shop", map[string]string{FileName: saved})
		images := mustLoad(t, Options{}).Images
		want(t, form, []*bool{images[0].Patch, images[1].Patch, images[2].Patch}, []*bool{new(true), nil, new(false)})
		want(t, form, []*livesync.Rules{images[0].Sync, images[1].Sync, images[2].Sync},
			[]*livesync.Rules{{}, {Patterns: []string{"src", "!src/gen"}}, nil})
	}
	for entry, complaint := range map[string]string{
		"{name: d, sync: src}":                "true, false or a list",
		"{name: d, sync: {a: b}}":             "true, false or a list",
		"{name: d, sync: ['[']}":              "cannot be read",
		"{name: d, sync: true, patch: false}": "needs patch builds",
		"{name: d, patch: true, go: {}}":      "only an image with a Dockerfile",
	} {
		inFolder(t, "shop", map[string]string{FileName: text + "  - " + entry + "\n"})
		_, err := Load(t.Context(), Options{})
		if err == nil || !strings.Contains(err.Error(), FileName+":5: ") || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%s gives %v", entry, err)
		}
	}
}

func TestSyncInSkaffoldsFile(t *testing.T) {
	inFolder(t, "shop", map[string]string{"skaffold.yaml": artifacts(`
    - {image: a, sync: {infer: ["**/*.js"]}}
    - {image: b, sync: {manual: [{src: "static/*.css", dest: /www, strip: static/}]}}
    - {image: c, sync: {}}
    - {image: d, sync: {infer: ["*"], hooks: {after: []}}}
    - {image: e}`)})
	var rules []*livesync.Rules
	images := mustLoad(t, Options{}).Images
	for _, each := range images {
		rules = append(rules, each.Sync)
	}
	want(t, "the rules", rules, []*livesync.Rules{
		{Patterns: []string{"**/*.js"}},
		{
			Patterns: []string{"static/*.css"},
			Places:   []livesync.Place{{Pattern: "static/*.css", Strip: "static/", Dest: "/www"}},
		},
		{},
		nil,
		nil,
	})
	want(t, "the warnings of hooks", len(images[3].SyncWarnings), 1)
}

func TestSyncInComposesFile(t *testing.T) {
	inFolder(t, "shop", map[string]string{"web/Dockerfile": "FROM scratch", "web/src/a.js": "", "compose.yaml": `
services:
  web:
    build: web
    develop:
      watch:
        - {action: sync, path: ./web/src, target: /app/src, ignore: [gen/]}
        - {action: sync+restart, path: web/src/config.js, target: /app/src/config.js}
        - {action: rebuild, path: web}
        - {action: sync, path: ./elsewhere, target: /x}
`})
	found := mustLoad(t, Options{}).Images[0]
	want(t, "the rules", found.Sync, &livesync.Rules{
		Patterns: []string{"src", "!src/gen", "!src/config.js"},
		Places:   []livesync.Place{{Pattern: "src", Strip: "src", Dest: "/app/src"}},
	})
	want(t, "the warnings", len(found.SyncWarnings), 1)
}
