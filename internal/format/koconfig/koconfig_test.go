package koconfig

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// read writes the text as the settings of a folder that has a package cmd/api.
func read(t *testing.T, text string, variables map[string]string) (_ Config, api string, _ error) {
	t.Helper()
	folder := t.TempDir()
	api = filepath.Join(folder, "cmd", "api")
	if err := os.MkdirAll(api, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(folder, FileName), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	config, err := Read(folder, func(name string) string { return variables[name] })
	return config, api, err
}

func TestBaseOfAProgram(t *testing.T) {
	const both = "defaultBaseImage: usual:1\nbaseImageOverrides: {example.test/Shop/api: own:1}"
	for _, c := range []struct{ text, variable, importPath, base string }{
		{text: "", base: defaultBase},
		{text: both, importPath: "example.test/shop/web", base: "usual:1"},
		{text: both, importPath: "example.test/Shop/api", base: "own:1"},
		{text: both, variable: "exported:1", base: "exported:1"},
		{text: "\ufeffdefaultbaseimage: usual:1\r\n", base: "usual:1"},
	} {
		config, _, err := read(t, c.text, map[string]string{"KO_DEFAULTBASEIMAGE": c.variable})
		if got := config.BaseOf(c.importPath); got != c.base || err != nil {
			t.Errorf("%+v gave %s, %v", c, got, err)
		}
	}
}

func TestEntryOfAProgram(t *testing.T) {
	config, api, err := read(t, `builds:
  - {main: ., ldflags: [-s]}
  - dir: cmd
    main: api/main.go
    flags: -tags pro
    ldflags: -X main.version={{ .Env.VERSION }}
    linux_capabilities: [NET_RAW]`, nil)
	if err != nil {
		t.Fatal(err)
	}
	entry := config.BuildOf(api)
	want := [][]string{{"-tags", "pro"}, {"-X main.version={{ .Env.VERSION }}"}}
	if got := [][]string{entry.Flags, entry.Ldflags}; !reflect.DeepEqual(got, want) {
		t.Errorf("the flags are %q, not %q", got, want)
	}
	if !strings.Contains(strings.Join(entry.Warnings, ""), ".ko.yaml:7: devload does not honour linux_capabilities") {
		t.Errorf("the warnings are %q", entry.Warnings)
	}
}

func TestBrokenFileIsRefusedWithItsLine(t *testing.T) {
	for text, place := range map[string]string{
		"builds:\n\t- main: .":                ".ko.yaml:2:",
		"# Bases.\ndefaultBaseImage: [a]":     ".ko.yaml:2:",
		"builds:\n  - id: a\n    env: {a: b}": ".ko.yaml:3:",
		"- defaultBaseImage: a":               ".ko.yaml:1:",
	} {
		_, _, err := read(t, text, nil)
		if err == nil || !strings.Contains(err.Error(), place) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestEntryOfNoFolderGetsAWarning(t *testing.T) {
	config, _, err := read(t, "builds:\n  - main: ./cmd/api\n  - main: ./cmd/typo", nil)
	if err != nil || len(config.Warnings) != 1 || !strings.Contains(config.Warnings[0], ".ko.yaml:3: ") {
		t.Errorf("the warnings are %q, with %v", config.Warnings, err)
	}
}
