package build

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWhatEveryEngineIgnoresIsNoInput(t *testing.T) {
	folder := t.TempDir()
	skipsAfter := func(ignoreFile, patterns string) bool {
		if err := os.WriteFile(filepath.Join(folder, ignoreFile), []byte(patterns), 0o600); err != nil {
			t.Fatal(err)
		}
		return (&Dockerfile{Context: folder}).Inputs(t.Context(), false).Skips(filepath.Join(folder, "app.log"), false)
	}
	if !skipsAfter(".containerignore", "*.log\n") {
		t.Error("a file that the only ignore file lists is an input")
	}
	if skipsAfter(".dockerignore", "other\n") {
		t.Error("a file that Docker takes is no input")
	}
}

func TestIgnoredFilesAreNoInputs(t *testing.T) {
	dir := folderWith(t, map[string]string{
		".dockerignore":    "Dockerfile\r\nvendor\r\ndocs\r\n!docs/api\r\n**/*.log\r\n",
		"own.dockerignore": "src\n",
	})
	wantInputs(t, (&Dockerfile{Context: dir}).Inputs(t.Context(), false), dir,
		"Dockerfile .dockerignore src/ src/a.c docs/ docs/api/a.md", "vendor/ vendor/a.c docs/a.md src/a.log")
	wantInputs(t, (&Dockerfile{Context: dir, File: "own"}).Inputs(t.Context(), false), dir, "own vendor/a.c", "src/")
}

func TestOnlyWhatAnInstructionTakesIsAnInput(t *testing.T) {
	for _, c := range []struct{ text, included, excluded string }{
		{"FROM a; COPY page .; RUN sleep 3", "page Page Dockerfile Containerfile .dockerignore", "server.log src/"},
		{"FROM a; COPY src/*.js */go.mod /", "src/a.js lib/go.mod", "src/a.css server.log lib/a"},
		{"FROM a; ADD a.tar /; RUN --mount=source=lib,target=/l ls", "a.tar lib/a/b", "src/"},
		{"FROM a; RUN --mount=target=/all ls", "src/a", ""},
		{"FROM a AS b; COPY b /; FROM a AS c; COPY c /; FROM a; COPY --from=b /d /", "b", "c d"},
		{"FROM a; ARG APP=api; COPY $APP /", "web/a", "api/"},
		{"FROM a; COPY --from=lib src /", "../lib/src/a ../lib/.dockerignore", "../lib/a ../lib/src/a.o src/"},
		{"FROM lib", "../lib/a", "../lib/src/a.o a"},
		{"FROM a", "", "a ../lib/a"},

		// In any doubt, all files count.
		{"FROM a; COPY $FROM_THE_BASE /", "server.log", ""},
		{"# syntax=example.test/other; FROM a", "server.log ../lib/a", ""},
		{"FROM a; COPY --new page /", "server.log", ""},
		{"", "server.log", ""},
		{"FROM a AS b; ONBUILD COPY x /; FROM b", "x", ""},
		{"FROM a; COPY link/a /", "elsewhere/a", ""},
		{"FROM a; COPY li* /", "elsewhere/a", ""},
	} {
		t.Run(c.text, func(t *testing.T) {
			top := folderWith(t, map[string]string{
				"app/Dockerfile": strings.ReplaceAll(c.text, "; ", "\n"), "lib/.dockerignore": "**/*.o",
			})
			dir := filepath.Join(top, "app")
			if strings.Contains(c.text, "COPY li") && os.Symlink("/elsewhere", filepath.Join(dir, "link")) != nil {
				t.Skip("this user cannot make links")
			}
			target := Target{Dockerfile: &Dockerfile{Context: dir, Dir: top, Contexts: map[string]string{"lib": "lib"}}}
			options := Options{Args: map[string]string{"APP": "web"}}
			wantInputs(t, target.InputsWith(t.Context(), options, false), dir, c.included, c.excluded)
			wantInputs(t, target.Inputs(t.Context(), false), dir, "server.log ../lib/a", "")
		})
	}
}

func TestASecretIsAnInputOnlyAfterAFailure(t *testing.T) {
	dir := folderWith(t, nil)
	builder := &Dockerfile{Context: filepath.Join(dir, "app"), Secrets: []Secret{{File: filepath.Join(dir, "token")}}}
	wantInputs(t, builder.Inputs(t.Context(), false), dir, "", "token")
	wantInputs(t, builder.Inputs(t.Context(), true), dir, "token", "")
}
