package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/format/buildlog"
	"github.com/devload/devload/pkg/event"
)

const (
	api = "docker.io/library/api:dev"
	web = "r.test/shop/website:dev"
)

// scriptedDev is a program that shows the events on its descriptor 3 as dev would, and notes each rebuild.
func scriptedDev() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	a := newApp(Streams{os.Stdin, os.Stdout, os.Stderr})
	a.isDev = true
	ctx = event.Listen(ctx, a.show)
	rebuilds, closeScreen, err := a.openDevScreen(ctx)
	if err != nil {
		panic(err)
	}
	defer closeScreen()
	go func() {
		defer stop() // A hangup would not end it where the tests run under nohup.
		for script := json.NewDecoder(os.NewFile(3, "events")); ; {
			var e event.Event
			if script.Decode(&e) != nil {
				return
			}
			event.Emit(ctx, e)
		}
	}()
	for {
		select {
		case name := <-rebuilds:
			event.Notef(ctx, "asked for %q", name)
		case <-ctx.Done():
			return
		}
	}
}

func status(name string, state event.State) event.Event {
	return event.Event{Kind: event.Status, Image: name, State: state}
}

func podLine(name, pod, text string) event.Event {
	return event.Event{Kind: event.Log, Image: name, Pod: pod, Text: text}
}

func roundEnded(state event.State, err error) event.Event {
	return event.Event{
		Kind: event.RoundEnded, Image: api, Ref: "api:devload-1", State: state, Err: err, Duration: 2 * time.Second,
		Round: &event.Round{
			Images: []string{api}, Build: time.Second, Rollout: time.Second / 2,
			Workloads: []event.Workload{{Name: "deployment/shop/api", Ready: err == nil, Running: 1, Replicas: 1}},
		},
	}
}

// failedBuild emits a build whose compiler complains.
func failedBuild(ctx context.Context, name string) error {
	return problem.BuildFailed.Default(buildlog.Run(ctx, name, func(log io.Writer) error {
		fmt.Fprint(log, "#1 [1/2] FROM base\n#1 DONE 0.0s\n#2 [2/2] RUN make\n#2 0.53 compiling\n",
			"#2 0.61 a.c:1:2: error: oops\n#2 ERROR: exit code: 2\n")
		return fmt.Errorf("build %s: %w", name, errors.New("exit code: 2"))
	}))
}

// offTerminal returns dev's console, and what it prints on each stream.
func offTerminal(t *testing.T, flags globals) (_ context.Context, _ *console, out, errs *strings.Builder) {
	t.Helper()
	out, errs = &strings.Builder{}, &strings.Builder{}
	c := newConsole(Streams{Out: out, Err: errs}, &flags)
	c.isDev = true
	return event.Listen(t.Context(), c.show), c, out, errs
}

func wantText(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s is\n%s\nwant\n%s", what, got, want)
	}
}

func TestDevPrintsPlainLinesOffATerminal(t *testing.T) {
	ctx, c, out, errs := offTerminal(t, globals{})
	var printed strings.Builder
	c.printed = &printed
	for _, e := range []event.Event{
		status(api, event.StateBuilding), podLine(api, "api-1/main", "\x1b[31mred\x1b[2J"),
		roundEnded(event.StateQueued, nil), roundEnded(event.StateReady, nil),
	} {
		event.Emit(ctx, e)
	}
	event.Emit(ctx, event.Event{Kind: event.Failed, Image: api, Err: failedBuild(ctx, "api:dev")})
	exit := statusOf(c.finish(problem.Interrupted.Errorf("interrupted")))
	wantText(t, "standard output", out.String(), "api-1/main | red\n"+
		"api:dev  build 1.00s  load 0.00s  outdated  total 2.00s\n"+
		"api:dev  build 1.00s  load 0.00s  ready 0.50s  total 2.00s\n")
	wantText(t, "standard error", errs.String(),
		"devload: build api:dev: [2/2] RUN make: exit code: 2\n  compiling\n  a.c:1:2: error: oops\n")
	wantText(t, "the copy", printed.String(), out.String()+errs.String())
	if exit != 130 {
		t.Errorf("Ctrl-C gives the status %d", exit)
	}
}

func TestABuildsErrorIsShownAtOnceAndOnlyOnce(t *testing.T) {
	const shown = "devload: build api:dev: [2/2] RUN make: exit code: 2\n  compiling\n  a.c:1:2: error: oops\n"
	for later, want := range map[string]string{
		"":     "",
		"news": "news\ndevload: build api:dev: [2/2] RUN make: exit code: 2; its output is above\n",
	} {
		ctx, c, _, errs := offTerminal(t, globals{})
		c.isDev = false
		err := failedBuild(ctx, "api:dev")
		wantText(t, "the output before the end", errs.String(), shown)
		if later != "" {
			event.Notef(ctx, "%s", later)
		}
		_ = c.finish(err)
		wantText(t, "the output at the end", errs.String(), shown+want)
	}
}

