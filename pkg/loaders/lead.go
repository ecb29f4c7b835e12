package loaders

import (
	"context"
	"errors"
	"slices"

	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/loaders/internal/copier"
)

// A layer that the engine does not have ready is unpacked on one node of the host, the lead.
// The other nodes wait for the lead, and then copy from it.

// loan is what some nodes will copy from their lead.
type loan struct {
	lead      *job
	borrowers []*target
	helper    func() (*copier.Helper, error)
	// release frees the lead's connection, which the loan keeps after the lead's job has finished.
	release  func()
	leadDone chan struct{}
}

// planLoan returns nil if no node gains by waiting for another.
func (c *copying) planLoan(ctx context.Context) *loan {
	if len(c.jobs) < 2 {
		return nil
	}
	l := &loan{lead: c.jobs[0], leadDone: make(chan struct{})}
	for _, j := range c.jobs[1:] {
		for _, t := range j.pending() {
			lender, helper := l.lenderOf(t), c.helperOf(t.variant)
			isReady := helper != nil && !helper.IsClassic()
			if lender == nil || isReady || len(t.wholeLayers(len(t.wanted.Chains))) == 0 || !lender.mayLend() {
				continue
			}
			l.borrowers = append(l.borrowers, t)
			if helper != nil {
				l.helper = c.sourceOf(t.variant).helper
			}
		}
	}
	if l.helper == nil && copiesPay(l.borrowers) {
		if _, err := c.engine(ctx); err == nil {
			l.helper = c.start(ctx, nil)
		}
	}
	if l.helper == nil {
		return nil
	}
	// A helper that cannot start must not make the nodes take turns.
	if _, err := l.helper(); err != nil {
		l.lead.node.Detailf(ctx, "the other nodes do not copy from it: %s", err)
		return nil
	}
	l.release, l.lead.release = l.lead.release, func() { close(l.leadDone) }
	return l
}

// lenderOf returns the lead's target for the same variant, or nil.
func (l *loan) lenderOf(borrower *target) *target {
	at := slices.IndexFunc(l.lead.targets, func(t *target) bool { return t.variant == borrower.variant })
	if at < 0 {
		return nil
	}
	return l.lead.targets[at]
}

// split returns the jobs that start at once, and those that wait for the lead.
func (l *loan) split(jobs []*job) (first, later []*job) {
	for _, j := range jobs {
		if slices.ContainsFunc(l.borrowers, func(t *target) bool { return t.job == j }) {
			later = append(later, j)
		} else {
			first = append(first, j)
		}
	}
	return first, later
}

// lend waits for the lead, and gives the borrowers their copies. The lead keeps those layers until end is called.
func (l *loan) lend(ctx context.Context) (end func()) {
	<-l.leadDone
	transaction := l.lead.store.Begin(l.lead.before)
	helper, _ := l.helper()            // planLoan has checked it.
	lead, _ := l.lead.conn.Container() // whyNoCopies has checked it.
	lent := map[*target][]string{}
	for _, t := range l.borrowers {
		lender := l.lenderOf(t)
		if _, isAsked := lent[lender]; !isAsked {
			folders, err := lender.lend(ctx, transaction, helper)
			lent[lender] = folders
			if err != nil {
				l.lead.node.Detailf(ctx, "the other nodes do not copy %s from it: %s", t.image.Name.Short(), err)
			}
		}
		folders := lent[lender]
		t.job.addCopies(t, len(folders), func(position int, to string) store.Copy {
			return helper.FromNode(lead.Name, folders[position], t.wanted.Chains[:position+1], to)
		})
	}
	return func() {
		ctx, cancel := cleanupContext(ctx)
		defer cancel()
		transaction.End(ctx)
		l.release()
	}
}

// lend returns the folder of each of the target's layers, bottom first.
func (t *target) lend(ctx context.Context, transaction store.Transaction, helper *copier.Helper) ([]string, error) {
	lender, canLend := transaction.(store.Lender)
	if !canLend || !t.hasSucceeded() {
		return nil, errors.New("it does not have the image")
	}
	ctx, watch := t.node.Watch(ctx)
	defer watch.Stop()
	container, _ := t.job.conn.Container() // whyNoCopies has checked it.
	folders, err := helper.Borrow(ctx, container.Name, lender, t.wanted.Chains[len(t.wanted.Chains)-1])
	if err != nil {
		return nil, err
	}
	// Each delta adds a folder, so an equal count proves that each folder is one whole layer.
	if len(folders) != len(t.wanted.Chains) {
		return nil, errors.New("it has one of the layers from a delta")
	}
	slices.Reverse(folders)
	return folders, nil
}
