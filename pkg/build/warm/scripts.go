package warm

import (
	"embed"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"text/template"

	"github.com/devload/devload/pkg/build/dockerfile"
)

// folder holds all that a warm step mounts. /dev is in memory, so no layer keeps a trace of it.
const folder = "/dev/devload"

//go:embed scripts
var scripts embed.FS

// script returns a file of the folder scripts, with the table of toolchains filled in.
func script(name string) string {
	table := struct {
		Homes  string
		Caches []toolCache
	}{Homes: strings.Join(homes, " | ")}
	for _, each := range toolchains {
		table.Caches = append(table.Caches, each.caches...)
	}
	var text strings.Builder
	if err := parsedScripts().ExecuteTemplate(&text, name+".sh", table); err != nil {
		panic(err) // The scripts are part of the program.
	}
	// Git may have given the files Windows's line ends.
	return strings.ReplaceAll(text.String(), "\r", "")
}

var parsedScripts = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Delims("<%", "%>").ParseFS(scripts, "scripts/*"))
})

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
