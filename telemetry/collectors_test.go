package telemetry_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/lintel/lintel/internal/export/catalog"
	"github.com/lintel/lintel/internal/testutil/backend"
)

func newFlaky(t *testing.T, final collector) *backend.Flaky {
	front := backend.StartFlaky(final.Collector)
	t.Cleanup(front.Close)
	return front
}

// A chain starts Collectors that lead to a backend. The first is the sensor's, and the last has the metrics.
type chain func(t *testing.T, backendURL string) []collector

func throughGateway(t *testing.T, backendURL string) []collector {
	return []collector{newCollector(t, []string{"gateway.yaml"}, "BACKEND_ENDPOINT="+backendURL).start()}
}

func throughNodeAndGateway(t *testing.T, backendURL string) []collector {
	gateway := throughGateway(t, backendURL)[0]
	node := newCollector(t, []string{"node.yaml"}, "GATEWAY_ENDPOINT="+gateway.GRPC.String(), "GATEWAY_INSECURE=true")
	return []collector{node.start(), gateway}
}

func throughVictoriaLogs(t *testing.T, backendURL string) []collector {
	return []collector{newCollector(t, []string{"local.yaml", "victoria-logs.yaml"}, "VICTORIA_LOGS="+backendURL).start()}
}

func TestNoShippedCollectorLosesARecordThatTheBackendRefuses(t *testing.T) {
	for name, path := range map[string]struct {
		chain    chain
		protocol string
	}{
		"gateway over gRPC": {throughGateway, "grpc"},
		"gateway over HTTP": {throughGateway, "http/protobuf"},
		"node and gateway":  {throughNodeAndGateway, "grpc"},
		"victoria-logs":     {throughVictoriaLogs, "http/protobuf"},
	} {
		t.Run(name, func(t *testing.T) {
			final := newCollector(t, nil).start()
			front := newFlaky(t, final)
			collectors := path.chain(t, front.URL)
			n := newNode(t, collectors[0].env(path.protocol)...).start()
			for i, code := range []int64{http.StatusUnauthorized, http.StatusInternalServerError} {
				front.Outage.Store(code)
				before := front.Refusals.Load()
				n.violate(500, nil)
				await(t, func() error { return equal("refused", front.Refusals.Load() > before+1, true) })
				must(t, equal(fmt.Sprint("queued through a ", code), n.status().Books.Queued, 500))
				must(t, contains("the status", n.awaitFailure("logs").Error, fmt.Sprint(code)))
				front.Outage.Store(0)
				final.awaitViolations(uint64(500 * (i + 1)))
				n.settled()
			}
			must(t, equal("exported", n.settled().Exported, 1000))
		})
	}
}

// The rules' own tests show that the alert goes on to fire.
func TestABackendThatRefusesTheGatewayRaisesAnAlert(t *testing.T) {
	front := newFlaky(t, newCollector(t, nil))
	front.Outage.Store(http.StatusUnauthorized)
	gateway := throughGateway(t, front.URL)[0]
	prometheus := scrapedBy(t, gateway.Prometheus, nil)
	newNode(t, gateway.env("grpc", "OTEL_METRIC_EXPORT_INTERVAL=200")...).start().violate(1, nil)
	await(t, func() error {
		alerts, err := prometheus.Query(t.Context(), `ALERTS{alertname="LintelExportFailing", lintel_reason="logs"}`)
		return errors.Join(err, equal("alerts", len(alerts), 1))
	})
}

func TestRecordsOutlastACrashOfTheNodeAndTheGateway(t *testing.T) {
	final := newCollector(t, nil)
	collectors := throughNodeAndGateway(t, final.HTTP.URL())
	n := newNode(t, collectors[0].env("grpc", "OTEL_METRIC_EXPORT_INTERVAL=200")...).start()
	n.violate(1000, nil)
	await(t, func() error {
		text, err := backend.Get(t.Context(), collectors[1].Prometheus.URL()+"/metrics")
		return errors.Join(err, contains("the gateway's metrics", text, "lintel_violations_total{"))
	})
	for _, c := range collectors {
		c.Kill()
	}
	final.start()
	collectors[1].start()
	collectors[0].start()
	final.awaitViolations(1000)
}

// composeConfig returns the Collector's configuration in compose.yaml.
func composeConfig(t *testing.T) string {
	var compose struct {
		Services map[string]struct{ Environment map[string]string }
	}
	text, err := os.ReadFile("../deploy/compose/compose.yaml")
	must(t, err, yaml.Unmarshal(text, &compose))
	return "yaml:" + compose.Services["collector"].Environment["COLLECTOR_CONFIG"]
}

func TestARecordIsInTheFileOnceItIsAcknowledged(t *testing.T) {
	// No timer may come to the rescue.
	const forTheTest = `yaml:
receivers::otlp::protocols: {grpc: {endpoint: "${env:OTLP_GRPC_LISTEN}"}, http: {endpoint: "${env:OTLP_HTTP_LISTEN}"}}
exporters::prometheus::endpoint: ${env:PROMETHEUS_LISTEN}
exporters::file: {path: "${env:OUTPUT_FILE}", flush_interval: 1h}`
	for name, config := range map[string]string{"local": "local.yaml", "compose": composeConfig(t)} {
		t.Run(name, func(t *testing.T) {
			c := newCollector(t, []string{config, forTheTest})
			n := newNode(t, c.env("http/protobuf")...).start()
			for want := range uint64(2) {
				c.start()
				n.violate(1, nil)
				n.settled()
				c.Kill()
				received, err := c.Received()
				must(t, err, equal("records in the file", received.Count(catalog.EventViolation), want+1))
			}
		})
	}
}

func TestTheReceiversConfigurationIsValidWithNoGateway(t *testing.T) {
	binary, err := backend.CollectorBinary()
	must(t, err)
	t.Setenv("GATEWAY_ENDPOINT", "")
	must(t, os.Unsetenv("GATEWAY_ENDPOINT"))
	if output, err := exec.Command(binary, "validate", "--config", "../otel-collector/receiver.yaml").CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}
