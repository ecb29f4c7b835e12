package bakefile

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/devload/devload/internal/project/spec"
)

// keys are the settings of a target, as bake prints them.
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

// honouredKeys returns the keys that devload reads of a target, and description, which has no effect on a build.
func honouredKeys() []string {
	names := []string{"description"}
	for field := range reflect.TypeFor[keys]().Fields() {
		names = append(names, field.Tag.Get("json"))
	}
	return names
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

// makesAnImage is false for a target that only checks, or writes files.
func (k keys) makesAnImage() bool {
	return (k.Call == "" || k.Call == "build") && (len(k.Outputs) == 0 || slices.ContainsFunc(k.Outputs, isImage))
}

// names returns the target's tags, or else the names in one of its outputs.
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
	var flags spec.Flags
	for key, value := range k.Labels {
		if value != nil {
			flags.Add("label", key+"="+unescape(*value))
		}
	}
	for host, address := range k.ExtraHosts {
		flags.Add("add-host", host+"="+address)
	}
	slices.Sort(flags)
	for _, secret := range k.Secrets {
		flags.Add("secret", secret.String())
	}
	for _, from := range k.CacheFrom {
		flags.Add("cache-from", from.String())
	}
	for _, agent := range k.SSH {
		flags.Add("ssh", string(agent))
	}
	flags.Add("no-cache-filter", k.NoCacheFilter...)
	flags.Add("ulimit", k.Ulimits...)
	flags.Add("network", k.Network)
	flags.Add("shm-size", k.ShmSize)
	flags.AddIf("no-cache", k.NoCache)
	flags.AddIf("pull", k.Pull)
	return flags
}
