package event

import (
	"context"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
)

func collect(ctx context.Context, into *[]Event) context.Context {
	return Listen(ctx, func(e Event) { *into = append(*into, e) })
}

func TestFiltersHideEventsOnlyFromOuterListeners(t *testing.T) {
	note, warning := Event{Kind: Note}, Event{Kind: Warning}
	for name, filter := range map[string]func(context.Context) context.Context{
		"Drop": func(ctx context.Context) context.Context { return Drop(ctx, Note) },
		"Only": func(ctx context.Context) context.Context { return Only(ctx, Warning) },
	} {
		var outer, inner []Event
		ctx := collect(filter(collect(t.Context(), &outer)), &inner)
		Emit(ctx, note)
		Emit(ctx, warning)
		if !reflect.DeepEqual(outer, []Event{warning}) || !reflect.DeepEqual(inner, []Event{note, warning}) {
			t.Errorf("with %s, the outer listener got %v and the inner one %v", name, outer, inner)
		}
	}
}

func TestBuildOutputComesInLines(t *testing.T) {
	var got []Event
	failure, long := errors.New("exit status 1"), strings.Repeat("x", longestLine)
	output := StartBuild(collect(t.Context(), &got), "app")
	for _, piece := range []string{"one\nt", "wo\n\n", long, "last"} {
		_, _ = io.WriteString(output, piece)
	}
	output.End(failure)

	want := []Event{{Kind: BuildStarted, Image: "app"}}
	for _, line := range []string{"one", "two", "", long, "last"} {
		want = append(want, Event{Kind: BuildOutput, Image: "app", Text: line})
	}
	want = append(want, Event{Kind: BuildEnded, Image: "app", Err: failure})
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %d events that differ from the %d wanted", len(got), len(want))
	}
}
