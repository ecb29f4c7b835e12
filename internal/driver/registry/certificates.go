package registry

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// certificates are what Docker and podman keep for one registry in their certs.d folders.
type certificates struct {
	authorities []byte // As PEM.
	client      []tls.Certificate
	// err is about a file that could not be used. It matters only if the registry then cannot be read.
	err error
}

// certificateFolders returns the folders that may hold a certs.d: Docker Desktop's, then rootless Docker's and
// podman's, and then the system's.
func certificateFolders() []string {
	folders := []string{dockerFolder(), within(configHome(), "docker"), within(configHome(), "containers")}
	if runtime.GOOS == "windows" {
		return withoutEmpty(append(folders, within(os.Getenv("ProgramData"), "docker"))...)
	}
	return withoutEmpty(append(folders, "/etc/docker", "/etc/containers")...)
}

func certificatesFor(host string) (found certificates) {
	if runtime.GOOS == "windows" {
		host = strings.ReplaceAll(host, ":", "") // Docker does the same, since Windows allows no colon in a file name.
	}
	for _, parent := range certificateFolders() {
		folder := filepath.Join(parent, "certs.d", host)
		files, _ := os.ReadDir(folder) // Most registries have none.
		for _, file := range files {
			path := filepath.Join(folder, file.Name())
			if err := found.add(path); err != nil {
				found.err = fmt.Errorf("%s cannot be used: %w", path, err)
			}
		}
	}
	return found
}

func (c *certificates) add(path string) error {
	switch filepath.Ext(path) {
	case ".crt":
		authority, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if !x509.NewCertPool().AppendCertsFromPEM(authority) {
			return errors.New("it holds no certificate as PEM")
		}
		c.authorities = append(append(c.authorities, authority...), '\n')
	case ".cert":
		pair, err := tls.LoadX509KeyPair(path, strings.TrimSuffix(path, ".cert")+".key")
		if err != nil {
			return err
		}
		c.client = append(c.client, pair)
	}
	return nil
}
