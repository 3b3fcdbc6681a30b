package otlp

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/lintel/lintel/internal/export/journal"
)

// tlsFiles holds paths, and for errors the settings that gave them.
type tlsFiles struct {
	authority, certificate, key        string
	authorityOrigin, certificateOrigin string
}

func (env *environment) readTLS(s *Signal) {
	authority, certificate, key := env.variable(s, "CERTIFICATE"), env.variable(s, "CLIENT_CERTIFICATE"), env.variable(s, "CLIENT_KEY")
	s.tls = tlsFiles{env.text(authority), env.text(certificate), env.text(key), env.origin(authority), env.origin(certificate)}
	for _, name := range []string{authority, certificate} {
		if env.isSet(name) && s.Endpoint != nil && s.Endpoint.Scheme == "http" {
			env.complain(name, "set, but the endpoint has no TLS; use https://")
		}
	}
	switch {
	case env.isSet(certificate) && !env.isSet(key):
		env.complain(certificate, "set, but the client's key is not")
	case env.isSet(key) && !env.isSet(certificate):
		env.complain(key, "set, but the client's certificate is not")
	}
}

// loadThrough gives up on a filesystem that hangs.
func (f tlsFiles) loadThrough(gate *journal.Gate) (*tls.Config, error) {
	if f.authority == "" && f.certificate == "" {
		return f.load()
	}
	var config *tls.Config
	err := gate.Do(func() (err error) {
		config, err = f.load()
		return err
	}, nil)
	if errors.Is(err, journal.ErrStalled) {
		return nil, fmt.Errorf("read the TLS files: %w", err)
	}
	return config, err
}

func (f tlsFiles) load() (*tls.Config, error) {
	config := &tls.Config{GetClientCertificate: f.clientCertificate, MinVersion: tls.VersionTLS12}
	if f.authority != "" {
		pem, err := os.ReadFile(f.authority)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.authorityOrigin, err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s: %s holds no PEM certificate", f.authorityOrigin, f.authority)
		}
	}
	if _, err := f.clientCertificate(nil); err != nil {
		return nil, fmt.Errorf("%s: %w", f.certificateOrigin, err)
	}
	return config, nil
}

// clientCertificate reads the files at each handshake, so a renewed certificate needs no restart.
func (f tlsFiles) clientCertificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if f.certificate == "" {
		return &tls.Certificate{}, nil
	}
	pair, err := tls.LoadX509KeyPair(f.certificate, f.key)
	return &pair, err
}
