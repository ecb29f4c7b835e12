package project

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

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
// It never overwrites, and deploys nothing.
// It warns of each setting of another tool's file that the new file cannot carry.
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
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	plan := planDeploy(ctx, found.Images, here, base(folder))
	if ctx.Err() != nil {
		return nil, context.Cause(ctx) // The plan may lack what could not be rendered.
	}
	file, warnings := describe(ctx, found, plan)
	if len(file.Images) == 0 {
		return nil, problem.Config.Errorf(
			"%s could describe none of the images: %s", path, strings.Join(warnings, "; "))
	}
	text, err := file.text(plan)
	if err != nil {
		return nil, err
	}
	if err := create(path, text); err != nil {
		return nil, err
	}
	for _, reason := range plan.reasons {
		event.Notef(ctx, "%s", reason)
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

// text ends with the plan, below its reasons.
func (f projectFile) text(plan *deployPlan) (string, error) {
	text, err := encode(f)
	if err != nil {
		return "", err
	}
	if len(plan.reasons) > 0 {
		text += "\n" + asComment(strings.ReplaceAll(strings.Join(plan.reasons, "\n"), ". ", ".\n"))
	}
	if len(plan.chosen) == 0 {
		return text, nil
	}
	keys, err := encode(struct {
		Namespace string      `yaml:"namespace,omitempty"`
		Deploy    *deployKeys `yaml:"deploy"`
	}{plan.namespace(), plan.keys(f.Namespace)})
	if plan.isUnsure {
		keys = asComment(keys)
	}
	return text + keys, err
}

func encode(keys any) (string, error) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(keys), encoder.Close())
	return text.String(), err
}

// asComment takes every character that YAML forbids, or ends a line at, for the end of a line.
func asComment(text string) string {
	lines := strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) })
	return "# " + strings.Join(lines, "\n# ") + "\n"
}

func create(path, text string) error {
	created, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = created.WriteString(initHeader + text)
	return errors.Join(err, created.Close())
}

// describe puts the images in devload.yaml's terms.
func describe(ctx context.Context, found *Project, plan *deployPlan) (file projectFile, warnings []string) {
	file.Version, warnings = formatVersion, found.Warnings
	if found.Unread != nil {
		warnings = append(warnings, found.Unread.Error())
	}
	usual, _ := found.Select(nil)
	needed := found.NeededBy(ctx, usual, build.Options{})
	var described []spec.Image
	for _, each := range append(needed, usual...) {
		entry, lost := plan.folder.entryFor(each)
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
	rules, lostPorts := plan.forwardsFor(found.Ports, found.Forwards)
	var lostForwards []string
	file.Forward, lostForwards = forwardEntries(rules)
	kept := plan.namespace()
	if listed := found.Destination.Namespaces; kept == "" && len(listed) > 0 && isNamespace(listed[0].Value) {
		kept, file.Namespace = listed[0].Value, listed[0].Value
	}
	if plan.isUnsure {
		kept = file.Namespace
	}
	return file, slices.Concat(
		warnings, plan.warnings, lostPorts, lostForwards, lostDestination(found.Destination, kept))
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

func lostDestination(to spec.Destination, keptNamespace string) (lost []string) {
	add := func(choices []spec.Choice, what, kept, advice string) {
		for _, each := range slices.Compact(slices.Clone(choices)) {
			if each.Value != "" && each.Value != kept {
				lost = append(lost, fmt.Sprintf("%s: the %s %s is left out; %s", each.Place, what, each.Value, advice))
			}
		}
	}
	add(to.Contexts, "context", "", "choose with --context")
	add(to.Namespaces, "namespace", keptNamespace, "choose with -n")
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
