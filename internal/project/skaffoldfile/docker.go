package skaffoldfile

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
)

type dockerKeys struct {
	Dockerfile string             `yaml:"dockerfile"`
	Target     string             `yaml:"target"`
	BuildArgs  map[string]*string `yaml:"buildArgs"`
	Network    string             `yaml:"network"`
	AddHost    []string           `yaml:"addHost"`
	CacheFrom  []string           `yaml:"cacheFrom"`
	CliFlags   []string           `yaml:"cliFlags"`
	PullParent bool               `yaml:"pullParent"`
	NoCache    bool               `yaml:"noCache"`
	SSH        string             `yaml:"ssh"`
	Secrets    []struct {
		ID  string `yaml:"id"`
		Src string `yaml:"src"`
		Env string `yaml:"env"`
	} `yaml:"secrets"`
}

func (a *artifact) docker(t *templates, aliases map[string]string) *build.Dockerfile {
	keys := a.keys.Docker
	builder := a.dockerfile(a.context, a.findDockerfile(keys.Dockerfile), aliases)
	builder.Target = keys.Target
	maps.Copy(builder.Args, t.expandMap("the build argument", keys.BuildArgs))
	builder.Flags = append(t.expandAll("one of cliFlags", keys.CliFlags), keys.flags()...)
	for _, secret := range keys.Secrets {
		builder.Secrets = append(builder.Secrets, a.secret(secret.ID, secret.Src, secret.Env))
	}
	for entry := range strings.FieldsSeq(keys.SSH) {
		builder.SSH = append(builder.SSH, spec.ParseSSH(a.workDir, entry))
	}
	return builder
}

func (k dockerKeys) flags() []string {
	var flags spec.Flags
	flags.Add("add-host", k.AddHost...)
	flags.Add("cache-from", k.CacheFrom...)
	// BuildKit has no network called bridge: that is its default.
	if network := strings.ToLower(k.Network); network != "bridge" {
		flags.Add("network", network)
	}
	flags.AddIf("no-cache", k.NoCache)
	flags.AddIf("pull", k.PullParent)
	return flags
}

// dockerfile returns a builder with the arguments that skaffold adds. Like skaffold, it leaves out any argument
// that the Dockerfile does not mention.
func (a *artifact) dockerfile(context, file string, aliases map[string]string) *build.Dockerfile {
	args := map[string]string{"SKAFFOLD_RUN_MODE": string(a.mode)}
	maps.Copy(args, aliases)
	text, _ := os.ReadFile(hostpath.Resolve(context, cmp.Or(file, spec.DockerfileIn(context)))) // The build reports it.
	maps.DeleteFunc(args, func(name, _ string) bool { return !strings.Contains(string(text), name) })
	return &build.Dockerfile{Context: context, File: file, Args: args, Dir: a.workDir, Env: a.env.fromFile}
}

// findDockerfile falls back to the working folder, where several artifacts may share one file.
func (a *artifact) findDockerfile(written string) string {
	name := cmp.Or(written, "Dockerfile")
	shared := hostpath.Resolve(a.workDir, name)
	switch {
	case spec.MayExist(hostpath.Resolve(a.context, name)):
		return written
	case written == "" && spec.DockerfileIn(a.context) != "":
		return filepath.Base(spec.DockerfileIn(a.context))
	case spec.MayExist(shared):
		return shared
	}
	return written
}

// secret resolves a secret as buildx does: an ID by itself names a variable, or else a file.
func (a *artifact) secret(id, file, variable string) build.Secret {
	_, isVariable := a.env.lookup(id)
	switch {
	case variable != "":
		return build.Secret{ID: id, Env: variable}
	case file == "" && isVariable:
		return build.Secret{ID: id, Env: id}
	}
	return build.Secret{ID: id, File: hostpath.Expand(a.workDir, cmp.Or(file, id))}
}

type kanikoKeys struct {
	Dockerfile     string             `yaml:"dockerfile"`
	Target         string             `yaml:"target"`
	BuildArgs      map[string]*string `yaml:"buildArgs"`
	Label          map[string]*string `yaml:"label"`
	ContextSubPath string             `yaml:"contextSubPath"`
}

func (a *artifact) kaniko(t *templates, aliases map[string]string) *build.Dockerfile {
	keys := a.keys.Kaniko
	builder := a.dockerfile(filepath.Join(a.context, keys.ContextSubPath), keys.Dockerfile, aliases)
	builder.Target = keys.Target
	maps.Copy(builder.Args, t.expandMap("the build argument", keys.BuildArgs))
	labels := t.expandMap("the label", keys.Label)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		builder.Flags = append(builder.Flags, "--label="+key+"="+labels[key])
	}
	return builder
}
