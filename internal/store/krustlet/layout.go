package krustlet

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
)

const (
	// configFile is in the home folder, wherever the data is.
	configFile = ".krustlet/config/config.json"
	// certificateFile is made in the data folder. A ~/.krustlet with only other settings is not that folder.
	certificateFile = "config/krustlet.crt"

	moduleStore = ".oci/modules"
	moduleFile  = "module.wasm"
	digestFile  = "digest.txt"
)

// dataFolder follows krustlet's own order: its flag, its variable, its file. Empty means the default.
func dataFolder(flag, variable string, config []byte) string {
	var settings struct {
		DataDir string `json:"dataDir"`
	}
	_ = json.Unmarshal(config, &settings) // There need be no file.
	return cmp.Or(flag, variable, settings.DataDir)
}

func errNoData(folder string) error {
	return fmt.Errorf("krustlet's data is not in %s; pass its --data-dir as --krustlet-data-dir", folder)
}

// foldersOf returns where krustlet looks for a name. It does not normalise names, so each spelling has a folder.
func foldersOf(name string, spellings []string) ([]string, error) {
	colon := strings.LastIndexByte(name, ':')
	if colon < 0 || strings.Contains(name, "@") {
		return nil, errors.New("krustlet's store does not tell digests apart; " +
			"give the image a tag with `devload load --as NAME`")
	}
	repository, tag := name[:colon], name[colon+1:]
	var folders []string
	for _, spelling := range append([]string{repository}, spellings...) {
		folder := spelling + "/" + tag
		if !fs.ValidPath(folder) || strings.Contains(folder, `\`) {
			return nil, fmt.Errorf("the name %q would lead out of krustlet's store", name)
		}
		folders = append(folders, folder)
	}
	slices.Sort(folders)
	return slices.Compact(folders), nil
}

// nameOf returns the full name that leads to a folder, or nothing if none does.
func nameOf(folder string) string {
	named, err := reference.ParseDockerRef(path.Dir(folder) + ":" + path.Base(folder))
	if err != nil {
		return ""
	}
	return named.String()
}

// draftIn names the file that a module is written to before it is renamed into place.
func draftIn(folder string) string { return path.Join(folder, ".devload-"+rand.Text()) }
