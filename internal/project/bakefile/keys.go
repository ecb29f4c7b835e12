package bakefile

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/devload/devload/internal/project/spec"
)

// keys are a target's, as bake prints them.
type keys struct {
	Context       string             `json:"context"`
	Contexts      map[string]string  `json:"contexts"`
	Dockerfile    string             `json:"dockerfile"`
	Inline        string             `json:"dockerfile-inline"`
	Args          map[string]*string `json:"args"`
	Labels        map[string]*string `json:"labels"`
	Tags          []string           `json:"tags"`
	Target        string             `json:"target"`
	Platforms     []string           `json:"platforms"`
	Secrets       []attributes       `json:"secret"`
	SSH           []sshAgent         `json:"ssh"`
	CacheFrom     []attributes       `json:"cache-from"`
	Outputs       []attributes       `json:"output"`
	Pull          bool               `json:"pull"`
	NoCache       bool               `json:"no-cache"`
	NoCacheFilter []string           `json:"no-cache-filter"`
	Network       string             `json:"network"`
	ShmSize       string             `json:"shm-size"`
	Ulimits       []string           `json:"ulimits"`
	ExtraHosts    map[string]string  `json:"extra-hosts"`
	Call          string             `json:"call"`
}

var honouredKeys = []string{
	"args", "cache-from", "call", "context", "contexts", "description", "dockerfile", "dockerfile-inline",
	"extra-hosts", "labels", "network", "no-cache", "no-cache-filter", "output", "platforms", "pull", "secret",
	"shm-size", "ssh", "tags", "target", "ulimits",
}

// attributes are the value of a flag, such as id=token,env=TOKEN. Since version 0.20, buildx prints an object.
type attributes map[string]string

func (a *attributes) UnmarshalJSON(printed []byte) error {
	var line string
	if json.Unmarshal(printed, &line) != nil {
		return json.Unmarshal(printed, (*map[string]string)(a))
	}
	pairs, err := csv.NewReader(strings.NewReader(line)).Read()
	*a = attributes{}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		(*a)[key] = value
	}
	return err
}

// String spells a key without a value by itself, as in the short form of cache-from.
func (a attributes) String() string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(a)) {
		pairs = append(pairs, strings.TrimSuffix(key+"="+a[key], "="))
	}
	return strings.Join(pairs, ",")
}

// sshAgent is ID, or ID=KEY[,KEY].
type sshAgent string

func (s *sshAgent) UnmarshalJSON(printed []byte) error {
	if printed[0] == '"' {
		return json.Unmarshal(printed, (*string)(s))
	}
	var object struct {
		ID    string   `json:"id"`
		Paths []string `json:"paths"`
	}
	err := json.Unmarshal(printed, &object)
	*s = sshAgent(strings.TrimSuffix(object.ID+"="+strings.Join(object.Paths, ","), "="))
	return err
}

var errMakesNoImage = errors.New("it makes no image, so devload leaves it to `docker buildx bake`")

func isImage(output attributes) bool {
	return slices.Contains([]string{"docker", "image", "registry", "oci"}, output["type"])
}

// makesAnImage is false of a target that only checks, or writes files.
func (k keys) makesAnImage() bool {
	return (k.Call == "" || k.Call == "build") && (len(k.Outputs) == 0 || slices.ContainsFunc(k.Outputs, isImage))
}

// names are the tags, or else those of an output.
func (k keys) names() (names []string) {
	written := k.Tags
	for _, output := range k.Outputs {
		if len(written) == 0 && isImage(output) && output["name"] != "" {
			written = strings.Split(output["name"], ",")
		}
	}
	for _, name := range written {
		names = append(names, spec.WithDockersTag(name))
	}
	return names
}

// outputsNotHonoured are what the outputs of an image ask for, beyond its name.
func (k keys) outputsNotHonoured() (settings []string) {
	for _, output := range k.Outputs {
		rest := maps.Clone(output)
		maps.DeleteFunc(rest, func(key, value string) bool {
			return key == "name" || key == "type" && value != "registry" || key == "push" && value == "false"
		})
		if k.makesAnImage() && (len(rest) > 0 || !isImage(output)) {
			settings = append(settings, "the output "+output.String())
		}
	}
	return settings
}

// unescape undoes what bake does so that its output can be read as a bake file again.
var unescape = strings.NewReplacer("$${", "${", "%%{", "%{").Replace

func (k keys) flags() []string {
	var flags []string
	for key, value := range k.Labels {
		if value != nil {
			flags = append(flags, "--label="+key+"="+unescape(*value))
		}
	}
	for host, address := range k.ExtraHosts {
		flags = append(flags, "--add-host="+host+"="+address)
	}
	slices.Sort(flags)
	for _, secret := range k.Secrets {
		flags = append(flags, "--secret="+secret.String())
	}
	for _, from := range k.CacheFrom {
		flags = append(flags, "--cache-from="+from.String())
	}
	flags = appendEach(flags, "--ssh=", k.SSH...)
	flags = appendEach(flags, "--no-cache-filter=", k.NoCacheFilter...)
	flags = appendEach(flags, "--ulimit=", k.Ulimits...)
	flags = appendEach(flags, "--network=", k.Network)
	flags = appendEach(flags, "--shm-size=", k.ShmSize)
	if k.NoCache {
		flags = append(flags, "--no-cache")
	}
	if k.Pull {
		flags = append(flags, "--pull")
	}
	return flags
}

func appendEach[Value ~string](flags []string, start string, values ...Value) []string {
	for _, value := range values {
		if value != "" {
			flags = append(flags, start+string(value))
		}
	}
	return flags
}
