package telemetry_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/lintel/lintel/internal/export/catalog"
	"github.com/lintel/lintel/internal/testutil/backend"
)

const secret = "hunter2"

var signals = []string{"logs", "metrics", "traces"}

// countingBackend accepts everything.
func countingBackend(t *testing.T) (url string, requests *atomic.Int64) {
	requests = new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	t.Cleanup(server.Close)
	return server.URL, requests
}

// wantFailing wants these signals, and no others, to fail in the status, the log and the metrics.
func (n *node) wantFailing(why string, failing ...string) {
	n.t.Helper()
	for _, signal := range signals {
		if !slices.Contains(failing, signal) {
			must(n.t, equal("the error of "+signal, n.exporter(signal).Error, ""))
			continue
		}
		must(n.t, contains("the status", n.exporter(signal).Error, why), contains("the log", n.log.String(), "signal="+signal),
			equal("no error is counted", strings.Contains(n.scrape(), fmt.Sprintf("errors_total{lintel_reason=%q} 0\n", signal)), false))
	}
	n.wantNowhere(secret)
}

func TestAWrongVariableFailsItsSignalsAndLosesNoRecord(t *testing.T) {
	for variable, failing := range map[string][]string{
		"OTEL_EXPORTER_OTLP_PROTOCOL=grcp":                          signals,
		"OTEL_EXPORTER_OTLP_PROTOCOL=http/json":                     signals,
		"OTEL_EXPORTER_OTLP_LOGS_PROTOCOL=udp":                      {"logs"},
		"OTEL_LOGS_EXPORTER=otpl":                                   {"logs"},
		"OTEL_TRACES_EXPORTER=zipkin":                               {"traces"},
		"OTEL_SDK_DISABLED=1":                                       signals,
		"OTEL_EXPORTER_OTLP_ENDPOINT=HOST":                          signals,
		"OTEL_EXPORTER_OTLP_ENDPOINT=http://me:" + secret + "@HOST": signals,
		`OTEL_EXPORTER_OTLP_ENDPOINT="http://HOST"`:                 signals,
		"OTEL_EXPORTER_OTLP_HEADERS=Bearer " + secret:               signals,
		"OTEL_EXPORTER_OTLP_HEADERS=key=" + secret + "%":            signals,
		"OTEL_EXPORTER_OTLP_HEADERS=k=%0a" + secret:                 signals,
		"OTEL_EXPORTER_OTLP_HEADERS='k=" + secret + "'":             signals,
		"OTEL_EXPORTER_OTLP_CERTIFICATE=/nonexistent":               signals,
		"OTEL_EXPORTER_OTLP_CLIENT_KEY=/nonexistent":                signals,
		"OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=both":    {"metrics"},
		"OTEL_RESOURCE_ATTRIBUTES=team":                             signals,
		`OTEL_RESOURCE_ATTRIBUTES="a=b,c=d"`:                        signals,
		"OTEL_SERVICE_NAME='x'":                                     signals,
		"OTEL_CONFIG_FILE=/nonexistent":                             signals,
		"OTEL_EXPERIMENTAL_CONFIG_FILE=/nonexistent":                signals,
	} {
		t.Run(variable, func(t *testing.T) {
			url, requests := countingBackend(t)
			name, _, _ := strings.Cut(variable, "=")
			n := newNode(t, "OTEL_EXPORTER_OTLP_ENDPOINT="+url, strings.Replace(variable, "HOST", strings.TrimPrefix(url, "http://"), 1))
			n.start().emitAll().wantFailing(name, failing...)
			n.stop()
			if len(failing) == len(signals) {
				must(t, equal("requests", requests.Load(), 0))
			}
			if slices.Contains(failing, "logs") {
				must(t, equal("queued", n.status().Books.Queued, 1), equal("stdout", n.stdout.String(), ""))
			}
			setenv(t, name+"=", "OTEL_EXPORTER_OTLP_ENDPOINT="+url)
			must(t, equal("exported once it is mended", n.start().settled().Exported, 1))
			n.wantFailing("")
		})
	}
}

func TestAWrongValueThatOnlyTunesIsReplacedByTheDefault(t *testing.T) {
	for _, variable := range []string{
		"OTEL_EXPORTER_OTLP_COMPRESSION=zstd", "OTEL_EXPORTER_OTLP_TIMEOUT=10s", "OTEL_METRIC_EXPORT_INTERVAL=0",
		"OTEL_METRIC_EXPORT_INTERVAL=-5", `OTEL_METRIC_EXPORT_INTERVAL="500"`, "OTEL_METRIC_EXPORT_TIMEOUT=soon",
	} {
		t.Run(variable, func(t *testing.T) {
			url, _ := countingBackend(t)
			name, _, _ := strings.Cut(variable, "=")
			n := newNode(t, "OTEL_EXPORTER_OTLP_ENDPOINT="+url, variable).start().emitAll()
			n.stop()
			n.wantFailing("")
			warnings := n.status().Warnings
			must(t, equal("exported", n.settled().Exported, 1), equal("warnings", len(warnings), 1),
				contains("warnings", fmt.Sprint(warnings), name))
		})
	}
}

