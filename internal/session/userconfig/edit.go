package userconfig

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/base/atomicfile"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/yamlfile"
)

// SetAllowed adds or removes a cluster, and keeps the rest of the file with its comments.
func SetAllowed(cluster Allowance, allowed bool) (path string, err error) {
	path, err = userFile()
	if err != nil {
		return "", err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target // The file may be a link into the user's own repository.
	}
	documents, err := readDocuments(path)
	if err != nil {
		return path, err
	}
	user, err := decode(documents)
	if err != nil || user.Allows(cluster.Identity) == allowed {
		return path, err
	}
	text, err := editedText(path, documents, cluster, allowed)
	if err != nil || !holdsOnlyTheEdit(text, user, cluster, allowed) {
		return path, problem.Config.Errorf(
			"%s cannot be edited without changing its meaning, as when it shares values by anchors; "+
				"edit its `allow` list yourself: this cluster has the identity %s", path, cluster.Identity)
	}
	return path, atomicfile.Write(path, text, 0o600)
}

var commentLine = regexp.MustCompile(`(?m)^[ \t]*#.*$`)

func editedText(path string, documents []yamlfile.Document, cluster Allowance, allowed bool) ([]byte, error) {
	whole := &yaml.Node{}
	if len(documents) > 0 {
		whole = documents[0].Whole
	} else {
		empty, _ := os.ReadFile(path) // There need be no file.
		comments := bytes.Join(commentLine.FindAll(empty, -1), []byte("\n"))
		if err := yaml.Unmarshal(fmt.Appendf(comments, "\nversion: %d\n", formatVersion), whole); err != nil {
			return nil, err
		}
	}
	if err := editAllowances(whole.Content[0], cluster, allowed); err != nil {
		return nil, err
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(whole), encoder.Close())
	return text.Bytes(), err
}

// holdsOnlyTheEdit reads the new text back, since every later command would fail on a broken file.
func holdsOnlyTheEdit(text []byte, before User, cluster Allowance, allowed bool) bool {
	documents, err := yamlfile.Read("", bytes.NewReader(text), maxFileSize)
	if err != nil {
		return false
	}
	after, err := decode(documents)
	if err != nil {
		return false
	}
	isEdited := func(a Allowance) bool { return a.Identity == cluster.Identity }
	want := slices.DeleteFunc(slices.Clone(before.Allow), isEdited)
	if allowed {
		want = append(want, cluster)
	}
	sameSSH := after.SSH.User == before.SSH.User && maps.Equal(after.SSH.Targets, before.SSH.Targets)
	return sameSSH && slices.Equal(after.Allow, want)
}

func editAllowances(root *yaml.Node, cluster Allowance, allowed bool) error {
	list := yamlfile.Child(root, "allow")
	if list.Kind == 0 {
		root.Content = append(root.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: "allow"}, list)
	}
	list.Kind, list.Tag, list.Value, list.Style = yaml.SequenceNode, "", "", 0
	list.Content = slices.DeleteFunc(list.Content, func(entry *yaml.Node) bool {
		return yamlfile.Child(entry, "identity").Value == cluster.Identity
	})
	if !allowed {
		return nil
	}
	entry := &yaml.Node{}
	list.Content = append(list.Content, entry)
	return entry.Encode(cluster)
}
