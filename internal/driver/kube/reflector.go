package kube

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// errWatchFailed hides a failure's cause from the reflector. It would wait out some causes by itself, and in silence.
var errWatchFailed = errors.New("the watch has failed")

// reflect feeds the mirror from its present version on. It returns when the watch cannot be taken up where it ended.
func (m *Mirror[Object]) reflect(ctx context.Context, c *Client) error {
	source := &feed[Object]{mirror: m, client: c}
	options := cache.ReflectorOptions{Name: m.Resource.Plural, Logger: new(logr.Discard())}
	return cache.NewReflectorWithOptions(source, &item[Object]{}, source, options).ListAndWatchWithContext(ctx)
}

// feed is both the source and the store of client-go's reflector.
type feed[Object any] struct {
	cache.ListerWatcher // It is nil. The reflector calls only the methods that take a context.
	mirror              *Mirror[Object]
	client              *Client
}

// IsWatchListSemanticsUnSupported makes the reflector begin with ListWithContext.
func (f *feed[Object]) IsWatchListSemanticsUnSupported() bool { return true }

// ListWithContext gives only the version to watch from, since Refresh has stored the objects.
func (f *feed[Object]) ListWithContext(context.Context, metav1.ListOptions) (runtime.Object, error) {
	return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: f.mirror.currentVersion()}}, nil
}

func (f *feed[Object]) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	m := f.mirror
	request := m.Resource.selection(f.client, m.Namespace, m.Selector).
		Param("watch", "true").
		Param("allowWatchBookmarks", "true").
		Param("resourceVersion", options.ResourceVersion).
		Param("timeoutSeconds", strconv.FormatInt(*options.TimeoutSeconds, 10))
	m.setDoubted(true)
	body, err := stream(ctx, request)
	if apierrors.IsForbidden(err) {
		return nil, err
	}
	if err != nil {
		return nil, errWatchFailed
	}
	m.setDoubted(false)
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	events := eventDecoder[Object]{body: body, json: json.NewDecoder(body)}
	return watch.NewStreamWatcherWithLogger(logr.Discard(), events, reporter), nil
}

func (f *feed[Object]) Add(object any) error { return f.take(object, false) }

func (f *feed[Object]) Update(object any) error { return f.take(object, false) }

func (f *feed[Object]) Delete(object any) error { return f.take(object, true) }

func (f *feed[Object]) Replace([]any, string) error { return nil }

func (f *feed[Object]) Resync() error { return nil }

func (f *feed[Object]) take(object any, isDeleted bool) error {
	if news, isItem := object.(*item[Object]); isItem {
		f.mirror.take(news, isDeleted)
	}
	return nil
}

// eventDecoder reads a watch's events without a scheme.
type eventDecoder[Object any] struct {
	body io.Closer
	json *json.Decoder
}

func (d eventDecoder[Object]) Decode() (watch.EventType, runtime.Object, error) {
	var news struct {
		Type   watch.EventType
		Object json.RawMessage
	}
	if err := d.json.Decode(&news); err != nil {
		return "", nil, err
	}
	var object runtime.Object = &item[Object]{}
	if news.Type == watch.Error {
		object = &metav1.Status{}
	}
	return news.Type, object, json.Unmarshal(news.Object, object)
}

func (d eventDecoder[Object]) Close() { _ = d.body.Close() }
