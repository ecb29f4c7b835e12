package prune

import (
	"encoding/json"
	"testing"

	"github.com/devload/devload/pkg/image"
)

func TestWhatCountsAsNamingAnImage(t *testing.T) {
	const ref, tag = "docker.io/library/app:devload-0123456789ab", "localhost:5000/team/app:dev"
	for _, c := range []struct {
		object  string
		name    image.Name
		isNamed bool
	}{
		{`{"spec": {"anything": [{"at": "app:devload-0123456789ab"}]}}`, ref, true},
		{`{"args": ["--sidecar=docker.io/library/app:devload-0123456789ab"]}`, ref, true},
		{`{"data": {"config": "{\"agent\":\"app:devload-0123456789ab\"}"}}`, ref, true},
		{`{"source": "docker://app:devload-0123456789ab"}`, ref, true},
		{`{"spec": {"version": "devload-0123456789ab"}}`, ref, true},
		{`{"image": "other:devload-0123456789ab"}`, ref, false},
		{`{"image": "app:dev"}`, ref, false},
		{`{"image": "localhost:5000/team/app:dev"}`, tag, true},
		{`{"image": {"registry": "localhost:5000", "repository": "team/app", "tag": "dev"}}`, tag, true},
		{`{"values": "image:\n  repository: localhost:5000/team/app\n  tag: dev\n"}`, tag, true},
		{`{"image": {"repository": "team/web", "tag": "dev"}}`, tag, false},
		{`{"metadata": {"name": "app", "namespace": "dev"}}`, tag, false},
		{`{"annotations": {"image.devload.dev/main": "localhost:5000/team/app:dev"}}`, tag, false},
		{`{"image": "app"}`, "docker.io/library/app:latest", true},
		{`{"name": "app"}`, "docker.io/library/app:latest", false},
		{`{"image": "app:odd-"}`, "docker.io/library/app:odd-", true},
		{`{"image": "app:dev@` + idOf("1").String() + `"}`, image.Name("docker.io/library/app@" + idOf("1")), true},
		{`{"image": "` + idOf("1").String() + `"}`, image.Name(idOf("1")), true},
	} {
		var fields map[string]any
		if err := json.Unmarshal([]byte(c.object), &fields); err != nil {
			t.Fatal(err)
		}
		var found mentions
		found.addObject(fields, "widget/shop")
		if isNamed := found.find(c.name) != ""; isNamed != c.isNamed {
			t.Errorf("%s names %s: %t, want %t", c.object, c.name, isNamed, c.isNamed)
		}
	}
}
