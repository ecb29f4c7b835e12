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

var password = regexp.MustCompile(`^(ssh|tcp|https?)://[^/@]*:.*@`)

// endpoint chooses the engine as the docker command does. It does not use that
// command's own package for it, which would bring in its whole telemetry stack.
func endpoint(settings *configfile.ConfigFile, choice string) (host string, options []client.Opt, err error) {
	chosen := docker.Endpoint{EndpointMeta: docker.EndpointMeta{Host: os.Getenv(client.EnvOverrideHost)}}
	name := cmp.Or(os.Getenv("DOCKER_CONTEXT"), settings.CurrentContext, defaultContext)
	if strings.Contains(choice, "://") {
		chosen.Host = choice
	} else if choice != "" {
		chosen.Host, name = "", choice
	}
	if chosen.Host == "" && name != defaultContext {
		if chosen, err = storedEndpoint(name); err != nil {
			return "", nil, fmt.Errorf("read Docker context %q: %w; choose another with `docker context use`", name, err)
		}
	} else {
		chosen.Host = cmp.Or(chosen.Host, client.DefaultDockerHost)
		if chosen.TLSData, chosen.SkipTLSVerify, err = tlsFromEnvironment(); err != nil {
			return "", nil, fmt.Errorf("read the engine's TLS files: %w; check DOCKER_CERT_PATH", err)
		}
	}
	// No engine takes a password this way, and every later message would repeat it.
	if password.MatchString(chosen.Host) {
		return "", nil, errors.New("the engine's address cannot hold a password; take it out of DOCKER_HOST, --node-engine or the Docker context")
	}
	options, err = chosen.ClientOpts()
	if err != nil {
		return "", nil, fmt.Errorf("use the Docker engine at %q: %w; check DOCKER_HOST and `docker context ls`", chosen.Host, err)
	}
	return chosen.Host, options, nil
}

func storedEndpoint(name string) (docker.Endpoint, error) {
	contexts := store.New(config.ContextStoreDir(), store.NewConfig(nil,
		store.EndpointTypeGetter(docker.DockerEndpoint, func() any { return &docker.EndpointMeta{} })))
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
