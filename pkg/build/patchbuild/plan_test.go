package patchbuild

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/build/dockerfile"
	"github.com/devload/devload/pkg/image"
)

// fate is where the last COPY that takes src/a.js copies to, or why the file cannot be patched.
func fate(text string, build engine.Build) string {
	inEngine := func(name string) (engine.Image, error) {
		known := map[string]engine.Image{
			"local": {WorkingDir: "/home", Env: []string{"PLACE=/from-base"}}, "triggers": {OnBuild: []string{"RUN x"}},
		}
		if found, isKnown := known[name]; isKnown {
			return found, nil
		}
		return engine.Image{}, fs.ErrNotExist
	}
	read, err := readPlan([]byte(strings.ReplaceAll(text, "; ", "\n")), build, inEngine)
	if err == nil {
		err = read.checkReaders([]change{{path: "src/a.js"}})
	}
	if err != nil {
		return err.Error()
	}
	dest := "unused"
	for _, each := range read.tail {
		for _, from := range each.Sources {
			if from.Covers("src/a.js") {
				dest = each.Dest
			}
		}
	}
	return dest
}

func TestWhereAFileGoes(t *testing.T) {
	for text, want := range map[string]string{
		"FROM node; WORKDIR /a; WORKDIR b; COPY *.json .; RUN npm ci; COPY . .":   "/a/b",
		"FROM local; COPY s?c/*.js here/":                                         "/home/here",
		"FROM local; ARG SUB=x; COPY src $PLACE/$SUB":                             "/from-base/given",
		"ARG TOP=/top; FROM scratch AS a; ARG TOP; ENV T=$TOP; FROM a; COPY . $T": "/top",
		"FROM node AS test; COPY . .; RUN test; FROM node; COPY src /app":         "/app",
		"FROM node; RUN --mount=type=cache,target=$HOME/.npm npm ci; COPY . /app": "/app",
		"FROM node; COPY lib /app":                                                "unused",

		"FROM node; COPY . /app; RUN make":                               "src/a.js is copied before the RUN on line 3",
		"FROM node AS a; COPY src /; FROM a; RUN make":                   "is copied before the RUN on line 4",
		"FROM node; RUN --mount=source=src,target=/s make; COPY . /app":  "is mounted by the RUN on line 2",
		"FROM node; RUN --mount=source=$DIR,target=/s make; COPY . /app": "is mounted by the RUN on line 2",
		"FROM node AS a; COPY . /s; FROM node; COPY --from=a /s /s":      "is copied into stage a, which line 4 reads",

		"FROM node; COPY . /s; FROM node; RUN --mount=from=0,target=/s x; COPY . /s": "is copied into stage 0",
		"FROM node; ADD . /app":                                                       "/app",
		"FROM node; COPY --parents **/*.js /app/":                                     "with --parents",
		"FROM node; COPY $SOURCE /app":                                                "only the build can tell",
		"FROM node; COPY . .; WORKDIR /app":                                           "depends on the base image",
		"FROM node; ADD https://example.test/a /a; COPY . /app":                       "fetches a URL",
		"FROM triggers; COPY . /app":                                                  "ONBUILD",
		"FROM node AS a; ONBUILD RUN make; FROM a; COPY . /app":                       "ONBUILD",
		"# syntax=example.test/other; FROM node; COPY . /app":                         "has the syntax",
		"# syntax=docker/dockerfile:1; FROM node AS a; COPY --from=a / /; COPY . /ap": "a stage that it cannot have",
	} {
		got := fate(text, engine.Build{Args: map[string]string{"SUB": "given"}})
		if got != want && (strings.HasPrefix(want, "/") || !strings.Contains(got, want)) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
	const twoStages = "FROM node AS dev; COPY . /dev; FROM dev; RUN make"
	if got := fate(twoStages, engine.Build{Target: "dev"}); got != "/dev" {
		t.Errorf("with a target, got %q", got)
	}
}

func TestLayersOfABaseWithNoHistory(t *testing.T) {
	var config ocispec.Image
	config.RootFS.DiffIDs = make([]digest.Digest, 3)
	config.History = []ocispec.History{
		{CreatedBy: "COPY . /app # buildkit", Comment: fromDockerfile},
		{CreatedBy: "CMD [x]", Comment: fromDockerfile, EmptyLayer: true},
		{Comment: "buildkit.exporter.image.v0"},
		{Comment: "buildkit.exporter.image.v0"},
	}
	copyTo := func(dest string) []step {
		return []step{{Step: dockerfile.Step{Sources: everything, Dest: dest, Paths: ". " + dest}}}
	}
	levels, err := levelsOf(copyTo("/app"), config)
	var got []string
	for _, each := range levels {
		got = append(got, fmt.Sprint(each.position, each.step != nil))
	}
	if want := "-1 false,2 true,1 false,0 false"; strings.Join(got, ",") != want {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
	if _, err := levelsOf(copyTo("/other"), config); err == nil {
		t.Error("another COPY passes for the COPY in the history")
	}
}

func TestWhatTheBuildsOutputShows(t *testing.T) {
	pulled := digest.FromString("base")
	for line, hasTriggers := range map[string]bool{
		"#6 [build 2/3] ONBUILD COPY . /src":      true,
		"#7 [10/9] RUN make":                      true,
		"#7 [build  9/10] RUN echo ONBUILD":       false,
		"#7 0.2 #1 [3/2] printed by a RUN itself": false,
	} {
		log := buildLog{digests: map[image.Name]digest.Digest{}}
		fmt.Fprintf(&log, "#5 [1/3] FROM docker.io/library/node:24@%s\n%s\n", pulled, line)
		if log.hasTriggers != hasTriggers || log.digests["docker.io/library/node:24"] != pulled {
			t.Errorf("%s gives %+v", line, log)
		}
	}
}
