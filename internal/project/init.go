package project

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/workload/forward"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/event"
)

const schemaURL = "https://raw.githubusercontent.com/devload/devload/main/devload.schema.json"

const initHeader = `# yaml-language-server: $schema=` + schemaURL + `
#
# The images that ` + "`devload build`" + ` makes. Give each the name that your manifests use, and one builder:
#
#   dockerfile: {context: ./api, file: Dockerfile, target: dev, args: {MODE: debug}}
#   go: {package: ./cmd/worker, base: scratch}
#   wasm: {go: ./cmd/hello}      # or {cargo: ./hello}, or {file: out.wasm, command: make out.wasm}
`

// Init describes the current folder's images in the new file that the options name, and returns their names.
// It never overwrites. It warns of each setting of another tool's file that the new file cannot carry.
func Init(ctx context.Context, options Options) (names []string, _ error) {
	path := options.File
	if spec.MayExist(path) {
		return nil, problem.Usage.Errorf("%s exists already, and is left as it is; edit it, or remove it first", path)
	}
	found, err := survey(ctx, options)
	if err != nil {
		return nil, err
	}
	folder, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	file, warnings := describe(ctx, found, base(folder))
	if len(file.Images) == 0 {
		return nil, problem.Config.Errorf(
			"%s could describe none of the images: %s", path, strings.Join(warnings, "; "))
	}
	if err := file.create(path); err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		event.WarnOncef(ctx, "%s", warning)
	}
	return file.names(), nil
}

func (f projectFile) names() (names []string) {
	for _, each := range f.Images {
		names = append(names, each.Name)
	}
	return names
}

func (f projectFile) create(path string) error {
	text := bytes.NewBufferString(initHeader)
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(f), encoder.Close()); err != nil {
		return err
	}
	created, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = created.Write(text.Bytes())
	return errors.Join(err, created.Close())
}

// describe puts the images in devload.yaml's terms.
func describe(ctx context.Context, found *Project, folder base) (file projectFile, warnings []string) {
	file.Version, warnings = formatVersion, found.Warnings
	if found.Unread != nil {
		warnings = append(warnings, found.Unread.Error())
	}
	usual, _ := found.Select(nil)
	needed := found.NeededBy(ctx, usual, build.Options{})
	var described []spec.Image
	for _, each := range append(needed, usual...) {
		entry, lost := folder.entryFor(each)
		if entry == nil {
			warnings = append(warnings, fmt.Sprintf("%s is left out: %s", each.Name, lost[0]))
			continue
		}
		for _, what := range lost {
			warnings = append(warnings, fmt.Sprintf("%s is written without %s", each.Name, what))
		}
		warnings = append(warnings, each.Warnings...)
		file.Images = append(file.Images, *entry)
		described = append(described, each)
	}
	names := file.names()
	for _, each := range found.Images {
		if each.OnDemand && !slices.Contains(names, each.Name) {
			warnings = append(warnings, each.Name+" is left out: it is built only on request")
		}
	}
	for i, each := range described {
		file.Images[i].Needs = hiddenNeeds(ctx, each, names)
	}
	var lost []string
	file.Forward, lost = forwardEntries(found.Forwards)
	warnings = slices.Concat(warnings, lost, lostDestination(found.Destination))
	return file, warnings
}

// forwardEntries spells the ports as devload.yaml does, which has no word for a namespace or for any free port.
func forwardEntries(rules []forward.Rule) (entries, lost []string) {
	var kept []forward.Rule
	for _, rule := range rules {
		if rule.Namespace != "" || rule.LocalPort == 0 || forward.CheckFree(rule, kept) != nil {
			lost = append(lost, "the port forward to "+rule.Target()+" is left out; add it under `forward:`")
			continue
		}
		kept = append(kept, rule)
		entries = append(entries, fmt.Sprintf("%d:%s", rule.LocalPort, rule.Target()))
	}
	return entries, lost
}

func lostDestination(to spec.Destination) (lost []string) {
	add := func(choices []spec.Choice, what, advice string) {
		for _, each := range slices.Compact(slices.Clone(choices)) {
			if each.Value != "" {
				lost = append(lost, fmt.Sprintf("%s: the %s %s is left out; %s", each.Place, what, each.Value, advice))
			}
		}
	}
	add(to.Contexts, "context", "choose with --context")
	add(to.Namespaces, "namespace", "choose with -n")
	return lost
}

// hiddenNeeds returns the names that the image needs, and that its plain builder would not find by itself.
func hiddenNeeds(ctx context.Context, each spec.Image, names []string) (hidden []string) {
	plain, _ := spec.Unwrap(each.Builder)
	shown := build.Target{Builder: plain}.Needs(ctx, build.Options{})
	for _, need := range each.Needs(ctx, build.Options{}) {
		if !slices.Contains(shown, need) && slices.Contains(names, need.Name) {
			hidden = append(hidden, need.Name)
		}
	}
	return hidden
}
