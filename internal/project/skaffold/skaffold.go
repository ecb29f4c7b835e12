// Package skaffold holds skaffold's contracts: its variables, its tags and its file of builds.
package skaffold

import (
	"encoding/json"
	"io"
	"os"
	"regexp"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/pkg/image"
)

// ContextVariable is set for skaffold's hooks.
const ContextVariable = "SKAFFOLD_KUBE_CONTEXT"

// RunsHook reports whether skaffold started this process as a hook.
func RunsHook() bool {
	_, set := os.LookupEnv(ContextVariable)
	return set
}

var idTag = regexp.MustCompile(`^[0-9a-f]{64}$`)

// Built reports whether a name has the tag that skaffold gives an image that it did not push.
func Built(name image.Name) bool { return idTag.MatchString(name.Tag()) }

// Request is what skaffold asks of a custom builder.
type Request struct {
	Image     string
	Push      bool // Otherwise the image must be left in the engine.
	Platforms string
}

// CustomBuild returns the request, if skaffold started this process as a builder.
// IMAGE alone is no sign of that: many Makefiles export it.
func CustomBuild() (Request, bool) {
	request := Request{
		Image:     os.Getenv("IMAGE"),
		Push:      os.Getenv("PUSH_IMAGE") == "true",
		Platforms: os.Getenv("PLATFORMS"),
	}
	return request, request.Image != "" && os.Getenv("PUSH_IMAGE") != "" && os.Getenv("BUILD_CONTEXT") != ""
}

// Build is an entry of `skaffold build --file-output`.
type Build struct {
	ImageName string `json:"imageName" yaml:"imageName"`
	Tag       string `json:"tag" yaml:"tag"`
}

type buildFile struct {
	Builds []Build `json:"builds" yaml:"builds"`
}

// ReadBuilds reads such a file.
func ReadBuilds(name string, from io.Reader) ([]Build, error) {
	documents, err := yamlfile.Read(name, from, yamlfile.MaxSize)
	if err != nil {
		return nil, err
	}
	if len(documents) != 1 || yamlfile.Child(documents[0].Root, "builds").Kind == 0 {
		return nil, problem.Config.Errorf(
			"%s has no \"builds\"; give --from-build the file that `skaffold build --file-output` writes", name)
	}
	file, err := yamlfile.Decode[buildFile](documents[0])
	return file.Builds, err
}

// EncodeBuilds makes such a file, for `skaffold deploy --build-artifacts`.
func EncodeBuilds(builds []Build) ([]byte, error) { return json.Marshal(buildFile{Builds: builds}) }
