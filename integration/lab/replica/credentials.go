//go:build linux

package replica

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"time"
)

// credentials are a new CA and one certificate, for the API server and all its clients, in PEM.
type credentials struct{ ca, certificate, key []byte }

func newCredentials(server string) (credentials, error) {
	caKey, caErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(caErr, keyErr); err != nil {
		return credentials{}, err
	}
	from, until := time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	authority := &x509.Certificate{
		Subject: pkix.Name{CommonName: "replica-ca"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	admin := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}},
		NotBefore:   from,
		NotAfter:    until,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		IPAddresses: []net.IP{net.ParseIP(server), net.IPv4(127, 0, 0, 1)},
	}
	caDER, caErr := x509.CreateCertificate(rand.Reader, authority, authority, caKey.Public(), caKey)
	adminDER, adminErr := x509.CreateCertificate(rand.Reader, admin, authority, key.Public(), caKey)
	keyDER, keyErr := x509.MarshalECPrivateKey(key)
	encode := func(kind string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}) }
	return credentials{
		ca:          encode("CERTIFICATE", caDER),
		certificate: encode("CERTIFICATE", adminDER),
		key:         encode("EC PRIVATE KEY", keyDER),
	}, errors.Join(caErr, adminErr, keyErr)
}
