package telemetry_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lintel/lintel/internal/export/catalog"
	"github.com/lintel/lintel/internal/testutil/backend"
	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/sensor"
	"github.com/lintel/lintel/telemetry"
)

// emitAll makes one of each signal.
func (n *node) emitAll() *node {
	n.Started(n.load("start", "keys: {files: /srv/keys}"), "d")
	n.violate(1, nil)
	return n
}

func (n *node) load(cause, rules string) *telemetry.Load {
	load := telemetry.NewLoad(cause)
	var err error
	load.Policy, err = policy.Parse(policy.Source{Name: "p.yaml", Data: []byte("{version: 1, rules: {" + rules + "}}")})
	must(n.t, err)
	return load
}

func hasAllSignals(r backend.Received) error {
	return errors.Join(equal("violations", r.Count(catalog.EventViolation), 1),
		equal("has spans", len(r.Spans) > 0, true), equal("has metrics", len(r.Points) > 0, true))
}

// writeCertificates writes one self-signed certificate as the authority, the server and the client.
func writeCertificates(t *testing.T) (dir string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}, IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = "test"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	dir = t.TempDir()
	for _, name := range []string{"ca", "server", "client"} {
		must(t, os.WriteFile(filepath.Join(dir, name+".pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600),
			os.WriteFile(filepath.Join(dir, name+".key"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	}
	return dir
}

func TestTLS(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		dir := writeCertificates(t)
		c := newCollector(t, []string{"local.yaml", "yaml:receivers::otlp::protocols: {grpc: {tls: &tls {cert_file: " + dir +
			"/server.pem, key_file: " + dir + "/server.key}}, http: {tls: *tls}}"}).start()
		n := newNode(t, c.env(protocol, "OTEL_EXPORTER_OTLP_ENDPOINT=https://"+c.address(protocol).String())...).start().emitAll()
		await(t, func() error {
			return equal("an unknown authority is named", strings.Contains(n.awaitFailure("logs").Error, "unknown authority"), true)
		})
		n.stop()
		setenv(t, "OTEL_EXPORTER_OTLP_CERTIFICATE="+dir+"/ca.pem")
		n.start().Started(telemetry.NewLoad("start"), "d")
		c.await(hasAllSignals)
	})
}

func TestMutualTLS(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		dir := writeCertificates(t)
		c := newCollector(t, []string{"local.yaml", "mutual-tls.yaml"}, "TLS_DIR="+dir).start()
		n := newNode(t, c.env(protocol, "OTEL_EXPORTER_OTLP_ENDPOINT=https://"+c.address(protocol).String(),
			"OTEL_EXPORTER_OTLP_CERTIFICATE="+dir+"/ca.pem")...).start().emitAll()
		n.awaitFailure("logs")
		n.stop()
		setenv(t, "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE="+dir+"/client.pem", "OTEL_EXPORTER_OTLP_CLIENT_KEY="+dir+"/client.key")
		n.start().Started(telemetry.NewLoad("start"), "d")
		c.await(hasAllSignals)
	})
}

func (n *node) wantNowhere(secret string) {
	n.t.Helper()
	status, err := json.Marshal(n.status())
	must(n.t, err)
	if shown := string(status) + n.log.String() + n.scrape(); strings.Contains(shown, secret) {
		n.t.Errorf("%s is shown in:\n%s", secret, shown)
	}
}

// needsToken is laid over a Collector's configuration.
const needsToken = `yaml:{extensions: {bearertokenauth: {token: right-token}}, service: {extensions: [bearertokenauth]},
	receivers: {otlp: {protocols: {grpc: {auth: &auth {authenticator: bearertokenauth}}, http: {auth: *auth}}}}}`

func TestHeadersAndAWrongTokenLosesNothing(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCollector(t, []string{"local.yaml", needsToken}).start()
		n := newNode(t, c.env(protocol, "OTEL_EXPORTER_OTLP_HEADERS=authorization=Bearer%20wrong-token")...).start().emitAll()
		n.awaitFailure("logs")
		n.wantNowhere("wrong-token")
		n.stop()
		setenv(t, "OTEL_EXPORTER_OTLP_HEADERS=authorization=Bearer%20right-token")
		n.start().Started(telemetry.NewLoad("start"), "d")
		c.await(hasAllSignals)
	})
}

// relay passes TCP on to a Collector, and counts the bytes that it sends there.
func relay(t *testing.T, to backend.Address) (url string, sent *atomic.Int64) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	sent = new(atomic.Int64)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", to.String())
			if err != nil {
				client.Close()
				continue
			}
			go func() { _, _ = io.Copy(client, server) }()
			go func() { _, _ = io.Copy(io.MultiWriter(counter{sent}, server), client) }()
		}
	}()
	return "http://" + listener.Addr().String(), sent
}

type counter struct{ *atomic.Int64 }

func (c counter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}

func TestGzip(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCollector(t, nil).start()
		sent := map[string]int64{}
		for _, compression := range []string{"none", "gzip"} {
			url, bytes := relay(t, c.address(protocol))
			n := newNode(t, c.env(protocol, "OTEL_EXPORTER_OTLP_ENDPOINT="+url, "OTEL_EXPORTER_OTLP_COMPRESSION="+compression)...).start()
			n.violate(500, func(_ int, e *sensor.Event) { e.ID += compression })
			n.settled()
			sent[compression] = bytes.Load()
		}
		c.awaitViolations(1000)
		must(t, equal(fmt.Sprint("gzip is far smaller in ", sent), 5*sent["gzip"] < sent["none"], true))
	})
}

