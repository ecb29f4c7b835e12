package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/config/configfile"
	"github.com/docker/cli/cli/config/credentials"
	"github.com/docker/cli/cli/config/types"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// docs/registry.md promises podman's logins beside Docker's, and a time limit on credential helpers.
// go-containerregistry's keychain ignores podman wherever Docker has a configuration, and cannot interrupt a helper.
// oras-go's store waits for a helper's child processes even after its context has ended.

// lazyLogin looks for credentials only once the registry has answered, so an outage never waits for a helper.
type lazyLogin func() authn.AuthConfig

func (l lazyLogin) Authorization() (*authn.AuthConfig, error) { return new(l()), nil }

// findLogin returns the first login that Docker or podman has for a repository.
// If there is none, it returns the zero value, and an error if a file or a credential helper could not be read.
func findLogin(ctx context.Context, repository name.Repository) (authn.AuthConfig, error) {
	keys := loginKeys(repository)
	// An empty configuration has only the logins of DOCKER_AUTH_CONFIG.
	stored, _ := configfile.New("").GetAuthConfig(repository.RegistryStr())
	var failures []error
	for _, file := range loginFiles() {
		if loginOf(stored) != (authn.AuthConfig{}) {
			break
		}
		var err error
		stored, err = loginInFile(ctx, file, keys)
		failures = append(failures, err)
	}
	if login := loginOf(stored); login != (authn.AuthConfig{}) {
		return login, nil
	}
	return authn.AuthConfig{}, cmp.Or(failures...)
}

func loginOf(stored types.AuthConfig) authn.AuthConfig {
	return authn.AuthConfig{
		Username: stored.Username, Password: stored.Password,
		IdentityToken: stored.IdentityToken, RegistryToken: stored.RegistryToken,
	}
}

// keys are the names under which a repository's login may be stored.
type keys struct {
	server string // What Docker calls the registry.
	// scopes are the repository, each namespace above it, and the host. podman can store a login for each.
	scopes []string
}

func loginKeys(repository name.Repository) keys {
	host := repository.RegistryStr()
	found := keys{server: host}
	if host == name.DefaultRegistry {
		host, found.server = dockerHub, authn.DefaultAuthKey
	}
	for scope := path.Join(host, repository.RepositoryStr()); scope != "."; scope = path.Dir(scope) {
		found.scopes = append(found.scopes, scope)
	}
	return found
}

func loginInFile(ctx context.Context, file string, keys keys) (types.AuthConfig, error) {
	opened, err := os.Open(file)
	if errors.Is(err, fs.ErrNotExist) {
		return types.AuthConfig{}, nil
	}
	if err != nil {
		return types.AuthConfig{}, err
	}
	defer opened.Close()
	settings, err := config.LoadFromReader(opened)
	if err != nil {
		// The parser's message is left out, since it may quote a password.
		return types.AuthConfig{}, fmt.Errorf("%s is not a valid file of logins", file)
	}
	host := keys.scopes[len(keys.scopes)-1]
	helper, isOwn := settings.CredentialHelpers[keys.server]
	if !isOwn {
		helper = cmp.Or(settings.CredentialHelpers[host], settings.CredentialsStore)
	}
	if helper != "" {
		return askHelper(ctx, helper, keys.server)
	}
	for _, key := range append(slices.Clone(keys.scopes), keys.server) {
		if stored, found := settings.AuthConfigs[key]; found {
			return stored, nil
		}
	}
	// Old versions of Docker wrote a URL as the key.
	for _, key := range slices.Sorted(maps.Keys(settings.AuthConfigs)) {
		if strings.Contains(key, "://") && credentials.ConvertToHostname(key) == host {
			return settings.AuthConfigs[key], nil
		}
	}
	return types.AuthConfig{}, nil
}

// loginFiles returns Docker's file, and then podman's in the order of containers-auth.json(5).
func loginFiles() []string {
	runtimeFile := within(os.Getenv("XDG_RUNTIME_DIR"), "containers", "auth.json")
	if runtimeFile == "" && runtime.GOOS == "linux" {
		runtimeFile = fmt.Sprintf("/run/containers/%d/auth.json", os.Getuid())
	}
	return withoutEmpty(
		within(dockerFolder(), config.ConfigFileName),
		cmp.Or(os.Getenv("REGISTRY_AUTH_FILE"), runtimeFile),
		within(configHome(), "containers", "auth.json"),
	)
}

func dockerFolder() string { return cmp.Or(os.Getenv(config.EnvOverrideConfigDir), inHome(".docker")) }

// configHome is the same on every system, since podman does not follow macOS's or Windows' convention.
func configHome() string { return cmp.Or(os.Getenv("XDG_CONFIG_HOME"), inHome(".config")) }

func inHome(folder string) string {
	home, _ := os.UserHomeDir() // A user with no home has no such folder.
	return within(home, folder)
}

// within joins a path. It returns "" if the folder is unknown, so that the path never becomes a relative one.
func within(folder string, parts ...string) string {
	if folder == "" {
		return ""
	}
	return filepath.Join(folder, filepath.Join(parts...))
}

func withoutEmpty(paths ...string) []string {
	return slices.DeleteFunc(paths, func(each string) bool { return each == "" })
}
