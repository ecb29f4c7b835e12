package skaffoldfile

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/spec"
)

// A key that no struct has a field for gets a warning, unless this file lists it. The lists include the keys of
// skaffold's older versions. ../testdata/skaffold.irrelevant gives the reason for each key that is passed over.

// notHonoured warns of each key that devload does not read, at any depth.
func notHonoured[Keys any](part yamlfile.Document) []string {
	return part.NotHonoured(yamlfile.Unread[Keys](part)...)
}

// configKeys is a config without its builds.
type configKeys struct {
	Metadata  metadataKeys `yaml:"metadata"`
	Deploy    deployKeys   `yaml:"deploy"`
	Manifests manifestKeys `yaml:"manifests"`
	Profiles  []profile    `yaml:"profiles"`
}

type metadataKeys struct{}

// loopKeys change what `skaffold dev` does after a build. `skaffold build` passes over them too.
var loopKeys = []string{
	"cloudrun", "docker", "hooks", "logs", "resourceSelector", "statusCheck", "statusCheckDeadlineSeconds", "test",
	"tolerateFailuresUntilDeadline",
}

func (r *reader) warnOfUnread(own config) {
	keys := yamlfile.Unread[configKeys](own.Document)
	if r.options.Purpose != spec.ToDevelop {
		keys = slices.DeleteFunc(keys, func(key *yaml.Node) bool { return slices.Contains(loopKeys, key.Value) })
	}
	r.warn(own.NotHonoured(keys...)...)
}

// warnings returns the warnings about a config's build section. Each of the config's images gets them.
func (k buildKeys) warnings(section yamlfile.Document) []string {
	warnings := notHonoured[buildKeys](section)
	if isNested() {
		return warnings // Whoever runs the command tags and pushes the image.
	}
	warn := func(part yamlfile.Document, text string) {
		if !part.IsEmpty() {
			warnings = append(warnings, fmt.Sprintf("%s: devload does not honour %s", part.Place(part.Root), text))
		}
	}
	warn(section.Child("tagPolicy"), "tagPolicy; an image with no tag of its own gets the tag dev")
	warn(section.Child("insecureRegistries"), "insecureRegistries; list them in your engine's settings")
	if k.Local.Push {
		warn(section.Child("local", "push"), "push; it puts the images on the nodes instead")
	}
	return warnings
}

func (configKeys) OtherKeys() []string {
	return []string{"apiVersion", "build", "customActions", "kind", "portForward", "requires", "verify"}
}

func (metadataKeys) OtherKeys() []string { return []string{"annotations", "labels", "name"} }

func (buildKeys) OtherKeys() []string {
	return []string{"artifacts", "insecureRegistries", "tagPolicy"}
}

func (localKeys) OtherKeys() []string {
	return []string{"skipPush", "tryImportMissing", "useBuildkit", "useDockerCLI"}
}

func (artifactKeys) OtherKeys() []string {
	return append([]string{"runtimeType", "sync"}, foreignBuilders...)
}

// OtherKeys concern kaniko's own pod, its cache, its logs or its pushes.
func (kanikoKeys) OtherKeys() []string {
	return []string{
		"buildContext", "buildContextCompressionLevel", "cache", "cleanup", "copyMaxRetries", "copyTimeout", "force",
		"image", "imageFSExtractRetry", "imagePullSecret", "initImage", "insecure", "logFormat", "logTimestamp",
		"noPush", "pushRetry", "skipTLS", "skipUnusedStages", "snapshotMode", "useNewRun", "verbosity",
	}
}

func (dockerfileDependency) OtherKeys() []string { return []string{"buildArgs"} }

func (manifestKeys) OtherKeys() []string {
	return []string{"hooks", "output", "transform", "validate"}
}

func (applierKeys) OtherKeys() []string {
	return []string{"buildArgs", "manifests", "path", "paths", "remoteManifests"}
}

func (kubectlFlags) OtherKeys() []string { return []string{"delete", "disableValidation"} }

// OtherKeys includes namespace, which is for kpt's inventory and not for the workloads.
func (kptKeys) OtherKeys() []string {
	return []string{
		"applyDir", "applyFlags", "dir", "false", "flags", "fn", "force", "inventoryID", "live", "name", "namespace",
	}
}

func (helmKeys) OtherKeys() []string { return []string{"concurrency"} }

func (helmFlags) OtherKeys() []string { return []string{"depBuild", "template", "upgrade"} }

func (releaseKeys) OtherKeys() []string {
	return []string{
		"chartPath", "createNamespace", "dependsOn", "imageStrategy", "name", "overrides", "packaged", "recreatePods",
		"remote", "repo", "setFiles", "setValues", "skipBuildDependencies", "skipTests", "upgradeOnChange",
		"useHelmSecrets", "values", "valuesFilePath", "valuesFiles", "version", "wait",
	}
}
