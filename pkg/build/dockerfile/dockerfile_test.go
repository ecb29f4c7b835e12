package dockerfile

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/engine"
)

// read takes "; " for the end of a line. The images local and triggers are at hand.
func read(text string, options Options) *Reading {
	options.Inspect = func(name string) (engine.Image, error) {
		found, isKnown := map[string]engine.Image{
			"local": {WorkingDir: "/home", Env: []string{"PLACE=/from-base"}}, "triggers": {OnBuild: []string{"RUN x"}},
		}[name]
		if !isKnown {
			return found, fs.ErrNotExist
		}
		return found, nil
	}
	return Read([]byte(strings.ReplaceAll(text, "; ", "\n")), options)
}

func TestWhatABuildNeeds(t *testing.T) {
	const repeated = "FROM first AS build; FROM second AS build; "
	contexts := map[string]string{"base": ImageScheme + "linked", "lib": "../lib", "unused": ImageScheme + "other"}
	named := Options{Contexts: contexts}
	for _, c := range []struct {
		text             string
		options          Options
		images, contexts string
	}{
		{text: "FROM unused AS unused; FROM last", images: "last"},
		{text: "FROM dev AS Dev; FROM release", options: Options{Target: "dev"}, images: "dev"},
		{text: "FROM a; FROM scratch; COPY --from=0 / /; RUN --mount=from=b ls; COPY --from=a / /", images: "a b"},
		{text: "FROM late; COPY --from=late / /; FROM b AS late; FROM scratch; COPY --from=0 / /", images: "b late"},
		{text: repeated + "FROM build", images: "second"},
		{text: repeated + "FROM scratch; COPY --from=build / /", images: "second"},
		{text: repeated + "FROM third", options: Options{Target: "build"}, images: "second"},

		{text: "ARG R=acme V=1; FROM $R/a:$V", options: Options{Args: map[string]string{"V": "2"}}, images: "acme/a:2"},
		{text: "FROM a:$TARGETARCH", options: Options{Platform: &ocispec.Platform{Architecture: "z"}}, images: "a:z"},
		{text: "FROM a:$BUILDOS", images: "a:linux"},

		{text: "FROM a; ONBUILD COPY --from=b / /", images: "a"},
		{text: "FROM a; ONBUILD COPY --from=b / /", options: Options{WithTriggers: true}, images: "a b"},
		{text: "FROM --new=1 a; RUN --mount=from=b,relabel=shared ls; COPY --new --from=c / /", images: "a b c"},
		{text: "# syntax=example.test/other; FROM a; INCLUDE b", images: "a"},

		{text: "FROM base; COPY --from=lib / /", options: named, images: "linked", contexts: "base lib"},
		{text: "FROM docker.io/library/base:latest", options: named, images: "linked", contexts: "base"},
		{text: "FROM a AS base; COPY --from=b / /; FROM base", options: named, images: "linked", contexts: "base"},
		{text: "", options: named, images: "linked other", contexts: "base lib unused"},
	} {
		got := read(c.text, c.options)
		if strings.Join(got.Images, " ") != c.images || strings.Join(got.Contexts, " ") != c.contexts {
			t.Errorf("%s: needs %q and %q, want %q and %q", c.text, got.Images, got.Contexts, c.images, c.contexts)
		}
	}
}

