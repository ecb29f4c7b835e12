package warm

import (
	"embed"
	"fmt"
	"regexp"
	"strings"
	"text/template"

	"github.com/devload/devload/pkg/build/dockerfile"
)

// folder holds all that a warm step mounts. /dev is in memory, so no layer keeps a trace of it.
const folder = "/dev/devload"

var (
	//go:embed scripts/*.sh
	scripts embed.FS
	//go:embed scripts/table.tmpl
	tableTemplate string
)

// script returns a file of the folder scripts. That of a step starts with the table of toolchains.
func script(name string) string {
	var text strings.Builder
	if name == "step" {
		table := struct {
			Homes  string
			Caches []toolCache
		}{Homes: strings.Join(homes, " | ")}
		for _, each := range toolchains {
			table.Caches = append(table.Caches, each.caches...)
		}
		text.WriteString("#!/bin/sh\n")
		_ = template.Must(template.New("").Parse(tableTemplate)).Execute(&text, table) // It is part of the program.
	}
	own, _ := scripts.ReadFile("scripts/" + name + ".sh")
	// Git may have given the files Windows's line ends.
	return strings.ReplaceAll(text.String()+string(own), "\r", "")
}

// prefixFor adds the scripts that the step mounts to secrets. A secret is the one way to give a step a file that needs
// no context, and no newer syntax than a cache mount does.
//
// BuildKit finds a cached step by its script, and not by a mount's ID. So the script names the caches, but no project.
func prefixFor(step dockerfile.Step, id string, caches []toolCache, secrets map[string]string) dockerfile.Prefix {
	flags := fmt.Sprintf("--mount=type=cache,id=%s,mode=0777,target=%s/cache ", id, folder)
	mount := func(name, target string) {
		secrets["devload-"+name] = script(name)
		flags += fmt.Sprintf("--mount=type=secret,id=devload-%s,mode=0555,target=%s/%s ", name, folder, target)
	}
	mount("step", "step")
	var names []string
	for _, each := range caches {
		names = append(names, each.Name)
		if each.Shim != "" {
			mount(each.Shim, each.Name+"/"+each.Shim)
		}
	}
	return dockerfile.Prefix{
		Step: step, Flags: flags, Script: fmt.Sprintf("eval $(%s/step start %s); ", folder, strings.Join(names, " ")),
	}
}

// added matches all that prefixFor adds.
var added = regexp.MustCompile(`--mount=\S*,target=` + folder + `/\S+ +|eval \$\(` + folder + `/step [^)]*\); `)