func TestAWrongResourceDoesNotHoldUpStdout(t *testing.T) {
	n := newNode(t, "OTEL_RESOURCE_ATTRIBUTES=team").start().emitAll()
	must(t, equal("exported", n.settled().Exported, 1), contains("warnings", fmt.Sprint(n.status().Warnings), "OTEL_RESOURCE_ATTRIBUTES"))
}

func TestCertificatesThatComeAfterTheStartNeedNoRestart(t *testing.T) {
	dir, later := writeCertificates(t), filepath.Join(t.TempDir(), "later")
	c := newCollector(t, []string{"local.yaml", "mutual-tls.yaml"}, "TLS_DIR="+dir).start()
	n := newNode(t, c.env("grpc", "OTEL_EXPORTER_OTLP_ENDPOINT=https://"+c.GRPC.String(), "OTEL_EXPORTER_OTLP_CERTIFICATE="+later+"/ca.pem",
		"OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE="+later+"/client.pem", "OTEL_EXPORTER_OTLP_CLIENT_KEY="+later+"/client.key")...)
	n.start().emitAll().wantFailing("later/ca.pem: no such file", signals...)
	must(t, os.Symlink(dir, later))
	c.await(hasAllSignals)
}

// A FIFO that nobody writes stands for a filesystem that hangs.
func TestAFileThatNeverAnswersDoesNotHoldUpTheStart(t *testing.T) {
	for _, name := range []string{"OTEL_CONFIG_FILE", "OTEL_EXPORTER_OTLP_LOGS_CERTIFICATE"} {
		t.Run(name, func(t *testing.T) {
			hung := filepath.Join(t.TempDir(), "hung")
			must(t, syscall.Mkfifo(hung, 0o600))
			n := newNode(t, "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT=https://"+backend.FreeAddress().String(), name+"="+hung).start()
			must(t, contains("the status", n.exporter("logs").Error, "does not answer"))
		})
	}
}

func configFile(t *testing.T, text string) (variable string) {
	path := filepath.Join(t.TempDir(), "otel.yaml")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return "OTEL_CONFIG_FILE=" + path
}

func TestTheConfigFileIsHonoured(t *testing.T) {
	dir := writeCertificates(t)
	c := newCollector(t, []string{"local.yaml", "mutual-tls.yaml", needsToken}, "TLS_DIR="+dir)
	astray, requestsAstray := countingBackend(t)
	n := newNode(t, "CERTS="+dir, "HTTP="+c.HTTP.String(), "GRPC="+c.GRPC.String(), "TOKEN=right-token", "OTEL_SERVICE_NAME=named",
		"OTEL_EXPORTER_OTLP_ENDPOINT="+astray, "OTEL_EXPORTER_OTLP_HEADERS=authorization=stray", "OTEL_TRACES_SAMPLER=always_off",
		configFile(t, `
file_format: "1.0"
resource:
  attributes:
    - {name: service.name, value: "${OTEL_SERVICE_NAME}"}
    - {name: team, value: "${env:UNSET:-a, b}"}
    - {name: price, value: "$${TOKEN}"}
    - {name: rack, value: 7, type: int}
  attributes_list: team=overruled,zone=eu%20west
logger_provider:
  processors:
    - batch:
        max_queue_size: 1
        exporter:
          otlp_http:
            endpoint: https://${HTTP}/v1/logs
            compression: gzip
            headers_list: authorization=overruled
            headers: &headers
              - name: Authorization
                value: Bearer ${TOKEN}
            tls: &tls
              ca_file: ${CERTS}/ca.pem
              cert_file: ${CERTS}/client.pem
              key_file: ${CERTS}/client.key
  limits:
    attribute_value_length_limit: 30
    attribute_count_limit: ${UNSET}
tracer_provider:
  processors:
    - simple: {exporter: {otlp_grpc: {endpoint: "${GRPC}", headers_list: "authorization=Bearer%20${TOKEN}", tls: *tls}}}
  sampler: {parent_based: {root: {trace_id_ratio_based: {ratio: 1}}}}
meter_provider:
  readers:
    - periodic:
        interval: 200
        exporter: {otlp_grpc: {endpoint: "https://${GRPC}", headers: *headers, tls: *tls, temporality_preference: delta}}
  views: [{selector: {instrument_name: x}}]
`)).start().emitAll()
	n.violate(9, nil)
	n.awaitFailure("logs")
	n.wantNowhere("right-token")
	n.stop()

	t.Log("the records have waited in the journal")
	c.start()
	n.start().Started(n.load("start", ""), strings.Repeat("d", 40))
	got := c.await(func(r backend.Received) error {
		all := r.Count(catalog.EventViolation) == 10 && len(r.Events(catalog.EventStart)) == 2 && len(r.Spans) > 0
		return equal("all has come", all && len(r.Series("lintel.violations")) > 3, true)
	})
	for key, want := range map[string]string{"service.name": "named", "team": "a, b", "price": "${TOKEN}", "rack": "7", "zone": "eu west"} {
		must(t, equal(key, got.Resource[key], want))
	}
	must(t, equal("delta", got.Latest("lintel.violations").Delta, true),
		equal("digest", len(got.Events(catalog.EventStart)[1].Attributes["lintel.policy.digest"]), 30), equal("astray", requestsAstray.Load(), 0))
	warnings := n.status().Warnings
	for _, unused := range []string{"max_queue_size", "views", "OTLP_ENDPOINT", "OTLP_HEADERS", "OTEL_TRACES_SAMPLER"} {
		must(t, contains("warnings", fmt.Sprint(warnings), unused+" has no effect"))
	}
	must(t, equal(fmt.Sprint("the number of ", warnings), len(warnings), 5))
}

