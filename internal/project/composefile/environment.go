package composefile

import (
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/consts"
	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/types"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/spec"
)

// readEnvironment merges the process's variables, the known variables and the folder's .env. The first of these wins.
func readEnvironment(known types.Mapping, folder string) (types.Mapping, error) {
	env := types.NewMapping(os.Environ()).Merge(known)
	fromFiles := types.Mapping{}
	for _, path := range environmentFiles(folder) {
		text, err := yamlfile.ReadProjectText(hostpath.Shorten(path))
		if err != nil {
			return nil, err
		}
		values, err := dotenv.UnmarshalBytesWithLookup(text, env.Clone().Merge(fromFiles).Resolve)
		if err != nil {
			return nil, problem.Config.Errorf("%s: %w", hostpath.Shorten(path), err)
		}
		maps.Copy(fromFiles, values)
	}
	return env.Merge(fromFiles), nil
}

// environmentFiles returns the files that Compose would read variables from. A later file wins.
func environmentFiles(folder string) []string {
	listed := os.Getenv("COMPOSE_ENV_FILES")
	if listed != "" {
		return strings.Split(listed, ",")
	}
	usual := filepath.Join(folder, ".env")
	isDisabled, _ := strconv.ParseBool(os.Getenv(consts.ComposeDisableDefaultEnvFile)) // It is mostly not set.
	// A folder of that name is a Python environment.
	if isDisabled || !spec.MayExist(usual) || hostpath.IsFolder(usual) {
		return nil
	}
	return []string{usual}
}
