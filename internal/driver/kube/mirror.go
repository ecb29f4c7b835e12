package kube

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/pkg/event"
)

// Mirror keeps a copy of a resource's objects in memory. A watch feeds it, and Refresh brings it up to date at once.
// Set its fields before the first call. Its methods may be called from any goroutine.
type Mirror[Object any] struct {
	Resource  Resource[Object]
	Namespace string // Empty means all.
	Selector  Selector
	// OnChange is called after the copy has changed. It must not block.
	OnChange func()
	// OnOutage, if set, is called when the watch breaks, and again while the server fails. It must not block.
	OnOutage func()
	// OnRemove, if set, gets the last state of each object whose removal the watch brings, which the copy may never
	// show. It must not block.
	OnRemove func(Object)

	mu      sync.Mutex
	objects map[string]*item[Object] // The key is NAMESPACE/NAME.
	// version is the server's resource version as of which the copy is exact. Older news is dropped.
	version   string
	forbidden error
	// isDoubted is true while the watch may be silently dead, as behind a proxy that buffers.
	isDoubted bool
}

// IsOlder reports whether one version of a resource came before another. It is false if either is unknown.
func IsOlder(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}

// Objects returns the copy, sorted by namespace and name. The caller must not change what they point to.
// If the user may not list them, it returns that refusal.
func (m *Mirror[Object]) Objects() (objects []Object, forbidden error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	objects = make([]Object, 0, len(m.objects))
	for _, key := range slices.Sorted(maps.Keys(m.objects)) {
		objects = append(objects, m.objects[key].object)
	}
	return objects, m.forbidden
}

// Refresh lists the objects. If it succeeds, the copy is at least as new as the cluster was at the call.
func (m *Mirror[Object]) Refresh(ctx context.Context, c *Client) error {
	type itemList struct {
		Metadata metav1.ListMeta
		Items    []*item[Object]
	}
	before := m.currentVersion()
	list, err := send[itemList](ctx, m.Resource.selection(c, m.Namespace, m.Selector))
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	if m.replace(list.Items, list.Metadata.ResourceVersion, before, err) {
		m.OnChange()
	}
	return err
}

func (m *Mirror[Object]) currentVersion() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.version
}

// replace takes a listing that began when the copy was at the version before.
func (m *Mirror[Object]) replace(items []*item[Object], version, before string, forbidden error) (differs bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// A server that answers with less than it had said before the request belongs to a new cluster.
	if IsOlder(version, m.version) && !IsOlder(version, before) {
		return false // The watch has overtaken the listing.
	}
	listed := map[string]*item[Object]{}
	for _, each := range items {
		listed[each.key()] = each
	}
	isSame := func(a, b *item[Object]) bool { return a.UID == b.UID && a.ResourceVersion == b.ResourceVersion }
	differs = !maps.EqualFunc(m.objects, listed, isSame) || (m.forbidden == nil) != (forbidden == nil)
	m.objects, m.version, m.forbidden = listed, version, forbidden
	m.isDoubted = m.isDoubted || differs
	return differs
}

// take stores one event of the watch.
func (m *Mirror[Object]) take(news *item[Object], isDeleted bool) {
	if isDeleted && m.OnRemove != nil {
		m.OnRemove(news.object)
	}
	m.mu.Lock()
	m.isDoubted = false
	isNew := m.objects != nil && !IsOlder(news.ResourceVersion, m.version)
	if isNew {
		m.version, m.objects[news.key()] = news.ResourceVersion, news
		if isDeleted {
			delete(m.objects, news.key())
		}
	}
	m.mu.Unlock()
	if isNew {
		m.OnChange()
	}
}

func (m *Mirror[Object]) setDoubted(isDoubted bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.isDoubted = isDoubted
}

// Run keeps the copy up to date until ctx ends, and outlasts every failure. While the watch works, it sends nothing
// else. A user who may not watch polls. It may be called again, with another client, once it has returned.
func (m *Mirror[Object]) Run(ctx context.Context, c *Client) {
	ctx = event.Drop(withoutLogging(ctx), event.Waiting) // A server that fails in the background is no news.
	var checking sync.WaitGroup
	defer checking.Wait()
	checking.Go(func() { m.refreshWhileDoubted(ctx, c) })
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, longestRewatchPause) {
		began := time.Now()
		err := m.Refresh(ctx, c)
		if apierrors.IsForbidden(err) {
			_ = sleep.For(ctx, backgroundRecheckInterval) // The loop ends with ctx.
			continue
		}
		if err == nil {
			err = m.reflect(ctx, c)
		}
		if m.OnOutage != nil && !apierrors.IsForbidden(err) && ctx.Err() == nil {
			m.OnOutage()
		}
		if time.Since(began) > backgroundRecheckInterval {
			pause = firstPause
		}
		_ = sleep.For(ctx, pause) // The loop ends with ctx.
	}
}

func (m *Mirror[Object]) refreshWhileDoubted(ctx context.Context, c *Client) {
	for sleep.For(ctx, backgroundRecheckInterval) == nil {
		m.mu.Lock()
		isDue := m.isDoubted && m.forbidden == nil
		m.mu.Unlock()
		if isDue {
			_ = m.Refresh(ctx, c) // The next turn tries again.
		}
	}
}

// item lets client-go carry an object that encoding/json has decoded.
type item[Object any] struct {
	metav1.TypeMeta
	metav1.ObjectMeta // It has only what identifies the object and its version.
	object            Object
}

func (i *item[Object]) key() string { return i.Namespace + "/" + i.Name }

// DeepCopyObject shares the object's contents, which nothing changes.
func (i *item[Object]) DeepCopyObject() runtime.Object { return new(*i) }

func (i *item[Object]) UnmarshalJSON(data []byte) error {
	var header struct {
		Metadata struct {
			Namespace, Name, ResourceVersion string
			UID                              types.UID
		}
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return err
	}
	i.Namespace, i.Name = header.Metadata.Namespace, header.Metadata.Name
	i.UID, i.ResourceVersion = header.Metadata.UID, header.Metadata.ResourceVersion
	return json.Unmarshal(data, &i.object)
}
