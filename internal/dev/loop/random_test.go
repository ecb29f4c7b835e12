package loop

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/devload/devload/pkg/event"
)

var (
	cases     = flag.Int("cases", 300, "how many random days of work to try")
	firstSeed = flag.Int("seed", 1, "the seed of the first")
)

func TestPodsEndOnTheFilesOnDisk(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*cases && !t.Failed(); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { newRandomDay(t, seed).run() })
		})
	}
}

// randomDay is a random project, and a user and a cluster that do random things to it.
type randomDay struct {
	*world
	*rand.Rand
	names []string
	saves int
	// hasLostEvents is true if a change may have been made after the last full look.
	hasLostEvents bool
}

func newRandomDay(t *testing.T, seed int) *randomDay {
	t.Helper()
	d := &randomDay{Rand: rand.New(rand.NewPCG(uint64(seed), 0))}
	services := map[string]*service{}
	for number := range 1 + d.IntN(5) {
		name := fmt.Sprint("app", number)
		d.names = append(d.names, name)
		services[name] = &service{buildTime: d.duration(), loadTime: d.duration(), startTime: d.duration()}
	}
	services[d.names[0]].isOnlyBase = len(d.names) > 1 && d.IntN(4) == 0
	d.world = newWorld(t, services)
	d.jobs = 1 + d.IntN(4)
	if d.IntN(3) == 0 {
		d.withDeploy()
	}
	for range d.IntN(3) {
		d.changeBase()
	}
	return d
}

// duration is as often a few milliseconds as it is many seconds.
func (d *randomDay) duration() time.Duration {
	return time.Duration(1+d.IntN(9)) * []time.Duration{
		time.Millisecond, 10 * time.Millisecond, 100 * time.Millisecond, time.Second, 5 * time.Second,
	}[d.IntN(5)]
}

func (d *randomDay) someName() string { return d.names[d.IntN(len(d.names))] }

func (d *randomDay) someFile() string { return fmt.Sprintf("/%s/file%d", d.someName(), d.IntN(3)) }

func (d *randomDay) newText() string {
	d.saves++
	return fmt.Sprint("save", d.saves)
}

// changeBase lets an image need an earlier one, or none, so there is never a cycle.
func (d *randomDay) changeBase() {
	at := d.IntN(len(d.names))
	d.save("/"+d.names[at]+"/from", append([]string{""}, d.names[:at]...)[d.IntN(at+1)])
}

func (d *randomDay) run() {
	d.start()
	time.Sleep(10 * time.Millisecond)
	for range d.IntN(40) {
		d.act()
		if d.IntN(4) > 0 {
			time.Sleep(d.duration())
		}
	}
	d.mend()
	if !d.hasLostEvents {
		d.settle().wantPodsOnDisk("without a wait")
	}
	if _, err := d.loop.Wait(d.ctx, nil); err != nil {
		d.t.Fatalf("the last wait failed: %v", err)
	}
	d.wantPodsOnDisk("after the last wait")
	d.settle().wantPodsOnDisk("at the end")
	for name, each := range d.services {
		if state := d.row(name).State; state != event.StateReady && !each.isOnlyBase {
			d.t.Errorf("the row of %s ends as %s", name, state)
		}
	}
}

func (d *randomDay) act() {
	switch choice := d.IntN(20); choice {
	case 0, 1:
		d.save(d.someFile(), "")
	case 2, 3:
		d.saveUnnoticed(d.someFile(), d.newText())
		d.hasLostEvents = true
	case 4, 5:
		d.save(d.someFile(), []string{syntaxError, crash}[choice-4])
	case 6, 7:
		d.locked(func() { d.outageEnds = time.Now().Add(d.duration()) })
	case 8:
		d.changeBase()
	case 9:
		d.save([]string{projectFile, chartFile}[d.IntN(2)], []string{d.newText(), syntaxError}[d.IntN(2)])
	case 10:
		[]func(){
			d.loop.NodeJoined, d.replaceCluster, func() { d.loop.Rebuild(string(whole(d.someName()))) },
		}[d.IntN(3)]()
	case 11:
		d.keepWriting(d.someFile())
	case 12:
		d.waitForOne()
	default:
		d.save(d.someFile(), d.newText())
	}
}

func (d *randomDay) keepWriting(file string) {
	for range d.IntN(30) {
		d.save(file, d.newText())
		time.Sleep(time.Second)
	}
}

// waitForOne checks that a wait succeeds exactly if the files are sound, and that the pods then run them.
func (d *randomDay) waitForOne() {
	name := d.someName()
	if d.services[name].isOnlyBase {
		return
	}
	_, err := d.loop.Wait(d.ctx, []string{name})
	d.mu.Lock()
	defer d.mu.Unlock()
	all := d.wanted(name) + d.disk[projectFile]
	if d.deploys != nil {
		all += d.disk[chartFile]
	}
	isSound := !strings.Contains(all, syntaxError) && !strings.Contains(all, crash)
	switch {
	case err != nil && strings.Contains(err.Error(), "kept failing"):
	case isSound != (err == nil):
		d.t.Errorf("the wait for %s, which has %q, ended with %v", name, all, err)
	case err == nil && d.services[name].running != d.wanted(name):
		d.t.Errorf("after a wait, %s runs %q, and the disk has %q", name, d.services[name].running, d.wanted(name))
	}
}

// mend replaces what is broken, and lets the last outage pass.
func (d *randomDay) mend() {
	var rest time.Duration
	d.locked(func() {
		for _, file := range slices.Sorted(maps.Keys(d.disk)) {
			if d.disk[file] == syntaxError || d.disk[file] == crash {
				d.write(file, d.newText(), true)
			}
		}
		rest = time.Until(d.outageEnds)
	})
	time.Sleep(rest)
}

func (w *world) wantPodsOnDisk(when string) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	for name, each := range w.services {
		if !each.isOnlyBase && !each.isAbsent && each.running != w.wanted(name) {
			w.t.Errorf("%s, %s runs %q, and the disk has %q", when, name, each.running, w.wanted(name))
		}
	}
	if w.deploys != nil && w.deployed != w.disk[chartFile] {
		w.t.Errorf("%s, the cluster has the chart %q, and the disk has %q", when, w.deployed, w.disk[chartFile])
	}
}
