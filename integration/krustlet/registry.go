package krustlet

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
)

// The header offers more than layerDigests takes.
const accept = dockerManifestType +
	",application/vnd.docker.distribution.manifest.list.v2+json" +
	",application/vnd.oci.image.manifest.v1+json"

type registryClient struct {
	http     *http.Client
	insecure []string
	tokens   map[string]string // One for each host, whatever its scope, and for ever.
}

func newRegistryClient(settings Settings) (*registryClient, error) {
	trust := &tls.Config{}
	if settings.TrustFile != "" {
		certificates, err := os.ReadFile(settings.TrustFile)
		if err != nil {
			return nil, err
		}
		trust.RootCAs = x509.NewCertPool()
		if !trust.RootCAs.AppendCertsFromPEM(certificates) {
			return nil, fmt.Errorf("%s holds no certificate", settings.TrustFile)
		}
	}
	transport := &http.Transport{TLSClientConfig: trust, DisableCompression: true, DisableKeepAlives: true}
	return &registryClient{&http.Client{Transport: transport}, settings.InsecureRegistries, map[string]string{}}, nil
}

// pull downloads every layer and keeps the first.
func (c *registryClient) pull(
	ctx context.Context, image name, login Request,
) (module []byte, digest string, err error) {
	manifest, digest, err := c.manifest(ctx, image, login)
	if err != nil {
		return nil, "", err
	}
	layers, err := layerDigests(manifest)
	if err != nil {
		return nil, "", err
	}
	for i, layer := range layers {
		// Krustlet checks neither the status nor the digest.
		blob, err := c.getFrom(ctx, image, "/blobs/"+layer)
		if err != nil {
			return nil, "", err
		}
		if i == 0 {
			module = blob.body
		}
	}
	return module, digest, nil
}

func (c *registryClient) manifest(
	ctx context.Context, image name, login Request,
) (body []byte, digest string, err error) {
	if err := c.authenticate(ctx, image, login); err != nil {
		return nil, "", err
	}
	got, err := c.getFrom(ctx, image, "/manifests/"+cmp.Or(image.digest, image.tagOrLatest()))
	if err != nil {
		return nil, "", err
	}
	if got.status != http.StatusOK {
		return nil, "", fmt.Errorf("get the manifest: status %d: %s", got.status, got.body)
	}
	digest = got.header.Get("Docker-Content-Digest")
	if digest == "" {
		return nil, "", errors.New("the registry did not return a digest header")
	}
	return got.body, digest, nil
}

var challengeField = regexp.MustCompile(`(\w+)="([^"]*)"`)

// authenticate answers only a Bearer challenge, and only one on /v2/.
func (c *registryClient) authenticate(ctx context.Context, image name, login Request) error {
	if _, ok := c.tokens[image.host()]; ok {
		return nil
	}
	ping, err := c.get(ctx, c.base(image), http.Header{})
	if err != nil {
		return err
	}
	challenge, ok := strings.CutPrefix(ping.header.Get("WWW-Authenticate"), "Bearer ")
	if !ok {
		return nil
	}
	realm, query := "", url.Values{"scope": {"repository:" + image.repository + ":pull"}}
	for _, field := range challengeField.FindAllStringSubmatch(challenge, -1) {
		switch field[1] {
		case "realm":
			realm = field[2]
		case "service":
			query.Set("service", field[2])
		}
	}
	header := http.Header{}
	if login.Username != "" {
		encoded := base64.StdEncoding.EncodeToString([]byte(login.Username + ":" + login.Password))
		header.Set("Authorization", "Basic "+encoded)
	}
	got, err := c.get(ctx, realm+"?"+query.Encode(), header)
	if err != nil {
		return err
	}
	var grant struct {
		Token       string `json:"token"`
		AccessToken string `json:"access_token"`
	}
	if got.status != http.StatusOK || json.Unmarshal(got.body, &grant) != nil || grant.Token+grant.AccessToken == "" {
		return fmt.Errorf("failed to authenticate: %s", got.body)
	}
	c.tokens[image.host()] = cmp.Or(grant.Token, grant.AccessToken)
	return nil
}

func (c *registryClient) base(image name) string {
	if slices.Contains(c.insecure, image.host()) {
		return "http://" + image.host() + "/v2/"
	}
	return "https://" + image.host() + "/v2/"
}

func (c *registryClient) getFrom(ctx context.Context, image name, path string) (answer, error) {
	header := http.Header{"Accept": {accept}}
	if token, ok := c.tokens[image.host()]; ok {
		header.Set("Authorization", "Bearer "+token)
	}
	return c.get(ctx, c.base(image)+image.repository+path, header)
}

type answer struct {
	status int
	header http.Header
	body   []byte
}

func (c *registryClient) get(ctx context.Context, address string, header http.Header) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return answer{}, err
	}
	request.Header = header
	response, err := c.http.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, body}, err
}
