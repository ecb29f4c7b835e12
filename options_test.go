package devload_test

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/devload/devload"
)

// A Go caller reads these messages as they are, so each setting that they advise must be one that it has.
func TestAdviceOnRegistriesNamesRealOptions(t *testing.T) {
	var files []string
	for _, folder := range []string{"internal/driver/pulled", "internal/driver/registry", "pkg/image"} {
		found, _ := filepath.Glob(folder + "/*.go")
		files = append(files, found...)
	}
	advised, count := regexp.MustCompile(`"[^"\n]*\bOptions((?:\.[A-Z]\w*)+)[^"\n]*"`), 0
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, found := range advised.FindAllStringSubmatch(string(source), -1) {
			count++
			if !hasField(reflect.TypeFor[devload.Options](), found[1][1:]) {
				t.Errorf("%s advises Options%s, which does not exist", file, found[1])
			}
		}
	}
	if count == 0 {
		t.Error("no advice was found")
	}
}

func hasField(in reflect.Type, path string) bool {
	name, rest, isNested := strings.Cut(path, ".")
	field, found := in.FieldByName(name)
	return found && (!isNested || hasField(field.Type, rest))
}
