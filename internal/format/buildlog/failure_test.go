package buildlog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/event"
)

// explained returns the error of a build that prints log, and fails with err.
func explained(t *testing.T, log string, err error) error {
	t.Helper()
	var ended error
	ctx := event.Listen(t.Context(), func(e event.Event) { ended = e.Err })
	err = Run(ctx, "api", func(to io.Writer) error {
		_, _ = io.WriteString(to, log)
		return fmt.Errorf("build api: %w", err)
	})
	if !errors.Is(ended, err) {
		t.Errorf("BuildEnded has the error %v", ended)
	}
	return err
}

func TestRealFailuresEndWithTheCompilersLines(t *testing.T) {
	const (
		run      = `Dockerfile:5: RUN echo "> tsc --mode dev" && echo && echo "src/main.ts(3,7): error TS2322: Ty…: `
		tsc      = "src/main.ts(3,7): error TS2322: Type 'string' is not assignable to type 'number'."
		source   = "    const port: number = name;"
		stage    = `Dockerfile:4: RUN echo compiling; sleep 6; echo "./main.go:5:2: undefined: port"; sleep 1; ex…: `
		compiler = "./main.go:5:2: undefined: port"
		copied   = "Dockerfile:3: COPY absent.txt /app/: "
		syntax   = "Dockerfile:3: unknown instruction: RUNN (did you mean RUN?)"
	)
	for name, want := range map[string]struct{ text, gist string }{
		"run/buildx": {run + "exit code: 2\n> tsc --mode dev\n" + tsc + "\n" + source, tsc},
		"run/engine": {run + "exit code: 2\n" + source + "\n> tsc --mode dev\n" + tsc, tsc},
		"run/podman": {
			`Dockerfile:5: RUN echo "> tsc --mode $MODE" && echo && echo "src/main.ts(3,7): error TS2322: …: ` +
				"exit status 2\n> tsc --mode dev\n" + tsc + "\n" + source, tsc,
		},
		"stages/buildx": {stage + "exit code: 1\ncompiling\n" + compiler, compiler},
		"stages/engine": {stage + "exit code: 1\ncompiling\n" + compiler, compiler},
		"stages/podman": {stage + "exit status 1\ncompiling\n" + compiler, compiler},
		"copy/buildx":   {text: copied + `"/absent.txt": not found`},
		"copy/engine":   {text: copied + `"/absent.txt": not found`},
		"copy/podman": {
			text: copied + `checking on sources under "/shop": copier: stat: "/absent.txt": no such file or directory`,
		},
		"syntax/buildx": {text: syntax},
		"syntax/engine": {text: syntax},
		"syntax/podman": {text: `Dockerfile:3: RUNN make: Build error: Unknown instruction: "RUNN"`},
	} {
		t.Run(name, func(t *testing.T) {
			log, failure := recorded(t, filepath.Dir(name), filepath.Base(name))
			err := explained(t, log, failure)
			if want.gist == "" {
				want.gist = want.text
			}
			if err.Error() != "build api: "+want.text || Gist(err) != want.gist {
				t.Errorf("the gist is %q, and the error\n%s\nwant\n%s", Gist(err), err, want.text)
			}
		})
	}
}

// recorded returns a builder's log from testdata, and the error that its driver makes.
func recorded(t *testing.T, fault, builder string) (log string, failure error) {
	t.Helper()
	archive, err := txtar.ParseFile("testdata/" + fault + ".txtar")
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for _, each := range archive.Files {
		files[each.Name] = string(each.Data)
	}
	dockerfile := filepath.Join(t.TempDir(), "Dockerfile")
	if err := os.WriteFile(dockerfile, []byte(files["Dockerfile"]), 0o600); err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(files[builder]+files[builder+" error"]), "\n")
	cause := strings.TrimPrefix(lines[len(lines)-1], "ERROR: failed to build: ")
	return files[builder], InDockerfile(errors.New(cause), dockerfile)
}

func TestOtherFailuresEndWithTheTail(t *testing.T) {
	const undefined = "./main.go:5:2: undefined: port"
	for _, c := range []struct {
		log        string
		err        error
		want, gist string
	}{
		{"", errors.New("no engine"), "build api: no engine", ""},
		{"no module\n", errors.New("no module"), "build api: no module", "no module"},
		{
			"# shop\n" + undefined + "\ntoo many errors", errors.New("too many errors"),
			"build api failed:\n# shop\n" + undefined + "\ntoo many errors", undefined,
		},
		{
			"10%\r100%\r\n\x1b[31mNameError: x\x1b[0m\n",
			fmt.Errorf("its command failed: %w", errors.New("NameError: x")),
			"build api: its command failed:\n100%\nNameError: x", "NameError: x",
		},
		{"done\n", errors.New("it left no image"), "build api: it left no image\ndone", "it left no image"},
	} {
		err := explained(t, c.log, c.err)
		if err.Error() != c.want || Gist(err) != c.gist {
			t.Errorf("after %q, the gist is %q and the error %q", c.log, Gist(err), err)
		}
	}
}

func TestALongStepKeepsItsEndAndItsCode(t *testing.T) {
	log := "#3 [2/2] RUN make\n" + strings.Repeat("#3 10.25 noise\n", 500) + "#3 11.00 last\n#3 ERROR: exit code: 2\n"
	err := explained(t, log, problem.Config.Errorf("exit code: 2"))
	want := "build api: [2/2] RUN make: exit code: 2\n… -v shows the earlier lines too (461)\n" +
		strings.Repeat("noise\n", 39) + "last"
	if err.Error() != want || problem.CodeOf(err) != problem.Config {
		t.Errorf("the code is %s, and the error\n%s", problem.CodeOf(err), err)
	}
}

func TestACancelledBuildHasNoFailureToShow(t *testing.T) {
	var ended event.Event
	ctx, cancel := context.WithCancel(event.Listen(t.Context(), func(e event.Event) { ended = e }))
	cancel()
	err := Run(ctx, "api", func(log io.Writer) error {
		fmt.Fprintln(log, "half way")
		return ctx.Err()
	})
	if ended.Kind != event.BuildEnded || ended.Err != nil || err.Error() != context.Canceled.Error() {
		t.Errorf("got %v after %+v", err, ended)
	}
}

func TestTheCurrentStepIsOneThatStillRuns(t *testing.T) {
	var steps Steps
	for _, c := range [][2]string{
		{"go: downloading x", "go: downloading x"},
		{"#5 [api 2/2] RUN make", "[api 2/2] RUN make"},
		{"#6 [web 2/2] RUN tsc", "[web 2/2] RUN tsc"},
		{"#6 0.5 bundling", "[web 2/2] RUN tsc"},
		{"#6 DONE 1.0s", "[api 2/2] RUN make"},
	} {
		if steps.Read(c[0]); steps.Current() != c[1] {
			t.Errorf("after %q, the step is %q", c[0], steps.Current())
		}
	}
}
