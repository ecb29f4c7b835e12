package cache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/pkg/event"
)

// A Place is a folder for what devload keeps between runs: the cache, and the build records.
type Place string

// Usual is the place in the user's cache folder.
func Usual() (Place, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	return Place(filepath.Join(base, "devload")), nil
}

// Spare makes the place for a user whose home cannot be written, as in many CI containers.
// It is the same for each run, so that a load finds what the build before it made.
func Spare() (Place, error) {
	place := sparePlace()
	if err := os.MkdirAll(string(place), 0o700); err != nil {
		return "", err
	}
	if !place.isPrivate() {
		return "", fmt.Errorf("%s is not a folder that only you can use", place)
	}
	return place, nil
}

func sparePlace() Place {
	name := "devload-cache"
	if runtime.GOOS != "windows" { // Windows has no user IDs, and a temporary folder for each user.
		name += fmt.Sprint("-", os.Getuid())
	}
	return Place(filepath.Join(os.TempDir(), name))
}

// isPrivate matters in a temporary folder, where another user could plant a record and an image.
func (p Place) isPrivate() bool { return hostpath.IsPrivate(string(p)) }

// Places lists the folders in which an earlier run may have left something.
func Places() []Place {
	var places []Place
	if usual, err := Usual(); err == nil {
		places = append(places, usual)
	}
	if spare := sparePlace(); spare.isPrivate() {
		places = append(places, spare)
	}
	return places
}

// Newest returns the place that has the newest copy of a file, and that copy's time. Runs with and without a home
// folder leave one copy in each place. If there is none, the place is empty.
func Newest(pathIn func(Place) string) (newest Place, modified time.Time) {
	for _, place := range Places() {
		info, err := os.Stat(pathIn(place))
		if err == nil && info.ModTime().After(modified) {
			newest, modified = place, info.ModTime()
		}
	}
	return newest, modified
}

// Join returns a path in the place.
func (p Place) Join(parts ...string) string {
	return filepath.Join(string(p), filepath.Join(parts...))
}

// Cache is the place's store of images. The folder's name holds the format's version.
func (p Place) Cache() Cache { return Cache{p.Join("images-v1")} }

// pulled is the place's store of what was fetched from registries.
func (p Place) pulled() Cache { return Cache{p.Join("pulled-v1")} }

// Writable returns the user's cache, or if that cannot be written, the spare cache with a warning.
func Writable(ctx context.Context) (Cache, error) {
	return writable(ctx, "the build cache", Place.Cache)
}

// Pulled is Writable for the cache of fetched images. An existing cache serves even if it can only be read.
func Pulled(ctx context.Context) (Cache, error) {
	if usual, err := Usual(); err == nil && hostpath.IsFolder(usual.pulled().blobs()) {
		return usual.pulled(), nil
	}
	return writable(ctx, "the cache of fetched images", Place.pulled)
}

func writable(ctx context.Context, what string, cacheIn func(Place) Cache) (Cache, error) {
	usual, usualErr := Usual()
	if usualErr == nil {
		usualErr = CheckWritable(cacheIn(usual).blobs())
	}
	if usualErr == nil {
		return cacheIn(usual), nil
	}
	spare, err := Spare()
	if err != nil {
		return Cache{}, fmt.Errorf("find a folder for %s: %w, and %w; point %s at a writable one",
			what, usualErr, err, hostpath.CacheVariable())
	}
	spare.Warn(ctx, what, usualErr)
	return cacheIn(spare), nil
}

// Warn says that something is kept in this spare place, and why.
func (p Place) Warn(ctx context.Context, what string, why error) {
	event.WarnOncef(ctx, "%s is kept only in the temporary folder %s, since its own cannot be written: %s",
		what, p, why)
}

// CheckWritable makes a folder if need be, and tries to make a file in it.
func CheckWritable(folder string) error {
	if err := os.MkdirAll(folder, 0o750); err != nil {
		return err
	}
	probe, err := os.CreateTemp(folder, draftPrefix+"*")
	if err != nil {
		return WithoutDraft(err)
	}
	_ = probe.Close() // Nothing was written.
	return os.Remove(probe.Name())
}

// WithoutDraft names the folder in place of a draft that could not be made in it.
// A draft's name is random, so the same failure would otherwise read differently each time.
func WithoutDraft(err error) error {
	failed, isPathError := errors.AsType[*fs.PathError](err)
	if !isPathError || !strings.HasPrefix(filepath.Base(failed.Path), draftPrefix) {
		return err
	}
	return &fs.PathError{Op: "write in", Path: filepath.Dir(failed.Path), Err: failed.Err}
}
