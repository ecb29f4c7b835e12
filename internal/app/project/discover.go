package project

import (
	gobuild "go/build"
	"os"
	"path/filepath"
	"strings"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
)

// discover finds the images of the current folder, which has no devload.yaml.
func discover(folder string) (*Project, error) {
	project := &Project{}
	switch {
	case mayExist(skaffoldFileName):
		return fromSkaffold(skaffoldFileName)
	case mayExist("devload.yml"):
		return nil, problem.Config.Errorf("devload reads %s, not devload.yml; rename the file", FileName)
	case mayExist("Dockerfile"):
		project.add(dockerfileImage(nameAfter(folder), &build.Dockerfile{Context: folder}))
		return project, nil
	}
	for _, program := range goPrograms(folder) {
		project.add(goImage(nameAfter(filepath.Join(folder, program.Package)), program))
	}
	if len(project.Targets) == 0 {
		return nil, problem.Config.Errorf("there is nothing to build in %s: "+
			"it has no %s, skaffold.yaml, Dockerfile or Go main package; "+
			"change to the project's folder, or set Options.File", folder, FileName)
	}
	return project, nil
}

func nameAfter(folder string) string { return image.DefaultName(filepath.Base(folder)) }

// goPrograms finds the main package in the folder, or else those under its cmd.
func goPrograms(folder string) []*build.Go {
	if isGoProgram(folder) {
		return []*build.Go{{Dir: folder, Package: "."}}
	}
	var programs []*build.Go
	commands, _ := os.ReadDir(filepath.Join(folder, "cmd")) // The folder need not exist.
	for _, command := range commands {
		if isGoProgram(filepath.Join(folder, "cmd", command.Name())) {
			programs = append(programs, &build.Go{Dir: folder, Package: "./cmd/" + command.Name()})
		}
	}
	return programs
}

func isGoProgram(folder string) bool {
	forNodes := gobuild.Default
	forNodes.GOOS = "linux"
	found, err := forNodes.ImportDir(folder, 0)
	return err == nil && found.IsCommand()
}

// discovered is an image that no devload.yaml describes.
type discovered struct {
	target build.Target
	// entry is how Init describes the image, in a devload.yaml in that folder.
	entry func(folder base) imageKeys
}

func (p *Project) add(found discovered) {
	p.Targets = append(p.Targets, found.target)
	p.discovered = append(p.discovered, found)
}

func goImage(name string, builder *build.Go) discovered {
	entry := func(folder base) imageKeys {
		main := folder.relative(filepath.Join(builder.Dir, builder.Package))
		return imageKeys{Name: name, Go: &goKeys{Package: main, Base: builder.Base, Flags: builder.Flags}}
	}
	return discovered{target: build.Target{Name: name, Builder: builder}, entry: entry}
}

func dockerfileImage(name string, builder *build.Dockerfile) discovered {
	entry := func(folder base) imageKeys {
		keys := &dockerfileKeys{
			Context: folder.relative(builder.Context), File: builder.File, Target: builder.Target, Args: builder.Args,
		}
		for _, secret := range builder.Secrets {
			secret.File = folder.relative(secret.File)
			keys.Secrets = append(keys.Secrets, secretKeys(secret))
		}
		for _, agent := range builder.SSH {
			keys.SSH = append(keys.SSH, strings.TrimSuffix(agent.ID+"="+strings.Join(agent.Paths, ","), "="))
		}
		return imageKeys{Name: name, Dockerfile: keys}
	}
	return discovered{target: build.Target{Name: name, Builder: builder}, entry: entry}
}

// relative spells a path as a file in the folder would.
func (b base) relative(path string) string {
	relative, err := filepath.Rel(string(b), path)
	if err != nil || path == "" {
		return path
	}
	relative = filepath.ToSlash(relative)
	if !strings.HasPrefix(relative, ".") {
		return "./" + relative
	}
	return relative
}