func TestEachSignalHasItsOwnEndpointAndProtocol(t *testing.T) {
	logs, rest := newCollector(t, nil).start(), newCollector(t, nil).start()
	newNode(t, rest.env("grpc",
		"OTEL_EXPORTER_OTLP_LOGS_ENDPOINT="+logs.HTTP.URL()+"/v1/logs", "OTEL_EXPORTER_OTLP_LOGS_PROTOCOL=http/protobuf",
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT="+rest.GRPC.String(), "OTEL_EXPORTER_OTLP_TRACES_INSECURE=true")...).start().emitAll()
	atRest := rest.await(func(r backend.Received) error {
		return equal("spans and metrics", len(r.Spans) > 0 && len(r.Points) > 0, true)
	})
	atLogs := logs.awaitViolations(1)
	must(t, equal("logs astray", len(atRest.Logs), 0), equal("others astray", len(atLogs.Spans)+len(atLogs.Points), 0))
}

func TestExportCanBeTurnedOff(t *testing.T) {
	for name, test := range map[string]struct {
		env                 []string
		printed, suppressed uint64
	}{
		"disabled": {[]string{"OTEL_SDK_DISABLED=true"}, 1, 0},
		"none":     {[]string{"OTEL_LOGS_EXPORTER=none", "OTEL_METRICS_EXPORTER=none", "OTEL_TRACES_EXPORTER=none"}, 0, 1},
		"console":  {[]string{"OTEL_LOGS_EXPORTER=console", "OTEL_METRICS_EXPORTER=console", "OTEL_TRACES_EXPORTER=console"}, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int64
			server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
			defer server.Close()
			n := newNode(t, append(test.env, "OTEL_EXPORTER_OTLP_ENDPOINT="+server.URL)...).start().emitAll()
			books := n.settled()
			n.stop()
			out := n.stdout.String()
			must(t, equal("requests", requests.Load(), 0), equal("suppressed", books.Suppressed["export_off"], test.suppressed),
				equal("printed", uint64(strings.Count(out, `"event":"lintel.policy.violation"`)), test.printed),
				equal("metrics and spans are printed", strings.Contains(out, "lintel.cache.lookups") && strings.Contains(out, "SpanContext"), name == "console"))
		})
	}
}

// answering serves only logs, with answers that a Collector cannot be made to give.
func answering(t *testing.T, answer http.HandlerFunc, env ...string) *node {
	server := httptest.NewServer(answer)
	t.Cleanup(server.Close)
	return newNode(t, append(env, "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT="+server.URL)...).start()
}

func TestABatchThatIsTooLargeIsSplit(t *testing.T) {
	n := answering(t, func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength > 8<<10 {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		}
	})
	n.violate(200, func(i int, e *sensor.Event) {
		if i == 70 {
			e.Path = strings.Repeat("\xff", 4000)
		}
	})
	must(t, equal("exported", n.settled().Exported, 199))
}

func TestARedirectIsNoDelivery(t *testing.T) {
	n := answering(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/login" {
			http.Redirect(w, r, "/login", http.StatusFound)
		}
	})
	n.violate(1, nil)
	n.awaitFailure("logs")
	must(t, equal("queued", n.status().Books.Queued, 1))
}

func TestAVariableWithNoEffectIsWarnedOf(t *testing.T) {
	for warned, variables := range map[bool][]string{
		true: {
			"OTEL_METRICS_EXPORTER=prometheus", "OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION=base2_exponential_bucket_histogram",
			"OTEL_BLRP_MAX_QUEUE_SIZE=1", "OTEL_BSP_SCHEDULE_DELAY=1", "OTEL_LOG_LEVEL=debug", "OTEL_PROPAGATORS=b3", "OTEL_ENTITIES=x",
			"OTEL_EXPORTER_PROMETHEUS_PORT=1", "OTEL_TRACES_SAMPLER=xray", "OTEL_TRACES_SAMPLER_ARG=0.5", "OTEL_ATTRIBUTE_COUNT_LIMIT=many",
			"OTEL_METRICS_EXEMPLAR_FILTER=some", "OTEL_EXPORTER_OTLP_HEADER=key=hunter2", "OTEL_EXPORTER_OTLP_HEADERS=key=hunter2",
		},
		false: {"OTEL_SERVICE_NAME=x", "OTEL_COLLECTOR_SERVICE_HOST=10.0.0.1", "OTEL_METRICS_EXEMPLAR_FILTER=always_off", "OTEL_METRIC_EXPORT_TIMEOUT=0", "OTEL_PROPAGATORS=tracecontext"},
	} {
		for _, variable := range variables {
			t.Run(variable, func(t *testing.T) {
				n := newNode(t, variable).start()
				name, _, _ := strings.Cut(variable, "=")
				must(t, equal("in the log", strings.Contains(n.log.String(), name), warned), equal("in the status", len(n.status().Warnings) == 1, warned))
				n.wantNowhere("hunter2")
			})
		}
	}
}

func TestNoTimeoutAndAGeneralLimitAreHonoured(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newCollector(t, nil).start()
		newNode(t, c.env(protocol, "OTEL_EXPORTER_OTLP_TIMEOUT=0", "OTEL_METRIC_EXPORT_TIMEOUT=0", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT=9")...).start().emitAll()
		must(t, equal("file.path", c.await(hasAllSignals).Events(catalog.EventViolation)[0].Attributes["file.path"], "/srv/keys"))
	})
}
