//go:build linux

package lab

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// WindowsParts are the cached folders with which package wine runs Windows programs.
type WindowsParts struct {
	Wine string // The root folder of a Debian 13 with Wine.
	Go   string // A GOROOT for Windows.
}

// FetchWindows makes the parts that the cache lacks. They are large, so [Host.Fetch] leaves them out.
// Call it outside the lab first: inside, it can only find what is cached.
func (h *Host) FetchWindows(ctx context.Context) (WindowsParts, error) {
	cache := h.Cache()
	if err := cache.InstallHostPackages(ctx); err != nil {
		return WindowsParts{}, err
	}
	var found WindowsParts
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		found.Wine, err = cache.Wine(ctx)
		return err
	})
	group.Go(func() (err error) {
		found.Go, err = cache.WindowsGo(ctx)
		return err
	})
	err := group.Wait()
	return found, err
}
