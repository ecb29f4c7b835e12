// Package notice lets a client deep in a call say why it is taking long.
//
// The listeners travel in the context, so the packages between the client and the command need not know of them.
package notice

import (
	"context"
	"time"
)

// Notice is news for the user about work that goes on.
type Notice struct {
	Text string // It is empty for a pause that the user need not hear of.
	// Pause is how long the work will now wait for a server. Such a wait is not a stall.
	Pause time.Duration
}

type listenersKey struct{}

// Listen returns a context whose notices go to listener, and also to those who listen to ctx.
// Calls of listener may overlap.
func Listen(ctx context.Context, listener func(Notice)) context.Context {
	return context.WithValue(ctx, listenersKey{}, func(news Notice) {
		listener(news)
		Send(ctx, news)
	})
}

// ListenForText is Listen for those who show notices to the user.
func ListenForText(ctx context.Context, show func(text string)) context.Context {
	return Listen(ctx, func(news Notice) {
		if news.Text != "" {
			show(news.Text)
		}
	})
}

// Mute returns a context whose notices go to nobody, for work that the user is not waiting for.
func Mute(ctx context.Context) context.Context {
	return context.WithValue(ctx, listenersKey{}, func(Notice) {})
}

// Send tells the listeners of ctx, if it has any.
func Send(ctx context.Context, news Notice) {
	listener, ok := ctx.Value(listenersKey{}).(func(Notice))
	if ok {
		listener(news)
	}
}