func TestWhatAStepReadsAndWhereItLands(t *testing.T) {
	for text, want := range map[string]string{
		"FROM scratch; COPY ./a/../b/ *.json app/":                                "[b *.json] to /app",
		"FROM node; WORKDIR /a; WORKDIR b; COPY . .":                              "[.] to /a/b",
		"FROM local; ADD s?c/*.js here/":                                          "[s?c/*.js] to /home/here",
		"FROM local; ARG SUB=x; COPY src $PLACE/$SUB":                             "[src] to /from-base/given",
		"ARG TOP=/top; FROM scratch AS a; ARG TOP; ENV T=$TOP; FROM a; COPY . $T": "[.] to /top",
		"FROM scratch; ENV A=1; ENV A=2 B=$A; COPY $A /$B":                        "[2] to /1",
		"FROM node; COPY src app/":                                                "[src] to app",
		"FROM node; WORKDIR sub; COPY src app/":                                   "[src] to ",
		"FROM node; WORKDIR $HOME; COPY src /app":                                 "[src] to /app",
		"FROM node; COPY --from=other src /app":                                   "[] to /app",

		"FROM node; COPY $SOURCE /app":                          "[.] to , a guess",
		"FROM scratch; ARG TARGETARCH; COPY bin/$TARGETARCH /a": "[.] to , a guess",
		"FROM local; ARG PLACE=/other; COPY src $PLACE":         "[.] to , a guess",
		"FROM node; COPY --parents src/**/*.js /app/":           "[src] to /app, with extras",
		"FROM node; COPY --exclude=*.md src /app/":              "[src] to /app, with extras",

		"FROM node; RUN --mount=type=cache,target=$HOME/.npm npm ci":           "[] to ",
		"FROM node; RUN --mount=source=src,target=$T --mount=from=a,dst=/a ls": "[src] to ",
		"FROM node; RUN --mount=target=/s ls":                                  "[.] to ",
		"FROM node; RUN --mount=source=$DIR,target=/s ls":                      "[.] to ",
	} {
		reading := read(text, Options{Args: map[string]string{"SUB": "given"}})
		last := reading.Target.Steps[len(reading.Target.Steps)-1]
		var sources []string
		for _, each := range last.Sources {
			sources = append(sources, path.Clean(path.Join(each...)))
		}
		got := fmt.Sprint(sources, " to ", last.Dest)
		if last.IsGuess {
			got += ", a guess"
		}
		if last.HasExtras {
			got += ", with extras"
		}
		if got != want || reading.Incomplete != nil {
			t.Errorf("%s: got %q and %v, want %q", text, got, reading.Incomplete, want)
		}
	}
}

func TestStagesComeAfterThoseTheyNeedAndKeepTheirLines(t *testing.T) {
	reading := read("FROM a AS base; FROM b AS unused; COPY secret /; FROM base AS build; COPY src /; "+
		"RUN make \\; all; FROM c; USER 1; COPY --from=build /out /", Options{})
	var got []string
	for _, stage := range reading.Stages {
		got = append(got, fmt.Sprintf("FROM %s %d", stage.Base.Name, stage.Line))
		for _, step := range stage.Steps {
			got = append(got, fmt.Sprintf("%s %d-%d", step.Kind, step.Line, step.EndLine))
		}
	}
	want := []string{"FROM a 1", "FROM base 4", "COPY 5-5", "RUN 6-7", "FROM c 8", "COPY 10-10"}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	base, build, final := reading.Stages[0], reading.Stages[1], reading.Stages[2]
	if reading.Target != final || final.Steps[0].From[0].Stage != build || build.Base.Stage != base {
		t.Error("the stages do not point at each other")
	}
	if sources := reading.Sources(); !sources.Covers("src/a") || sources.Touches("secret") {
		t.Errorf("the build reads %q, want only src", sources)
	}
}

func TestWhyAReadingIsIncomplete(t *testing.T) {
	for text, want := range map[string]string{
		"# syntax=docker/dockerfile:1; FROM a":     "<nil>",
		"# syntax=example.test/other; FROM a":      "has the syntax example.test/other",
		"":                                         "its Dockerfile cannot be read",
		"RUN x; FROM a":                            "line 1 of its Dockerfile cannot be read",
		"FROM a; COPY --new . /; FROM b":           "line 2 of its Dockerfile cannot be read",
		"FROM a; COPY ${A . /":                     "line 2 of its Dockerfile cannot be read",
		"FROM a; RUN --mount=type=new ls":          "line 2 of its Dockerfile cannot be read",
		"ARG A":                                    "a stage that it cannot have",
		"FROM a; COPY --from=7 / /":                "a stage that it cannot have",
		"FROM a AS a; COPY --from=a / /":           "a stage that it cannot have",
		"FROM a:$BUILDARCH":                        "the base on line 1",
		"FROM triggers":                            "its base triggers has ONBUILD",
		"FROM a AS a; ONBUILD RUN make; FROM a":    "stage a has ONBUILD",
		"FROM a; COPY --from=triggers / /; USER 1": "<nil>",
	} {
		if got := fmt.Sprint(read(text, Options{}).Incomplete); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestWhichPathsASourceReaches(t *testing.T) {
	sources := Sources{Split("src/*/lib")}
	for name, want := range map[string][3]bool{
		Root:          {true, false, true},
		"src":         {true, false, true},
		"src/a/lib":   {true, true, true},
		"src/a/lib/b": {true, true, false},
		"src/a/libs":  {},
		"other":       {},
	} {
		if got := [3]bool{sources.Touches(name), sources.Covers(name), sources.FollowsLink(name)}; got != want {
			t.Errorf("%s: touches, covers and follows a link: got %v, want %v", name, got, want)
		}
	}
}
