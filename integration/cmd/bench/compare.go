//go:build linux

package main

import (
	"context"
	"fmt"
	"syscall"
)

// fewRounds is for rows in which a round takes a quarter of a minute or more.
const fewRounds = 3

// side is one contender in one row.
type side struct {
	title   string
	prepare func(ctx context.Context) error // Before each run, and not timed.
	run     func(ctx context.Context) (sample, error)
	check   func(ctx context.Context) error // Fails unless the run loaded the image.
	isWarm  bool                            // Its set-up has done all that an untimed run would.
}

// trial says how a row is measured and judged.
type trial struct {
	situation string
	maxRounds int  // Zero means as many as were asked for.
	cold      bool // No untimed run comes first, since each run starts from empty nodes.
	targets   []target
}

// compare measures and reports one row. The sides are devload and, if it has one, its peer.
func (r *rig) compare(ctx context.Context, t trial, sides ...side) error {
	samples, err := r.takeTurns(ctx, t, sides...)
	if err != nil {
		return err
	}
	if len(sides) == 1 {
		r.report(r.rowOf(t, samples[0], "", nil))
	} else {
		r.report(r.rowOf(t, samples[0], sides[1].title, samples[1]))
	}
	return nil
}

func (r *rig) rowOf(t trial, ours []sample, peerTitle string, theirs []sample) row {
	return row{
		name: r.current, situation: t.situation, targets: t.targets, devload: ours, peerTitle: peerTitle, peer: theirs,
	}
}

// takeTurns returns the samples of each side.
func (r *rig) takeTurns(ctx context.Context, t trial, sides ...side) ([][]sample, error) {
	for _, s := range sides {
		if t.cold || s.isWarm {
			continue
		}
		r.log.Printf("%s: warming up %s", r.current, s.title)
		if _, err := s.runOnce(ctx); err != nil {
			return nil, err
		}
	}
	rounds := r.rounds
	if t.maxRounds > 0 {
		rounds = min(rounds, t.maxRounds)
	}
	samples := make([][]sample, len(sides))
	for round := range rounds {
		for turn := range sides {
			i := (round + turn) % len(sides) // They take turns to go first.
			taken, err := sides[i].runOnce(ctx)
			if err != nil {
				return nil, err
			}
			r.log.Printf("%s: round %d: %s took %.2f s", r.current, round+1, sides[i].title, taken.elapsed.Seconds())
			samples[i] = append(samples[i], taken)
		}
	}
	return samples, nil
}

func (r *rig) report(measured row) {
	r.log.Print(measured.markdown()) // An interrupted run loses nothing.
	r.rows = append(r.rows, measured)
}

func (s side) runOnce(ctx context.Context) (sample, error) {
	if err := s.prepare(ctx); err != nil {
		return sample{}, err
	}
	syscall.Sync() // Or this run would pay for writing out what the last one left in memory.
	taken, err := s.run(ctx)
	if err != nil {
		return sample{}, err
	}
	if err := s.check(ctx); err != nil {
		return sample{}, fmt.Errorf("%s succeeded but did not load: %w", s.title, err)
	}
	return taken, nil
}
