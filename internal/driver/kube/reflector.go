package kube

import (
	"context"
	"encoding/json"
	"io"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// reflect feeds the mirror from its present version on, until the watch ends.
func (m *Mirror[Object]) reflect(ctx context.Context, c *Client) error {
	m.setDoubted(true)
	body, err := stream(ctx, m.Resource.selection(c, m.Namespace, m.Selector).
		Param("watch", "true").
		Param("resourceVersion", m.currentVersion()))
	if err != nil {
		return err
	}
	m.setDoubted(false)
	events := eventDecoder[Object]{body: body, json: json.NewDecoder(body)}
	defer events.Close()
	for {
		kind, object, err := events.Decode()
		if err != nil {
			return err
		}
		news, isItem := object.(*item[Object])
		if !isItem {
			return apierrors.FromObject(object)
		}
		m.take(news, kind == watch.Deleted)
	}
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
