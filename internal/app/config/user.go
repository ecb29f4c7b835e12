package config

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

// User is what belongs to a person and not to a project, whose file can never allow a cluster.
type User struct {
	Version int         `yaml:"version"`
	Allow   []Allowance `yaml:"allow"`
	SSH     struct {
		User    string            `yaml:"user"`
		Targets map[string]string `yaml:"targets"`
	} `yaml:"ssh"`
}

// Allowance is an allowed cluster. Only its identity counts; the rest reminds the user which it is.
type Allowance struct {
	Identity string `yaml:"identity"`
	Context  string `yaml:"context"`
	Server   string `yaml:"server"`
}

// Allows reports whether `devload allow` has recorded this cluster.
func (u User) Allows(identity string) bool {
	return identity != "" && slices.ContainsFunc(u.Allow, func(a Allowance) bool { return a.Identity == identity })
}

func userFile() (string, error) {
	folder, err := os.UserConfigDir()
	return filepath.Join(folder, "devload", "config.yaml"), err
}

// LoadUser returns the zero User if there is no file.
func LoadUser() (User, error) {
	path, err := userFile()
	if err != nil {
		return User{}, nil //nolint:nilerr // With no home folder there is no file.
	}
	_, user, err := readUser(path)
	return user, err
}

func readUser(path string) (documents []yamlfile.Document, user User, err error) {
	if !mayExist(path) {
		return nil, user, nil
	}
	if documents, err = readDocuments(path); err == nil {
		user, err = decodeVersioned[User](documents)
	}
	return documents, user, err
}

// SetAllowed adds or removes a cluster, and keeps the rest of the file with its comments.
func SetAllowed(cluster Allowance, allowed bool) (path string, err error) {
	if path, err = userFile(); err != nil {
		return "", err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target // People link such files into a repository of their own.
	}
	documents, user, err := readUser(path)
	if err != nil || user.Allows(cluster.Identity) == allowed {
		return path, err
	}
	text, err := editedUser(path, documents, cluster, allowed)
	if err != nil || !holdsOnlyTheEdit(text, user, cluster, allowed) {
		return path, problem.Config.Errorf("%s cannot be edited without changing its meaning, as when it shares values by anchors; edit its `allow` list yourself: this cluster has the identity %s", path, cluster.Identity)
	}
	return path, atomicfile.Write(path, text, 0o600)
}

var commentLine = regexp.MustCompile(`(?m)^[ \t]*#.*$`)

func editedUser(path string, documents []yamlfile.Document, cluster Allowance, allowed bool) ([]byte, error) {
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
	after, err := decodeVersioned[User](documents)
	want := slices.DeleteFunc(slices.Clone(before.Allow), func(a Allowance) bool { return a.Identity == cluster.Identity })
	if allowed {
		want = append(want, cluster)
	}
	return err == nil && slices.Equal(after.Allow, want) && after.SSH.User == before.SSH.User && maps.Equal(after.SSH.Targets, before.SSH.Targets)
}

func editAllowances(root *yaml.Node, cluster Allowance, allowed bool) error {
	list := yamlfile.Child(root, "allow")
	if list.Kind == 0 {
		root.Content = append(root.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: "allow"}, list)
	}
	list.Kind, list.Tag, list.Value, list.Style = yaml.SequenceNode, "", "", 0
	list.Content = slices.DeleteFunc(list.Content, func(entry *yaml.Node) bool { return yamlfile.Child(entry, "identity").Value == cluster.Identity })
	if !allowed {
		return nil
	}
	list.Content = append(list.Content, &yaml.Node{})
	return list.Content[len(list.Content)-1].Encode(cluster)
}
