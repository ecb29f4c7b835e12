package warm

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/devload/devload/pkg/build/dockerfile"
)

var started = regexp.MustCompile(`/step start ([^)]*)\)`)

// cachesOf takes " | " for the end of a line. It lists the caches of each warm step.
func cachesOf(t *testing.T, text string, options Options) string {
	t.Helper()
	text = strings.ReplaceAll(text, " | ", "\n")
	options.HasFile = func(name string) bool { return name == "go.mod" && strings.Contains(text, "FROM own") }
	plan, err := New([]byte(text), options)
	if errors.Is(err, ErrNothingToKeep) {
		return "none"
	} else if err != nil {
		return "refused"
	}
	if restored := withoutAdded(string(plan.Dockerfile)); restored != text {
		t.Errorf("without what was added, the Dockerfile is\n%s\nwant\n%s", restored, text)
	}
	var steps []string
	for number, line := range strings.Split(string(plan.Dockerfile), "\n") {
		if found := started.FindStringSubmatch(line); found != nil {
			steps = append(steps, fmt.Sprint(number+1, " ", found[1]))
		}
	}
	return strings.Join(steps, ", ")
}

func TestWhichStepsGetWhichCaches(t *testing.T) {
	const (
		start = "FROM golang:1.26 AS b | COPY . . | "
		end   = " | FROM scratch | COPY --from=b "
		both  = "go-build go-modules"
	)
	for text, want := range map[string]string{
		start + "RUN go build" + end + "/go/bin/* /":                            "3 " + both,
		start + "RUN chmod +x a | RUN make" + end + "/root/app /":               "4 " + both,
		"FROM own AS b | COPY . . | RUN ./hack/build.sh" + end + "/app /":       "3 " + both,
		"FROM x AS b | COPY . . | RUN make" + end + "/app /":                    "none",
		"FROM golang AS b | RUN go install x@v1" + end + "/go/bin/x /":          "none",
		"FROM golang AS b | RUN --mount=target=. go build -o /x" + end + "/x /": "2 " + both,
		"FROM x AS b | COPY . . | RUN ./mvnw" + end + "/app/*.jar /":            "3 maven maven-start maven-wrapper",
		"FROM x AS b | COPY . . | RUN pip install" + end + "/root/.local /":     "3 pip uv",
		"FROM x AS b | COPY . . | RUN cargo build" + end + "/x /":               "3 crates",

		// The image has these layers, or these folders.
		start + "RUN go build":                                                        "none",
		start + "RUN go build | FROM b":                                               "none",
		start + "RUN go build" + end + "/ /":                                          "none",
		start + "RUN go build" + end + "/go /go":                                      "3 go-build",
		start + "RUN go build" + end + "/home/a /":                                    "none",
		start + "RUN go build" + end + "/root/.c* /":                                  "3 go-modules",
		start + "RUN go build" + end + "$UNKNOWN /":                                   "none",
		start + "RUN go build | RUN cp -r ~/.cache /x" + end + "/x /":                 "3 go-modules",
		start + "RUN go build | FROM b AS c | FROM scratch | COPY --from=c /go/pkg /": "3 go-build",
		start + "RUN go build | FROM x | RUN --mount=from=b,target=/b cp /b/x /":      "none",

		// The user's own mounts win.
		start + "RUN --mount=type=cache,target=/go/pkg/mod/ go build" + end + "/x /":                    "3 go-build",
		"FROM x AS b | COPY . . | RUN --mount=type=cache,target=/root/.cache/uv uv sync" + end + "/x /": "none",
		start + "RUN --mount=type=cache,target=$WHERE go build" + end + "/x /":                          "none",

		// The forms of a RUN.
		start + "run \\ |  # Why. |  | \t--network=none \\ | go build" + end + "/x /": "7 " + both,
		start + "RUN --network=none \\\r | go build\r" + end + "/x /":                 "4 " + both,
		start + "RUN <<-'END' | \tgo build | END" + end + "/x /":                      "4 " + both,
		start + "RUN sh <<END | go build | END" + end + "/x /":                        "3 " + both,
		start + "RUN <<END | #!/usr/bin/python | go build | END" + end + "/x /":       "none",
		start + `RUN ["go", "build"]` + end + "/x /":                                  "none",
		start + `SHELL ["pwsh", "-c"] | RUN go build` + end + "/x /":                  "none",
		start + `SHELL ["/bin/bash", "-euc"] | RUN go build` + end + "/x /":           "4 " + both,
		"# escape=` | " + start + "RUN ` | --network=none go build" + end + "/x /":    "refused",
		"# syntax=example.test/own | " + start + "RUN go build" + end + "/x /":        "refused",
		"# syntax=docker/dockerfile:1.1 | " + start + "RUN go build" + end + "/x /":   "refused",
		"# syntax=docker/dockerfile:1.10 | " + start + "RUN go build" + end + "/x /":  "4 " + both,
	} {
		if got := cachesOf(t, text, Options{}); got != want {
			t.Errorf("%s\ngets %q, want %q", text, got, want)
		}
	}
}

func TestOnlyALoopKeepsCargosState(t *testing.T) {
	for step, want := range map[string]string{
		"RUN cargo build": "3 crates cargo-build",
		"RUN --mount=type=cache,target=/app/target cargo build": "3 crates",
		"RUN rm target/release/deps/app* && cargo build":        "3 crates",
	} {
		text := "FROM rust AS b | COPY . . | " + step + " | FROM scratch | COPY --from=b /x /"
		if got := cachesOf(t, text, Options{Incremental: true}); got != want {
			t.Errorf("%s gets %q, want %q", step, got, want)
		}
	}
	const asTarget = "FROM rust AS b | COPY . . | RUN cargo build | FROM scratch | COPY --from=b /x /"
	options := Options{Incremental: true, Reading: dockerfile.Options{Target: "b"}}
	if got := cachesOf(t, asTarget, options); got != "none" {
		t.Errorf("the target's own stage gets %q", got)
	}
}

func TestWhichFailuresMayBeTheCaches(t *testing.T) {
	const warmStep = `process "/bin/sh -c eval $(/dev/devload/step start npm); make" did not complete successfully`
	for _, c := range []struct {
		cause, printed string
		mayBeCache     bool
	}{
		{warmStep, "cmd/main.go:5:2: undefined: port", false},
		{warmStep, " --> src/main.rs:3:5", false},
		{warmStep, "[ERROR] /app/src/main/java/App.java:[9,30] cannot find symbol", false},
		{warmStep, "main.go:5:2: verifying module: checksum mismatch", true},
		{warmStep, "    at read (/usr/lib/node_modules/npm/lib/cache.js:12:3)", true},
		{warmStep, "make: *** Error 1", true},
		{`process "/bin/sh -c make" did not complete successfully`, "make: *** Error 1", false},
	} {
		var shown strings.Builder
		log := NewLog(&shown)
		fmt.Fprintf(log, "#5 [b 2/2] RUN make\n#5 0.1 %s\n#5 ERROR: %s", c.printed, c.cause)
		mayBeCache, err := log.End(errors.New("failed to solve: " + c.cause))
		if mayBeCache != c.mayBeCache || strings.Contains(err.Error()+shown.String(), folder) {
			t.Errorf("%q gives %t and %q, and shows\n%s", c.printed, mayBeCache, err, shown.String())
		}
	}
}
