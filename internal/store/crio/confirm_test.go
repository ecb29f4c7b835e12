package crio

import (
	"context"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store"
)

// node answers crictl as CRI-O does: with the ID for a name that it resolves, and otherwise with an error.
type node struct {
	shell.Runner
	ids    map[string]string
	isDown bool
}

func (n node) Run(_ context.Context, script shell.Script) ([]byte, error) {
	words := strings.Fields(string(script))
	last := words[len(words)-1]
	switch {
	case last == "version" && !n.isDown:
		return nil, nil
	case n.ids[last] != "":
		return []byte(`{"status": {"id": "` + n.ids[last] + `"}}`), nil
	}
	const refusal = "short name mode is enforcing, but image name returns ambiguous list"
	return nil, &shell.ExitError{Status: 1, Stderr: refusal}
}

func TestConfirm(t *testing.T) {
	const full = "docker.io/library/app:dev"
	id := digest.FromString("config")
	on, err := machine.Inspect(func(shell.Script) ([]byte, error) {
		return []byte("root\nprogram /bin/podman\nprogram /bin/crictl\nsocket /var/run/crio/crio.sock\n"), nil
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	onlyFull := map[string]string{full: id.Encoded()}
	withShort := func(shortID string) node {
		return node{ids: map[string]string{full: id.Encoded(), "app:dev": shortID}}
	}
	for name, each := range map[string]struct {
		node        node
		typed, want string
	}{
		"both names resolve":     {withShort(id.Encoded()), "app:dev", ""},
		"typed in full":          {node{ids: onlyFull}, full, ""},
		"an ambiguous name":      {node{ids: onlyFull}, "app:dev", "write " + full + " in pods"},
		"an alias to another":    {withShort("0123"), "app:dev", "0123"},
		"a storage of its own":   {node{}, full, "storage root"},
		"crictl does not answer": {node{isDown: true}, "app:dev", ""},
	} {
		opened, err := Open(each.node, on)
		if err != nil {
			t.Fatal(err)
		}
		err = opened.Confirm(t.Context(), store.Wanted{Name: full, Typed: each.typed, ID: id})
		if (err == nil) != (each.want == "") || err != nil && !strings.Contains(err.Error(), each.want) {
			t.Errorf("%s: got %v, want %q", name, err, each.want)
		}
	}
}
