package control

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/netfault"
	"github.com/devload/devload/internal/cache"
)

const (
	// longestPath is what a socket's address holds on macOS, which has the least room.
	longestPath = 103
	// staleAfter spares a socket that another dev has just made, and is about to listen on.
	staleAfter = time.Minute
)

// folders hold the sockets. A dev takes the first that it can, and a wait looks in all.
type folders []string

// usualFolders starts with one that no variable moves, since dev and wait may have different environments.
func usualFolders() (all folders) {
	if runtime.GOOS != "windows" {
		all = append(all, fmt.Sprint("/tmp/devload-dev-", os.Getuid()))
	}
	if place, err := cache.Usual(); err == nil {
		all = append(all, place.Join("dev"))
	}
	return all
}

// prefixOf starts the name of each socket of a project. It is short however long the project's path is.
func prefixOf(key string) string {
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		key = strings.ToLower(key) // A shell keeps the case that was typed, and the disk ignores it.
	}
	sum := sha256.Sum256([]byte(key))
	return fmt.Sprintf("%x-", sum[:8])
}

// listen makes a new socket for a project. Closing the listener removes it.
func (f folders) listen(ctx context.Context, key string) (net.Listener, error) {
	failures := []error{errors.New("`devload wait` cannot reach this dev, since it has no folder for a socket")}
	for _, folder := range f {
		listener, err := listenIn(ctx, folder, prefixOf(key)+rand.Text()[:8])
		if err == nil {
			return listener, nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

func listenIn(ctx context.Context, folder, name string) (net.Listener, error) {
	path := filepath.Join(folder, name)
	if len(path) > longestPath {
		return nil, fmt.Errorf("the path of %s is too long; point %s at a shorter one",
			folder, hostpath.CacheVariable())
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	if !hostpath.IsPrivate(folder) {
		return nil, notPrivate(folder)
	}
	removeStale(ctx, folder)
	return new(net.ListenConfig).Listen(ctx, "unix", path)
}

func notPrivate(folder string) error {
	return fmt.Errorf("%s is not a folder that only you can use; remove it", folder)
}

// removeStale removes the sockets of devs that were killed.
func removeStale(ctx context.Context, folder string) {
	entries, _ := os.ReadDir(folder) // A stale socket does no harm.
	for _, entry := range entries {
		info, err := entry.Info()
		path := filepath.Join(folder, entry.Name())
		if err == nil && time.Since(info.ModTime()) > staleAfter && !mayAnswer(ctx, path) {
			_ = os.Remove(path) // Another dev may have been faster.
		}
	}
}

func dial(ctx context.Context, socket string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", socket)
}

// find returns the sockets of the first project that has a running dev. passedOver says where it would not or could
// not look.
func (f folders) find(ctx context.Context, keys []string) (sockets []string, passedOver error) {
	var all []string
	for _, folder := range f {
		entries, err := os.ReadDir(folder)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case !hostpath.IsPrivate(folder):
			passedOver = notPrivate(folder) // Another user could answer there.
		default:
			for _, entry := range entries {
				all = append(all, filepath.Join(folder, entry.Name()))
			}
		}
	}
	for _, key := range keys {
		for _, socket := range all {
			if strings.HasPrefix(filepath.Base(socket), prefixOf(key)) && mayAnswer(ctx, socket) {
				sockets = append(sockets, socket)
			}
		}
		if len(sockets) > 0 {
			break
		}
	}
	return sockets, passedOver
}

// mayAnswer leaves it to the request to report any failure other than that the dev is gone.
func mayAnswer(ctx context.Context, socket string) bool {
	connection, err := dial(ctx, socket)
	if err == nil {
		_ = connection.Close() // Nothing was sent.
	}
	return !netfault.IsRefused(err) && !errors.Is(err, fs.ErrNotExist)
}
