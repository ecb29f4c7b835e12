package cli

import "strings"

// flagFor pairs each setting that the library's messages name with what a user of the command types for it.
// Where one phrase starts with another, the longer comes first.
var flagFor = []string{
	"`Options.Cluster = ", "`devload load --cluster ",
	"`Options.Registry.Push = ", "`devload load --registry ",
	"choose with Options.Namespace", "choose with -n",
	"set Options.Context to one of", "pass --context with one of",
	"extend the context's deadline", "raise --timeout",
	"set Options.Namespace or Options.AllNamespaces", "pass -n or -A",
	"set Options.Rollout to move", "pass --rollout to move",
	"use Options.Rollout = RolloutSetImage", "use plain --rollout",
	"BuildRequest.As", "--as",
	"BuildRequest.FileOutput", "--file-output",
	"BuildRequest.Tag", "--tag",
	"RegistryUp.Image", "--image",
	"Options.AllowedContexts", "--allow-context",
	"Options.CacheSize", "--cache-size",
	"Options.Cluster", "--cluster",
	"Options.Context", "--context",
	"Options.Kubeconfig", "--kubeconfig",
	"Options.NodeEngine", "--node-engine",
	"Options.Nodes", "--nodes",
	"Options.Offline", "--offline",
	"Options.Pin", "--pin",
	"Options.Registry.CA = PEM", "--registry-ca FILE",
	"Options.Registry.CA", "--registry-ca",
	"Options.Registry.PlainHTTP", "--registry-plain-http",
	"Options.Registry.Pull", "--registry-from-nodes",
	"Options.SSH.User", "--ssh-user",
	"Options.StallTimeout", "--stall-timeout",
	"Options.Via = ViaKind", "--via kind",
	"Options.Via = ViaPod", "--via pod",
	"Options.Via = ViaRegistry", "`devload load --via registry`",
	"Options.Via", "--via",
	"Options.Wasm.Format", "--wasm-format",
	"Options.Wasm.KrustletDataDir", "--krustlet-data-dir",
	"Options.Wasm.RuntimeClass", "--runtime-class",
	"Source.As = NAME", "`devload load --as NAME`",
	"Source.As", "--as",
	"check the manifests' paths", "check --from-manifests",
	"give the build file that", "give --from-build the file that",
	"as from `helm template .`", "as in `helm template . | devload load --from-manifests -`",

	// These phrases stand for a whole command, or for a flag with its value.
	"make a whole build first", "run `devload build --patch=false` first",
	"give it one with Source.As", "give it one with --as NAME",
	"or set Options.File to", "or pass -f",
	"or set Options.File", "or pass -f FILE",
	"a load can give a build", "`devload build --as NAME` gives a build",
	"name an archive's file instead", "pipe an archive in, as in `docker save IMAGE | devload load -`",
	"build it with `Options.Platforms = ", "run `devload build --platform ",
	"load it with `Options.Platforms = ", "`devload load --platform ",
	"with its own Options.Platforms and Options.Nodes", "with `devload build --load --platform OS/ARCH --nodes A,B`",
	"manifests, load the images that they name", "manifests, use `devload load --from-manifests`",
	"and load the images that it built", "and use `devload load --from-build`",
}

// withFlags rewrites a message of the library for a user of the command.
var withFlags = strings.NewReplacer(flagFor...).Replace
