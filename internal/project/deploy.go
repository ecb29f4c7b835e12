package project

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/spec"
)

type deployKeys struct {
	Command string   `yaml:"command"`
	Watch   []string `yaml:"watch,omitempty"`
}

// isWritten reports whether a key is in the file, with or without a value.
func isWritten(value yamlfile.Document) bool { return value.Root.Kind != 0 }

func isNamespace(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }

// ownNamespace checks the value of `namespace:`. The place supplies the line for errors.
func ownNamespace(written string, at yamlfile.Document) ([]spec.Choice, error) {
	name := strings.TrimSpace(written)
	switch {
	case !isWritten(at):
		return nil, nil
	case name == "":
		return nil, at.Errorf(at.Root, "namespace is empty; name one, or remove the key to take the context's")
	case strings.Contains(name, "$"):
		return nil, at.Errorf(at.Root, "%q is not a namespace, since this file expands no variables; "+
			"write the name itself, or choose with -n or DEVLOAD_NAMESPACE", name)
	case !isNamespace(name):
		return nil, at.Errorf(at.Root, "%q is not a namespace's name; "+
			"use up to 63 lower-case letters, digits and inner hyphens, as in my-shop", name)
	}
	return []spec.Choice{{Value: name, Place: at.Place(at.Root)}}, nil
}

// ownDeploy checks the keys under `deploy:`. The place supplies the lines for errors.
func ownDeploy(keys *deployKeys, at yamlfile.Document, folder base) (*spec.Deploy, error) {
	if !isWritten(at) {
		return nil, nil
	}
	if keys == nil || strings.TrimSpace(keys.Command) == "" {
		return nil, at.Errorf(at.Child("command").Root,
			"deploy has no command; add one, as in `command: kubectl apply -f k8s`")
	}
	deploy := &spec.Deploy{Command: strings.TrimSpace(keys.Command), Folder: string(folder)}
	// The library leaves a null entry out of the list, so the nodes are read.
	for _, entry := range at.Child("watch").Root.Content {
		written := at.At(entry)
		if written.IsEmpty() || strings.TrimSpace(written.Root.Value) == "" {
			return nil, at.Errorf(entry, "an entry of watch is empty; name a file or a folder, or remove it")
		}
		deploy.Watch = append(deploy.Watch, folder.path(strings.TrimSpace(written.Root.Value)))
	}
	return deploy, nil
}

// checkWatched refuses a path that does not exist, since a misspelt one would never set the command off.
func checkWatched(list yamlfile.Document, folder base) error {
	for _, entry := range list.Root.Content {
		written := strings.TrimSpace(list.At(entry).Root.Value)
		switch {
		case spec.MayExist(folder.path(written)):
		case strings.ContainsAny(written, "*?[{"):
			return list.Errorf(entry, "deploy cannot watch %q, since watch takes no patterns; "+
				"name a folder, which stands for all in it", written)
		default:
			return list.Errorf(entry, "deploy cannot watch %q, which does not exist; "+
				"write the path from this file's folder, or remove it", written)
		}
	}
	return nil
}