var timeField = regexp.MustCompile(`,"time":"([^"]*)"`)

// withoutTimes checks that each line has a time.
func withoutTimes(t *testing.T, lines string) string {
	t.Helper()
	for line := range strings.Lines(lines) {
		var parsed struct{ Time time.Time }
		if err := json.Unmarshal([]byte(line), &parsed); err != nil || time.Since(parsed.Time).Abs() > time.Minute {
			t.Errorf("the line %q has the time %s: %v", line, parsed.Time, err)
		}
	}
	return timeField.ReplaceAllString(lines, "")
}

func TestDevPrintsOneEventOnEachLine(t *testing.T) {
	ctx, c, out, errs := offTerminal(t, globals{output: outputJSON})
	crash := problem.RolloutFailed.Errorf("it crashes")
	broken := failedBuild(ctx, "api:dev")
	for _, e := range []event.Event{
		{Kind: event.Status, Image: api, State: event.StateFailed, Text: "it failed", Err: broken},
		{Kind: event.Failed, Image: api, Err: broken},
		{Kind: event.Watching},
		{Kind: event.Built, Image: api, Ref: "api:devload-1", Duration: 1500 * time.Millisecond},
		{Kind: event.Loaded, Image: api, Ref: "api:devload-1"},
		{Kind: event.Synced, Image: api, Files: 2, Containers: 1},
		{Kind: event.Deployed, Duration: time.Second},
		podLine(api, "api-1/main", "a\u009b\n"), podLine(api, "api-1", ""),
		{Kind: event.Warning, Text: "advice", Once: true},
		{Kind: event.Warning, Text: "advice", Once: true},
		roundEnded(event.StateQueued, nil), roundEnded(event.StateReady, nil),
		roundEnded(event.StateIdle, problem.NoWorkload.Errorf("none")),
		{Kind: event.Failed, Image: api, Err: crash},
		roundEnded(event.StateFailed, crash),
		{Kind: event.Ready, Image: api, Workload: &event.Workload{Name: "pod/shop/a", Ready: true}},
	} {
		event.Emit(ctx, e)
	}
	_ = c.finish(problem.NoNode.Errorf("fatal"))
	want := strings.NewReplacer("API", `"image":"`+api+`"`, "ROUND", `"ref":"api:devload-1","seconds":2,`+
		`"rollout":[{"workload":"deployment/shop/api","changed":false,"ready"`, "PODS", `"running":1,"replicas":1}]`,
	).Replace(`{"event":"status",API,"state":"failed","reason":"a.c:1:2: error: oops"}
{"event":"failed",API,"error":"build api:dev: [2/2] RUN make: exit code: 2\ncompiling\na.c:1:2: error: oops",` +
		`"errorCode":"build-failed"}
{"event":"built",API,"ref":"api:devload-1","seconds":1.5}
{"event":"loaded",API,"ref":"api:devload-1","bytesSent":0,"seconds":0}
{"event":"synced",API,"files":2,"containers":1,"seconds":0}
{"event":"deployed","command":"deploy","seconds":1}
{"event":"log",API,"pod":"api-1","container":"main","text":"a\u009b\n"}
{"event":"log",API,"pod":"api-1","text":""}
{"event":"warning","text":"advice"}
{"event":"outdated",API,ROUND:true,PODS}
{"event":"ready",API,ROUND:true,PODS}
{"event":"idle",API,"reason":"none",ROUND:false,PODS}
{"event":"failed",API,"error":"it crashes","errorCode":"rollout-failed"}
{"event":"ready",API,"rollout":[{"workload":"pod/shop/a","changed":false,"ready":true,"running":0,"replicas":0}]}
{"event":"failed","error":"fatal","errorCode":"no-node"}
`)
	wantText(t, "standard output", withoutTimes(t, out.String()), want)
	wantText(t, "standard error", errs.String(), "devload: fatal\n")
}

func TestDevRefusesItsCommandLineInOneEvent(t *testing.T) {
	for _, flag := range []string{"--dry-run", "--no-such-flag"} {
		var out strings.Builder
		status := Run(t.Context(), []string{"dev", "-o", "json", flag}, Streams{Out: &out, Err: io.Discard})
		got := withoutTimes(t, out.String())
		want := regexp.MustCompile(`^{"event":"failed","error":".+","errorCode":"usage"}\n$`)
		if status != 2 || !want.MatchString(got) {
			t.Errorf("with %s, the status is %d and the output %s", flag, status, got)
		}
	}
}

func TestALineOnAPipeRebuildsEverything(t *testing.T) {
	input, typing, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer input.Close()
	c := newConsole(Streams{In: input}, &globals{})
	rebuilds, stop, err := c.openDevScreen(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	defer typing.Close()
	fmt.Fprint(typing, "r\n")
	wantText(t, "the image to rebuild", <-rebuilds, "")
}
