package engine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/config/configfile"
	dockercontext "github.com/docker/cli/cli/context"
	"github.com/docker/cli/cli/context/docker"
	"github.com/docker/cli/cli/context/store"
	"github.com/moby/moby/client"
)

const defaultContext = "default"

var passwordInAddress = regexp.MustCompile(`^(ssh|tcp|https?)://[^/@]*:.*@`)

// endpoint chooses the engine as the docker command does. It does not use that
// command's own package for it, which would bring in its whole telemetry stack.
func endpoint(settings *configfile.ConfigFile, choice string) (host string, options []client.Opt, err error) {
	chosen, err := chooseEndpoint(settings, choice)
	if err != nil {
		return "", nil, err
	}
	// No engine takes a password this way, and every later message would repeat it.
	if passwordInAddress.MatchString(chosen.Host) {
		return "", nil, errors.New("the engine's address cannot hold a password; " +
			"take it out of DOCKER_HOST, --node-engine or the Docker context")
	}
	options, err = chosen.ClientOpts()
	if err != nil {
		return "", nil, unusableHost(chosen.Host, err)
	}
	return chosen.Host, options, nil
}

func unusableHost(host string, err error) error {
	return fmt.Errorf("use the Docker engine at %q: %w; check DOCKER_HOST and `docker context ls`", host, err)
}

// chooseEndpoint takes the choice, which is an address or a Docker context's name, before the environment.
func chooseEndpoint(settings *configfile.ConfigFile, choice string) (docker.Endpoint, error) {
	environmentHost := os.Getenv(client.EnvOverrideHost)
	switch {
	case strings.Contains(choice, "://"):
		return hostEndpoint(choice)
	case choice != "":
		return contextEndpoint(choice)
	case environmentHost != "":
		return hostEndpoint(environmentHost)
	}
	return contextEndpoint(currentContext(settings))
}

func currentContext(settings *configfile.ConfigFile) string {
	return cmp.Or(os.Getenv("DOCKER_CONTEXT"), settings.CurrentContext, defaultContext)
}

// OwnBuilder is buildx's name for the BuildKit within the user's engine, which alone sees the engine's images.
func (e *Engine) OwnBuilder() string {
	if os.Getenv(client.EnvOverrideHost) != "" {
		return defaultContext
	}
	return currentContext(e.settings)
}

func hostEndpoint(host string) (docker.Endpoint, error) {
	data, skipVerify, err := tlsFromEnvironment()
	if err != nil {
		return docker.Endpoint{}, fmt.Errorf("read the engine's TLS files: %w; check DOCKER_CERT_PATH", err)
	}
	meta := docker.EndpointMeta{Host: host, SkipTLSVerify: skipVerify}
	return docker.Endpoint{EndpointMeta: meta, TLSData: data}, nil
}

func contextEndpoint(name string) (docker.Endpoint, error) {
	if name == defaultContext {
		return hostEndpoint(client.DefaultDockerHost)
	}
	stored, err := storedEndpoint(name)
	if err != nil {
		return stored, fmt.Errorf("read Docker context %q: %w; choose another with `docker context use`", name, err)
	}
	return stored, nil
}

func storedEndpoint(name string) (docker.Endpoint, error) {
	endpointType := store.EndpointTypeGetter(docker.DockerEndpoint, func() any { return &docker.EndpointMeta{} })
	contexts := store.New(config.ContextStoreDir(), store.NewConfig(nil, endpointType))
	metadata, err := contexts.GetMetadata(name)
	if err != nil {
		return docker.Endpoint{}, err
	}
	meta, err := docker.EndpointFromContext(metadata)
	if err != nil {
		return docker.Endpoint{}, err
	}
	return docker.WithTLSData(contexts, name, meta)
}

func tlsFromEnvironment() (data *dockercontext.TLSData, skipVerify bool, err error) {
	verify := os.Getenv(client.EnvTLSVerify) != ""
	if !verify && os.Getenv("DOCKER_TLS") == "" {
		return nil, false, nil
	}
	ifPresent := func(name string) string {
		path := cmp.Or(os.Getenv(client.EnvOverrideCertPath), config.Dir()) + string(os.PathSeparator) + name
		if _, err := os.Stat(path); err != nil {
			return ""
		}
		return path
	}
	data, err = dockercontext.TLSDataFromFiles(ifPresent("ca.pem"), ifPresent("cert.pem"), ifPresent("key.pem"))
	return data, !verify, err
}
