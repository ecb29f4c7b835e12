package skaffold

import (
	"github.com/devload/devload/internal/base/problem"
)

// CheckHookContext refuses the context that skaffold has given its hook, if skaffold may deploy to another one.
// named is the context that skaffold's file names at place.
//
// skaffold gives a hook under `manifests` the current context even when it deploys to the named one.
// The hook cannot distinguish that from a --kube-context that names the current context.
func CheckHookContext(given, current, named, place string) error {
	if given != current || current == named {
		return nil
	}
	return problem.Config.Errorf("%s names the context %s, but skaffold has told its hook %s, "+
		"and may deploy to either; add --context to the hook's command", place, named, current)
}
