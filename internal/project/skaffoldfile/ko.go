package skaffoldfile

import (
	"cmp"
	"path"
	"path/filepath"
	"strings"

	"github.com/devload/devload/pkg/build"
)

// koScheme starts an image's name that is a Go import path.
const koScheme = "ko://"

type koKeys struct {
	FromImage string             `yaml:"fromImage"`
	Dir       string             `yaml:"dir"`
	Main      string             `yaml:"main"`
	Env       []string           `yaml:"env"`
	Flags     []string           `yaml:"flags"`
	Ldflags   []string           `yaml:"ldflags"`
	Labels    map[string]*string `yaml:"labels"`

	Dependencies dependencyKeys `yaml:"dependencies"`
}

// replacesKoFile reports whether skaffold would use these settings in place of the builds of .ko.yaml.
func (k koKeys) replacesKoFile() bool {
	return path.Clean(k.Dir) != "." || path.Clean(k.Main) != "." || len(k.Env)+len(k.Flags)+len(k.Ldflags) > 0
}

func (a *artifact) ko(t *templates) *build.Ko {
	keys := a.keys.Ko
	builder := &build.Ko{
		Dir:     filepath.Join(a.context, keys.Dir),
		Package: keys.Main,
		Base:    keys.FromImage,
		Labels:  t.expandMap("the label", keys.Labels),
		Env:     a.env.fromFile,
	}
	importPath, isImportPath := strings.CutPrefix(a.keys.Image, koScheme)
	if isImportPath {
		builder.Package = importPath
	}
	for _, required := range a.keys.Requires {
		if keys.FromImage == required.Image || keys.FromImage == cmp.Or(required.Alias, required.Image) {
			builder.Base = imageName(required.Image)
		}
	}
	if keys.replacesKoFile() {
		builder.Settings = &build.KoSettings{
			Env:     t.expandAll("one of env", inSkaffoldsDialect(keys.Env)),
			Flags:   t.expandAll("one of flags", inSkaffoldsDialect(keys.Flags)),
			Ldflags: t.expandAll("one of ldflags", inSkaffoldsDialect(keys.Ldflags)),
		}
	}
	return builder
}

// inSkaffoldsDialect rewrites ko's way of naming a variable, which skaffold takes too.
func inSkaffoldsDialect(texts []string) []string {
	var rewritten []string
	for _, text := range texts {
		rewritten = append(rewritten, strings.ReplaceAll(text, "{{.Env.", "{{."))
	}
	return rewritten
}
