package bakefile

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/json"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/yamlfile"
)

// knownKeys lists, for each kind of block, the keys that every buildx knows or that devload honours.
// A known key that devload does not honour gets its warning when bake prints it.
var knownKeys = map[string][]string{
	"group":  {"description", "targets"},
	"target": append([]string{"annotations", "attest", "cache-to", "inherits", "matrix", "name"}, honouredKeys()...),
}

var fileSchema = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
	{Type: "group", LabelNames: []string{"name"}}, {Type: "target", LabelNames: []string{"name"}},
}}

// unknownKeys warns of keys such as `platform` or `secrets`, and of keys that are newer than the user's buildx.
// buildx drops them in silence, so they are never printed.
func (t targets) unknownKeys(paths []string) (warnings []string) {
	var printed []string
	for _, each := range t.byName {
		printed = append(printed, each.unread...)
	}
	for _, path := range paths {
		content, _, _ := parse(path).PartialContent(fileSchema) // buildx has reported any mistake.
		for _, block := range content.Blocks {
			attributes, _ := block.Body.JustAttributes()
			for name, each := range attributes {
				if !slices.Contains(knownKeys[block.Type], name) && !slices.Contains(printed, name) {
					place := fmt.Sprintf("%s:%d", hostpath.Shorten(path), each.NameRange.Start.Line)
					warnings = append(warnings, yamlfile.NotHonouredAt(place, name))
				}
			}
		}
	}
	slices.Sort(warnings)
	return warnings
}

// parse returns an empty body for a compose file.
func parse(path string) hcl.Body {
	text, _ := yamlfile.ReadProjectText(path)
	var file *hcl.File
	switch filepath.Ext(path) {
	case ".hcl":
		file, _ = hclsyntax.ParseConfig(text, path, hcl.InitialPos)
	case ".json":
		file, _ = json.Parse(text, path)
	default:
		return hcl.EmptyBody()
	}
	return file.Body
}
