package krustlet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// Settings are those that krustlet reads once, when it starts.
type Settings struct {
	DataDir            string
	InsecureRegistries []string // Reached by HTTP, when HOST:PORT matches exactly.
	TrustFile          string   // PEM certificates, as in SSL_CERT_FILE. Empty means the system's.
}

// Request is what one container of a pod asks for.
type Request struct {
	Image    string            `json:"image"`
	Policy   corev1.PullPolicy `json:"policy,omitempty"`   // Empty means that the tag decides.
	Username string            `json:"username,omitempty"` // Empty means anonymous.
	Password string            `json:"password,omitempty"`
}

// Fetcher gets modules for one run of krustlet. Calls may overlap.
type Fetcher interface {
	Fetch(ctx context.Context, request Request) ([]byte, error)
}

// Store is the replica's Fetcher.
type Store struct {
	root string

	mu     sync.Mutex
	client *registryClient
}

// NewStore writes nothing until a module is pulled.
func NewStore(settings Settings) (*Store, error) {
	client, err := newRegistryClient(settings)
	if err != nil {
		return nil, err
	}
	return &Store{root: filepath.Join(settings.DataDir, ".oci", "modules"), client: client}, nil
}

// Fetch reads the module from the data folder, after a pull if the policy calls for one.
func (s *Store) Fetch(ctx context.Context, request Request) ([]byte, error) {
	image, err := parseName(request.Image)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	folder := filepath.Join(s.root, image.registry, image.repository, image.tagOrLatest())
	moduleFile, digestFile := filepath.Join(folder, "module.wasm"), filepath.Join(folder, "digest.txt")

	var pull bool
	switch policy := cmp.Or(request.Policy, image.defaultPolicy()); policy {
	case corev1.PullNever:
	case corev1.PullIfNotPresent:
		_, err := os.Stat(moduleFile)
		pull = err != nil
	case corev1.PullAlways:
		_, digest, err := s.client.manifest(ctx, image, request)
		if err != nil {
			return nil, err
		}
		stored, err := os.ReadFile(digestFile)
		pull = err != nil || string(stored) != digest
	default:
		return nil, fmt.Errorf("unrecognized pull policy %s", policy)
	}
	if pull {
		module, digest, err := s.client.pull(ctx, image, request)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(os.MkdirAll(folder, 0o755), os.WriteFile(moduleFile, module, 0o644)); err != nil {
			return nil, err
		}
		if err := os.WriteFile(digestFile, []byte(digest), 0o644); err != nil {
			return nil, err
		}
	}
	module, err := os.ReadFile(moduleFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("image ref %s not available locally", request.Image)
	}
	return module, err
}
