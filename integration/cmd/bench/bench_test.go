//go:build linux

package main

import (
	"crypto/rand"
	"encoding/xml"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
)

func seconds(times ...float64) []sample {
	samples := make([]sample, len(times))
	for i, t := range times {
		samples[i].elapsed = time.Duration(t * float64(time.Second))
	}
	return samples
}

func TestTableGivesMediansSpreadRatioMemoryAndVerdicts(t *testing.T) {
	ours := seconds(0.9, 0.4, 0.5)
	ours[0].peakMemory, ours[1].peakMemory = 30e6, 45e6
	got := table([]row{
		{
			name: "changed", situation: "Changed", peerTitle: "kind", devload: ours, peer: seconds(20, 9, 12, 10),
			targets: []target{timesAsFast(25), littleMemory},
		},
		{name: "alone", situation: "Alone", devload: seconds(2)},
	})
	want := "| `changed` | Changed | 3 | 0.50 s (0.40 to 0.90) | kind | 11.00 s (9.00 to 20.00) | 22.00 | 45 MB | " +
		"At least 25 times as fast: **missed**. Memory under 100 MB: met |\n" +
		"| `alone` | Alone | 1 | 2.00 s (2.00 to 2.00) | None | | | not measured | None |\n"
	if !strings.HasSuffix(got, want) {
		t.Errorf("table:\n%swant it to end with:\n%s", got, want)
	}
}

func TestEachTargetCanBeMetAndMissed(t *testing.T) {
	for name, c := range map[string]struct {
		judge       target
		met, missed sample // Against a peer that takes a second.
	}{
		"as fast":   {timesAsFast(5), sample{elapsed: 200 * time.Millisecond}, sample{elapsed: 201 * time.Millisecond}},
		"no slower": {noSlower, sample{elapsed: time.Second}, sample{elapsed: 1001 * time.Millisecond}},
		"as long": {
			timesAsLong(1.25), sample{elapsed: 1249 * time.Millisecond}, sample{elapsed: 1251 * time.Millisecond},
		},
		"as alone": {
			asLongAsAlone(1.2, seconds(2), seconds(0.1)),
			sample{elapsed: 2399 * time.Millisecond},
			sample{elapsed: 2401 * time.Millisecond},
		},
		"processor": {
			littleProcessor(time.Minute),
			sample{elapsed: 590 * time.Millisecond},
			sample{elapsed: 610 * time.Millisecond},
		},
		"memory":    {littleMemory, sample{peakMemory: 99e6}, sample{peakMemory: 100e6}},
		"no copy":   {noCopy, sample{written: 4096}, sample{written: 4e6}},
		"sent":      {fewBytesSent, sample{sent: 99e3}, sample{sent: 100e3}},
		"node disk": {littleNodeDisk, sample{nodeDisk: 999e3}, sample{nodeDisk: 1e6}},
		"read once": {readOnce(64e6), sample{read: 64.1e6}, sample{read: 96e6}},
	} {
		for want, taken := range map[bool]sample{true: c.met, false: c.missed} {
			if text, met := c.judge(row{devload: []sample{taken}, peer: seconds(1)}); met != want {
				t.Errorf("%s: %q is met by %+v: %t, want %t", name, text, taken, met, want)
			}
		}
	}
}

func TestProcessorTimeCountsAProcessAndItsChildren(t *testing.T) {
	const stat = "7 (dev) load) S 1 7 7 0 -1 4194560 900 800 0 0 100 20 3 4 20 0 9 0 5000 1000000 300\n"
	if got, err := parseProcessorTime(stat); err != nil || got != 1270*time.Millisecond {
		t.Errorf("got %s and %v, want 1.27s", got, err)
	}
}

