package prune

import (
	"slices"
	"strings"
	"unicode"

	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/image"
)

// mentions are the words in the cluster's objects that may name an image. The fields of a custom resource are unknown,
// and an operator may take an image from an argument or a variable, so any text counts. In doubt, the image is kept.
type mentions struct {
	byTag map[string][]mention // The key is a tag, or the hex of a digest.
}

type mention struct {
	object string
	// name is a whole name. If it is empty, the tag was written apart from its repository, as in a chart's values.
	name string
	// repositories are the names that the object writes without a tag.
	repositories []string
}

func afterLastColon(text string) string { return text[strings.LastIndexByte(text, ':')+1:] }

func (m *mentions) add(tag string, found mention) {
	if m.byTag == nil {
		m.byTag = map[string][]mention{}
	}
	m.byTag[tag] = append(m.byTag[tag], found)
}

func (m *mentions) addName(name, object string) {
	m.add(afterLastColon(name), mention{object: object, name: name})
}

func (m *mentions) addObject(fields map[string]any, object string) {
	var repositories, tags []string
	eachWord("", fields, func(key, word string) {
		hasTag := strings.LastIndexByte(word, ':') > strings.LastIndexByte(word, '/')
		switch {
		case hasTag:
			m.addName(word, object)
		case strings.HasSuffix(key, "tag") || belongsToOneBuild(word):
			tags = append(tags, word)
		case strings.Contains(key, "image") || slices.Contains([]string{"repository", "newname", "reference"}, key):
			repositories = append(repositories, word)
			m.addName(word+":latest", object)
		}
	})
	for _, tag := range tags {
		m.add(tag, mention{object: object, repositories: repositories})
	}
}

// belongsToOneBuild reports whether a tag identifies an image even without its repository.
func belongsToOneBuild(tag string) bool {
	name := "any:" + tag
	return image.Name(name).IsRef() || store.IsOneOff(name)
}

// find returns an object that names the image, or nothing. It also takes an image's ID.
func (m *mentions) find(name image.Name) string {
	for _, each := range m.byTag[afterLastColon(string(name))] {
		if each.means(name) {
			return each.object
		}
	}
	return ""
}

func (m mention) means(name image.Name) bool {
	if m.name != "" {
		parsed, _ := image.ParseName(m.name) // Most words are not names.
		return parsed == name || m.name == string(name)
	}
	// The registry may be in yet another field.
	endsRepository := func(written string) bool { return strings.HasSuffix("/"+name.Repository(), "/"+written) }
	return belongsToOneBuild(name.Tag()) || slices.ContainsFunc(m.repositories, endsRepository)
}

// eachWord visits the words in the strings of a JSON value. A word's key is the name of its field, in lower case.
// Within a longer text, such as YAML or a command line, the key is the previous word.
func eachWord(key string, value any, visit func(key, word string)) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			// devload's own annotations say what was once rolled out, and no pod is ever made from them.
			if key != "managedFields" && !strings.Contains(key, ".devload.dev/") {
				eachWord(key, child, visit)
			}
		}
	case []any:
		for _, child := range value {
			eachWord(key, child, visit)
		}
	case string:
		for word := range strings.FieldsFuncSeq(value, isNotInName) {
			if word != value {
				word = strings.Trim(word, ":.-") // This is the punctuation of the text around it.
			}
			if word != "" {
				visit(strings.ToLower(key), withoutScheme(word))
				key = word
			}
		}
	}
}

func isNotInName(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-/:@", r)
}

// withoutScheme is for names that are written like docker://app:dev or oci://app:dev.
func withoutScheme(word string) string {
	if _, rest, hasScheme := strings.Cut(word, "://"); hasScheme {
		return rest
	}
	return word
}
