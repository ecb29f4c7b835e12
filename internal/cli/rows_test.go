package cli

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/devload/devload/pkg/event"
)

func boardOf(events ...event.Event) *board {
	b := &board{hasKeys: true}
	for _, e := range events {
		b.learn(e)
	}
	return b
}

func drawn(b *board, width, height int) string {
	lines, _ := b.lines(width, height)
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " ")
	}
	return "\n" + strings.Join(lines, "\n")
}

func TestEachRowSaysWhereItsImageStands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := boardOf(
			status(api, event.StateBuilding),
			event.Event{Kind: event.BuildOutput, Image: "api:dev", Text: "#7 [3/4] RUN make \x1b[2J\a"},
			event.Event{Kind: event.BuildOutput, Image: "api:dev", Text: "#7 0.53 compiling"},
			status(web, event.StateLoading),
			event.Event{Kind: event.Progress, Image: web, Node: "a", Sent: 1000, Total: 2000},
			event.Event{Kind: event.Progress, Image: web, Node: "b", Sent: 500, Total: 2000},
			event.Event{Kind: event.Status, Image: "r.test/db:dev", State: event.StateQueued, Text: "waits for api"},
			event.Event{Kind: event.Status, Image: "r.test/db:old", State: event.StateReady, Ports: []string{":80"}},
			event.Event{
				Kind: event.Status, Image: "r.test/job:dev", State: event.StateFailed,
				Err: failedBuild(t.Context(), "job:dev"),
			},
			status("r.test/gone:dev", event.StateIdle), status("r.test/gone:dev", event.StateRemoved),
			event.Event{Kind: event.Status, Image: event.Deploy, State: event.StateStarting, Text: "runs"},
			event.Event{Kind: event.BuildOutput, Image: event.Deploy, Text: "service/api created"},
		)
		time.Sleep(75 * time.Second)
		b.press([]byte("\x1b[Bm"), nil)
		wantText(t, "the board", drawn(b, 100, 40), `
  api            building  1m15s  [3/4] RUN make �
> website        loading   (muted)  1m15s  1.5 kB of 4.0 kB
  r.test/db:dev  queued    waits for api
  r.test/db:old  ready     :80
  job            failed    a.c:1:2: error: oops
  deploy         running   1m15s  service/api created
↑↓ choose  r rebuild website  m unmute website  Enter rebuild all  Ctrl-C stop`)
	})
}

func TestALowWindowShowsTheRowsThatNeedAttention(t *testing.T) {
	b := boardOf()
	for i := range 20 {
		b.learn(status(fmt.Sprintf("r.test/s%d:dev", i), event.StateReady))
	}
	b.learn(status("r.test/s17:dev", event.StateFailed))
	b.learn(status("r.test/s9:dev", event.StateQueued))
	b.press([]byte("mk"), nil)
	wantText(t, "the board", drawn(b, 40, 9), `
  s9   queued
  s17  failed
> s19  ready
  17 more: 17 ready; 1 muted
↑↓  r rebuild  m mute  Enter all`)
	for height := range 50 {
		if lines, hasClock := b.lines(1, height); len(lines) > height || hasClock {
			t.Errorf("%d lines are drawn in %d, and hasClock is %t", len(lines), height, hasClock)
		}
	}
}

func TestLogPrefixesAreAlignedAndTellContainersApart(t *testing.T) {
	b := boardOf(status(api, event.StateReady), status(web, event.StateReady))
	b.palette = true
	var printed strings.Builder
	for _, e := range []event.Event{
		podLine(api, "api-a", "one"), podLine(web, "web-a/main", "two"),
		podLine(api, "api-b", "three"), podLine(api, "api-a", "four"),
	} {
		printed.WriteString(b.logLines(e, 80))
	}
	logs := printed.String()
	wantText(t, "the logs", controlSequence.ReplaceAllString(logs, ""), `api.1     = pod api-a
api.1     | one
website.1 = pod web-a/main
website.1 | two
api.2     = pod api-b
api.2     | three
api.1     | four
`)
	if !strings.Contains(logs, "\x1b[36mapi.2") || !strings.Contains(logs, "\x1b[35mwebsite.1") {
		t.Errorf("the services lack colours of their own: %q", logs)
	}
}

func TestTheLastLetterOfAKeysCodeIsNoKey(t *testing.T) {
	b := boardOf(status(api, event.StateReady), status(event.Deploy, event.StateReady))
	var asked []string
	b.press([]byte("\x1br\x1b[<0;1;1m\x1bOBr\n"), func(name string) { asked = append(asked, name) })
	wantText(t, "what was asked for", fmt.Sprintf("%q %t", asked, b.rows[0].isMuted), `["deploy" ""] false`)
}
