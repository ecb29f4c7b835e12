package engine

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/docker/cli/cli/config"
	"github.com/moby/buildkit/session"
	"github.com/moby/buildkit/session/auth"
	"github.com/moby/buildkit/session/auth/authprovider"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// credentials offers the user's registry logins to a build.
func (e *Engine) credentials() session.Attachable {
	provider := authprovider.NewDockerAuthProvider(authprovider.DockerAuthProviderConfig{
		AuthConfigProvider: authprovider.LoadAuthConfig(e.settings),
	})
	server, isServer := provider.(auth.AuthServer)
	if !isServer {
		return provider
	}
	if err := makeConfigFolder(); err != nil {
		return withoutClientTokens{server}
	}
	return provider
}

func makeConfigFolder() error {
	if !filepath.IsAbs(config.Dir()) {
		return errors.New("there is no home folder")
	}
	return os.MkdirAll(config.Dir(), 0o700)
}

// withoutClientTokens leaves it to the engine to fetch a registry's tokens. To fetch them here, BuildKit keeps a seed
// in Docker's configuration folder, and it fails the build if it cannot make that folder.
type withoutClientTokens struct{ auth.AuthServer }

var errNoClientTokens = status.Error(codes.Unimplemented, "tokens are not fetched by the client")

func (w withoutClientTokens) Register(server *grpc.Server) { auth.RegisterAuthServer(server, w) }

func (withoutClientTokens) GetTokenAuthority(
	context.Context, *auth.GetTokenAuthorityRequest,
) (*auth.GetTokenAuthorityResponse, error) {
	return nil, errNoClientTokens
}

func (withoutClientTokens) VerifyTokenAuthority(
	context.Context, *auth.VerifyTokenAuthorityRequest,
) (*auth.VerifyTokenAuthorityResponse, error) {
	return nil, errNoClientTokens
}
