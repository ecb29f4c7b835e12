package rollout

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/event"
)

// Two devloads that roll out one image meet through two annotations of the workload, neither of which is in its
// template. Each change is signed. A dev that finds its build replaced by a signed change stands back, and answers.
// So each learns of the other, and neither can mistake a process that has ended for a rival.

// loopAuthor begins the Author of a dev.
const loopAuthor = "the `devload dev` of "

// signature says who has made a change.
type signature struct {
	By string        `json:"by"`
	ID digest.Digest `json:"id"`
	// After is the workload's version before the change. `kubectl rollout undo` brings older signatures back.
	After string `json:"after"`
}

// answer is what a dev tells the devload that has replaced its build.
type answer struct {
	By string `json:"by"`
	To string `json:"to"`
}

func signatureKey(field workload.ImageField) string { return annotationKey("by.devload.dev", field) }

func answerKey(field workload.ImageField) string { return annotationKey("rival.devload.dev", field) }

func asJSON[Value signature | answer](value Value) string {
	text, _ := json.Marshal(value) // It holds only strings.
	return string(text)
}

// annotation returns the zero value if the annotation is missing or malformed.
func annotation[Value signature | answer](w workload.Workload, key string) (value Value) {
	_ = json.Unmarshal([]byte(w.Annotations[key]), &value)
	return value
}

// sign adds this process's signature to a change that is not empty.
func (r *Rollout) sign(needed change, wanted []use) {
	if r.options.Author == "" {
		return
	}
	for _, u := range wanted {
		own := signature{By: r.options.Author, ID: u.image.ID, After: r.Workload.ResourceVersion}
		needed.annotations[signatureKey(u.field)] = asJSON(own)
	}
}

// rivalIn finds another devload's change to another build, made since the workload was as in earlier.
func (u use) rivalIn(current, earlier workload.Workload, self string) (_ signature, isRival bool) {
	key := signatureKey(u.field)
	found := annotation[signature](current, key)
	isNew := current.Annotations[key] != earlier.Annotations[key] && !kube.IsOlder(found.After, earlier.ResourceVersion)
	return found, isNew && found.By != "" && found.By != self && found.ID != u.image.ID
}

// advice is for a command whose rollout this one has cut short.
func (s signature) advice() string {
	if strings.HasPrefix(s.By, loopAuthor) {
		return "stop that, or leave the rollout to it and run `devload wait` in its folder"
	}
	return "roll out one build at a time"
}

// answerTo lets a rival know of this process. A failure only leaves the rival without that news.
func (r *Rollout) answerTo(ctx context.Context, rival string, u use) {
	var merge workload.Merge
	merge.Metadata.Annotations = map[string]string{answerKey(u.field): asJSON(answer{By: r.options.Author, To: rival})}
	if changed, err := r.Workload.Patch(ctx, r.api, merge); err == nil {
		_ = disown(ctx, r.api, changed)
	}
}

// warnOfRivals names each dev that has answered this process.
func (r *Rollout) warnOfRivals(ctx context.Context) {
	for _, u := range r.uses {
		found := annotation[answer](r.Workload, answerKey(u.field))
		if found.To != "" && found.To == r.options.Author {
			event.WarnOncef(ctx, "%s rolls out %s too, and its next save replaces this build",
				found.By, u.image.OwnName().Short())
		}
	}
}
