package dev

import (
	"context"
	"sync"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/pkg/detect"
)

// sessions lets all images share one connected session. When that goes bad, a new one takes its place, and the old
// one stays open for the steps that still use it. So one image's failure never cuts another's build short.
type sessions struct {
	lasting  context.Context //nolint:containedctx // Connections outlast the step that opens them.
	options  session.Options
	onOpened func(*connection)
	// opening is held while a session connects. It is a channel, so that a wait for it can be cancelled.
	opening chan struct{}

	mu      sync.Mutex
	current *connection
	renewed int // It counts the calls of renew.
}

// connection is a connected session.
type connection struct {
	*session.Session
	api   *kube.Client
	nodes []detect.Node

	owner *sessions
	users int // The owner's lock guards it. Being the current one counts as a use.
}

func newSessions(lasting context.Context, options session.Options) *sessions {
	return &sessions{
		lasting: lasting, options: options, onOpened: func(*connection) {}, opening: make(chan struct{}, 1),
	}
}

// use returns a connection that the caller must release.
func (s *sessions) use(ctx context.Context) (*connection, error) {
	select {
	case s.opening <- struct{}{}:
		defer func() { <-s.opening }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	for {
		found, renewed := s.takeCurrent()
		switch {
		case found == nil:
			if err := s.open(ctx, renewed); err != nil {
				return nil, err
			}
		case found.IsOutdated():
			found.retire()
			found.release()
		default:
			return found, nil
		}
	}
}

func (s *sessions) takeCurrent() (_ *connection, renewed int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		s.current.users++
	}
	return s.current, s.renewed
}

// open makes no session the current one if renew has been called meanwhile, since it may lack a node.
func (s *sessions) open(ctx context.Context, renewed int) error {
	opened := &connection{Session: session.New(s.options), owner: s, users: 1}
	// Looking for the cluster comes first, since it may take long, and a save must be able to cancel it.
	cluster, err := opened.Cluster(ctx)
	if err == nil {
		err = opened.Connect(s.lasting)
	}
	if err == nil {
		opened.api, err = opened.API("dev")
	}
	s.mu.Lock()
	isOfUse := err == nil && renewed == s.renewed
	if isOfUse {
		opened.nodes, s.current = cluster.Nodes, opened
	}
	s.mu.Unlock()
	if !isOfUse {
		opened.Close()
		return err
	}
	s.onOpened(opened)
	return nil
}

// renew has the next step look for the cluster and its nodes again.
func (s *sessions) renew() {
	s.mu.Lock()
	old := s.current
	s.current = nil
	s.renewed++
	s.mu.Unlock()
	if old != nil {
		old.release()
	}
}

// close must come after all steps have ended.
func (s *sessions) close() { s.renew() }

// retire is renew, unless another step has replaced this connection already.
func (c *connection) retire() {
	c.owner.mu.Lock()
	isCurrent := c.owner.current == c
	if isCurrent {
		c.owner.current = nil
	}
	c.owner.mu.Unlock()
	if isCurrent {
		c.release()
	}
}

func (c *connection) release() {
	c.owner.mu.Lock()
	c.users--
	isUnused := c.users == 0
	c.owner.mu.Unlock()
	if isUnused {
		c.Close()
	}
}

// keep adds a use, for work that goes on after its step. The caller must hold one already.
func (c *connection) keep() {
	c.owner.mu.Lock()
	defer c.owner.mu.Unlock()
	c.users++
}