func TestASlowStepMustRunUntilItIsDue(t *testing.T) {
	mark := rand.Text()
	shell := exec.CommandContext(t.Context(), "sh", "-c", "read line; : "+mark)
	input, err := shell.StdinPipe()
	if err := errors.Join(err, shell.Start()); err != nil {
		t.Fatal(err)
	}
	step, err := awaitStep(t.Context(), mark)
	if err != nil || step.check() != nil {
		t.Fatalf("a step that runs is not seen: %v", err)
	}
	if err := errors.Join(input.Close(), shell.Wait()); err != nil {
		t.Fatal(err)
	}
	if step.check() == nil {
		t.Error("a step that has ended early passes")
	}
}

func TestCheckWantsTheIDAndTheTopSnapshot(t *testing.T) {
	base, top := digest.FromString("base"), digest.FromString("top")
	app := image{name: "app:dev", id: digest.FromString("config"), diffIDs: []digest.Digest{base, top}}
	chain := digest.FromString(base.String() + " " + top.String()).String()
	if err := checkHoldings([]string{app.id.String(), base.String(), chain}, []image{app}); err != nil {
		t.Errorf("a loaded image is refused: %v", err)
	}
	for name, words := range map[string][]string{
		"no answer":      nil,
		"an older image": {digest.FromString("older").String(), base.String(), chain},
		"not unpacked":   {app.id.String(), base.String()},
	} {
		if checkHoldings(words, []image{app}) == nil {
			t.Errorf("%s passes for a loaded image", name)
		}
	}
}

func TestChartScalesEachPairToItsSlowerSide(t *testing.T) {
	var svg struct {
		Pairs []struct {
			Title string `xml:"text"`
			Bars  []struct {
				Width float64 `xml:"width,attr"`
			} `xml:"g>rect"`
		} `xml:"g"`
	}
	drawn := chart([]row{
		{situation: "A & B", peerTitle: "`kind`", devload: seconds(1), peer: seconds(10)},
		{situation: "C", peerTitle: "<push>", devload: seconds(2), peer: seconds(1)},
	}, "Two cores.")
	if err := xml.Unmarshal([]byte(drawn), &svg); err != nil {
		t.Fatal(err)
	}
	var (
		titles []string
		widths []float64
	)
	for _, pair := range svg.Pairs {
		titles = append(titles, pair.Title)
		for _, bar := range pair.Bars {
			widths = append(widths, bar.Width)
		}
	}
	if want := []string{"A & B: 10.0 times as fast", "C: 2.00 times as long"}; !slices.Equal(titles, want) {
		t.Errorf("titles = %q, want %q", titles, want)
	}
	if want := []float64{longestBar / 10, longestBar, longestBar, longestBar / 2}; !slices.Equal(widths, want) {
		t.Errorf("widths = %v, want %v", widths, want)
	}
}

func TestChartWaitsForEverySelectedRow(t *testing.T) {
	selected := []benchCase{{name: "a", charted: true}, {name: "b"}, {name: "c", charted: true}}
	if rows := chartRows(selected, []row{{name: "a"}, {name: "b"}}); rows != nil {
		t.Errorf("without c, the chart has %v", rows)
	}
	rows := chartRows(selected, []row{{name: "a"}, {name: "b"}, {name: "c"}})
	if len(rows) != 2 || rows[1].name != "c" {
		t.Errorf("the chart has %v, want a and c", rows)
	}
}

func TestSelectCasesKeepsTheOrderGiven(t *testing.T) {
	got, err := selectCases("first,changed")
	if err != nil || len(got) != 2 || got[0].name != "first" || got[1].name != "changed" {
		t.Errorf("selectCases = %v, %v; want first and changed", got, err)
	}
}

func TestSelectCasesListsTheChoicesForAnUnknownName(t *testing.T) {
	_, err := selectCases("changed,frist")
	if err == nil || !strings.Contains(err.Error(), `"frist"`) || !strings.Contains(err.Error(), "first") {
		t.Errorf("error = %v; want one that names the mistake and the choices", err)
	}
}
