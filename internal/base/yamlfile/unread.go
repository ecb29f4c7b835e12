package yamlfile

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Partial is a struct that stands for a part of another tool's file, and has no field for some of its keys.
type Partial interface {
	// OtherKeys returns the keys that are read elsewhere, or that have no bearing on what devload does.
	OtherKeys() []string
}

// Unread returns the keys that Decode would drop, at any depth. A mapping's own keys come before those below it.
func Unread[Target any](document Document) (keys []*yaml.Node) {
	for each := range slotsOf[Target](document) {
		partial, isPartial := reflect.TypeAssert[Partial](reflect.Zero(each.shape))
		for _, key := range each.unknownKeys() {
			if !isExtension(key) && (!isPartial || !slices.Contains(partial.OtherKeys(), key.Value)) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// UnknownKeys returns the keys of one mapping for which a struct has no field. It does not look below them.
func UnknownKeys[Target any](mapping *yaml.Node) []*yaml.Node {
	return slot{node: mapping, shape: reflect.TypeFor[Target]()}.unknownKeys()
}

// NotHonoured returns the warnings for keys of another tool's file that devload passes over. An extension gets none.
func (d Document) NotHonoured(keys ...*yaml.Node) (warnings []string) {
	for _, key := range keys {
		if !isExtension(key) {
			warnings = append(warnings, NotHonouredAt(d.Place(key), key.Value))
		}
	}
	return warnings
}

// NotHonouredAt returns the warning for one setting that devload passes over, in a file of any format.
func NotHonouredAt(place, setting string) string {
	return fmt.Sprintf("%s: devload does not honour %s, and builds without it", place, setting)
}

// isExtension reports whether a key starts with x-. Such keys are free for anchors and for other tools.
func isExtension(key *yaml.Node) bool { return strings.HasPrefix(key.Value, "x-") }
