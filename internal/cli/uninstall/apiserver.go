package uninstall

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"
)

const serviceAccount = "/var/run/secrets/kubernetes.io/serviceaccount/"

var errNotFound = errors.New("not found")

// apiServer makes the two calls that an uninstall needs, for which client-go would be far too much.
type apiServer struct {
	client     *http.Client
	url, token string
}

func inCluster() (*apiServer, error) {
	token, tokenErr := os.ReadFile(serviceAccount + "token")
	authority, authorityErr := os.ReadFile(serviceAccount + "ca.crt")
	if err := errors.Join(tokenErr, authorityErr); err != nil {
		return nil, fmt.Errorf(`this runs in a pod, for "helm uninstall": %w`, err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authority) {
		return nil, fmt.Errorf("%sca.crt holds no certificate", serviceAccount)
	}
	return &apiServer{
		client: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}, Timeout: 30 * time.Second},
		url:    "https://" + net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")),
		token:  strings.TrimSpace(string(token)),
	}, nil
}

func (a *apiServer) call(ctx context.Context, method, path, patch string, result any) error {
	request, err := http.NewRequestWithContext(ctx, method, a.url+path, strings.NewReader(patch))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+a.token)
	request.Header.Set("Content-Type", "application/strategic-merge-patch+json")
	response, err := a.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return json.NewDecoder(response.Body).Decode(result)
	case http.StatusNotFound:
		return errNotFound
	}
	reason, _ := io.ReadAll(io.LimitReader(response.Body, 1024))
	return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, reason)
}