func TestAMistakeInTheConfigFileIsNamedAndLosesNoRecord(t *testing.T) {
	const start = "file_format: '1.0'\n"
	logsTo := func(exporter string) string {
		return start + "logger_provider: {processors: [{batch: {exporter: {" + exporter + "}}}]}"
	}
	for _, mistake := range []struct {
		text, why string
		failing   []string
	}{
		{"", "one YAML document", signals},
		{start + "resource: [", "not valid YAML", signals},
		{"disabled: false", "file_format", signals},
		{"file_format: '0.3'", "file_format", signals},
		{logsTo("otlp_http: {endpoint: URL}") + "\nresource: {attributes_list: '${not valid}'}", "resource.attributes_list", []string{"logs"}},
		{logsTo("otlp_http: {endpoint: URL}") + "\nresource: {attributes: [{name: n, value: x, type: int}]}", "otel.yaml:3", []string{"logs"}},
		{logsTo("otlp_htp: {endpoint: URL}"), "otlp_htp", []string{"logs"}},
		{logsTo("otlp_http: {endpoint: URL, tls: {ca: /ca.pem}}"), "otlp_http.tls.ca", []string{"logs"}},
		{logsTo("otlp_http: {endpoint: URL, header: [{name: k, value: " + secret + "}]}"), "otlp_http.header", []string{"logs"}},
		{logsTo("otlp_http: {endpoint: URL, headers: {k: " + secret + "}}"), "otlp_http.headers", []string{"logs"}},
		{logsTo("otlp_http: {endpoint: URL, encoding: json}"), "otlp_http.encoding", []string{"logs"}},
		{logsTo("otlp_http: {endpoint: [URL]}"), "otlp_http.endpoint", []string{"logs"}},
		{logsTo("otlp_http: {endpoint: 'ftp://x'}"), ":2: logger_provider.processors.batch.exporter.otlp_http.endpoint", []string{"logs"}},
		{start + "logger_provider: {procesors: []}", "no exporter", []string{"logs"}},
	} {
		t.Run(mistake.why, func(t *testing.T) {
			url, requests := countingBackend(t)
			n := newNode(t, configFile(t, strings.ReplaceAll(mistake.text, "URL", "'"+url+"'"))).start().emitAll()
			n.wantFailing(mistake.why, mistake.failing...)
			n.stop()
			must(t, equal("requests", requests.Load(), 0), equal("queued", n.status().Books.Queued, 1))
		})
	}
}

func TestAConfigFileThatSendsNoRecordsLeavesThemOnStdout(t *testing.T) {
	url, requests := countingBackend(t)
	for _, text := range []string{
		"", "logger_provider: {processors: [{simple: {exporter: {console: }}}]}",
		"disabled: true\nlogger_provider: {processors: [{batch: {exporter: {otlp_http: {endpoint: '" + url + "'}}}}]}",
	} {
		n := newNode(t, configFile(t, "file_format: '1.1'\n"+text)).start().emitAll()
		n.settled()
		must(t, equal("printed", len(n.printed(catalog.EventViolation)), 1), equal("requests", requests.Load(), 0))
	}
}

func TestASlowStartIsNoFailureToExportMetrics(t *testing.T) {
	address, requests := countingBackend(t)
	n := newNode(t, "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT="+address, "OTEL_METRIC_EXPORT_INTERVAL=10")
	var asked atomic.Bool
	n.options.Reachable = func(ctx context.Context, _ *url.URL) error {
		// The first call stands for a start that outlasts any deadline.
		if _, limited := ctx.Deadline(); !asked.Swap(true) && limited {
			return context.DeadlineExceeded
		}
		return nil
	}
	n.start()
	await(t, func() error { return equal("exported", requests.Load() > 0, true) })
	must(t, equal("failures", n.exporter("metrics").Failures, 0))
}
