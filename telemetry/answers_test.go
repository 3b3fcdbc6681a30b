package telemetry_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	collogspb "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	"google.golang.org/protobuf/proto"

	"github.com/lintel/lintel/internal/export/catalog"
	"github.com/lintel/lintel/internal/status"
	"github.com/lintel/lintel/internal/testutil/transcript"
	"github.com/lintel/lintel/sensor"
)

// picky is a backend that accepts each request which refuse does not answer.
type picky struct {
	*node

	mu       sync.Mutex
	accepted string
}

func newPicky(t *testing.T, refuse func(w http.ResponseWriter, body string) bool, env ...string) *picky {
	p := &picky{}
	p.node = answering(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); !refuse(w, string(body)) {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.accepted += string(body)
		}
	}, env...)
	return p
}

func (p *picky) count(pattern string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(regexp.MustCompile(pattern).FindAllString(p.accepted, -1))
}

func answer(w http.ResponseWriter, code int, kind, body string) bool {
	w.Header().Set("Content-Type", kind)
	w.WriteHeader(code)
	_, _ = io.WriteString(w, body)
	return true
}

func TestNothingIsLostWhileEveryAnswerIsWrong(t *testing.T) {
	for name, wrong := range map[string]struct {
		code            int
		kind, body, why string
		rounds          int64
	}{
		"a web page":         {200, "text/html", "<html>Welcome</html>", "not OTLP's", 2},
		"someone else's API": {200, "application/json", `{"status":"ok"}`, "not OTLP's", 2},
		"broken protobuf":    {200, "application/x-protobuf", "<html>", "proto", 2},
		"no such route":      {400, "text/plain", "unsupported path requested", "unsupported path", 3},
		// It outlasts the tries after which one record would be blamed.
		"an internal error": {500, "text/plain", "oops", "500", 8},
	} {
		t.Run(name, func(t *testing.T) {
			var mended atomic.Bool
			var rounds atomic.Int64
			p := newPicky(t, func(w http.ResponseWriter, body string) bool {
				if strings.Count(body, "event-") == 60 || strings.Contains(body, catalog.EventProbe) {
					rounds.Add(1)
				}
				return !mended.Load() && answer(w, wrong.code, wrong.kind, wrong.body)
			})
			p.violate(60, nil)
			await(t, func() error { return equal("tried enough", rounds.Load() >= wrong.rounds, true) })
			failure := p.awaitFailure("logs").Error
			must(t, equal("queued", p.status().Books.Queued, 60), equal(failure+" says why", strings.Contains(failure, wrong.why), true))
			mended.Store(true)
			must(t, equal("exported", p.settled().Exported, 60), equal("accepted", p.count(`event-\d`), 60))
		})
	}
}

func TestABadRecordIsIsolatedAndBlocksNoOther(t *testing.T) {
	for _, code := range []int{http.StatusBadRequest, http.StatusInternalServerError} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			p := newPicky(t, func(w http.ResponseWriter, body string) bool {
				return strings.Contains(body, "poison") && answer(w, code, "text/plain", "no good, says hunter2\x1b[2J")
			}, "OTEL_EXPORTER_OTLP_HEADERS=x-key=hunter2")
			p.violate(60, func(i int, e *sensor.Event) {
				if i == 0 || i == 41 {
					e.Path, e.Count = "/poison", 4
				}
			})
			books := p.settled()
			p.wantNowhere("hunter2")
			must(t, equal("rejected", books.Lost["rejected"], 8), equal("exported", books.Exported, 58), equal("accepted", p.count(`event-\d`), 58))
		})
	}
}

func TestALossIsReportedAgainIfItsRecordIsRejected(t *testing.T) {
	var refusals atomic.Int64
	p := newPicky(t, func(w http.ResponseWriter, body string) bool {
		refuse := strings.Contains(body, "poison") || strings.Contains(body, catalog.EventLoss) && refusals.Add(1) <= 2
		return refuse && answer(w, http.StatusBadRequest, "text/plain", "no")
	})
	p.violate(1, func(_ int, e *sensor.Event) { e.Path, e.Count = "/poison", 4 })
	await(t, func() error { return equal("reports", p.count("Lost the records of 4 violations and 0 other"), 1) })
	must(t, equal("other records lost", status.Total(p.settled().OthersLost), 0))
}

func TestAPartialSuccessIsCountedAndNotSentAgain(t *testing.T) {
	for _, partial := range []struct {
		kind, body string
		rejected   uint64
	}{
		{"application/x-protobuf", "\x0a\x02\x08\x03", 3}, // partial_success { rejected_log_records: 3 }
		{"application/x-protobuf", "\x0a\x02\x08\x0a", 10},
		{"application/json", `{"partialSuccess":{"rejectedLogRecords":"3"}}`, 3},
		{"application/json", `{"partialSuccess":{"rejectedLogRecords":"10"}}`, 10},
		{"application/json", `{"partialSuccess":{"rejectedLogRecords":"11"}}`, 10},
		{"application/json", `{"partialSuccess":{"rejectedLogRecords":2000000}}`, 10},
	} {
		var sent atomic.Int64
		p := newPicky(t, func(w http.ResponseWriter, body string) bool {
			sent.Add(int64(strings.Count(body, "event-")))
			return strings.Contains(body, "event-") && answer(w, http.StatusOK, partial.kind, partial.body)
		})
		p.violate(10, nil)
		must(t, equal(fmt.Sprintf("rejected by %q", partial.body), p.settled().Lost["rejected"], partial.rejected),
			equal("records sent", sent.Load(), 10))
	}
}

func recordsIn(t *testing.T, body string) (records []*logspb.LogRecord) {
	var request collogspb.ExportLogsServiceRequest
	if err := proto.Unmarshal([]byte(body), &request); err != nil {
		t.Error(err)
	}
	for _, node := range request.GetResourceLogs() {
		for _, scope := range node.GetScopeLogs() {
			records = append(records, scope.GetLogRecords()...)
		}
	}
	return records
}

// inOrder is a store that, like Loki, rejects a record that is an hour older than its newest.
type inOrder struct {
	*picky
	// outage is the status of every answer, or 0.
	outage, requests atomic.Int64
}

func newInOrder(t *testing.T, newest time.Time) *inOrder {
	var mu sync.Mutex
	store := &inOrder{}
	store.picky = newPicky(t, func(w http.ResponseWriter, body string) bool {
		mu.Lock()
		defer mu.Unlock()
		defer store.requests.Add(1)
		if code := store.outage.Load(); code != 0 {
			return answer(w, int(code), "text/plain", "out of order")
		}
		latest := newest
		for _, r := range recordsIn(t, body) {
			stamp := time.Unix(0, int64(r.GetTimeUnixNano()))
			if latest.Sub(stamp) > time.Hour {
				return answer(w, http.StatusBadRequest, "text/plain", "entry too far behind")
			}
			if stamp.After(latest) {
				latest = stamp
			}
		}
		newest = latest
		return false
	})
	return store
}

func aged(age time.Duration) func(int, *sensor.Event) {
	return func(_ int, e *sensor.Event) { e.Time = e.Time.Add(-age) }
}

func TestAProbeDoesNotMakeTheWaitingRecordsTooOld(t *testing.T) {
	for _, code := range []int64{http.StatusInternalServerError, http.StatusBadRequest} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			store := newInOrder(t, time.Now().Add(-2*time.Hour))
			store.outage.Store(code)
			store.violate(50, aged(2*time.Hour))
			await(t, func() error { return equal("probed", store.requests.Load() >= 3, true) })
			store.outage.Store(0)
			must(t, equal("exported", store.settled().Exported, 50), equal("accepted", store.count(`event-\d`), 50))
		})
	}
}

func TestRecordsThatAreTooOldBlockAndSpoilNoOthers(t *testing.T) {
	store := newInOrder(t, time.Now().Add(-3*time.Hour))
	store.violate(5, aged(5*time.Hour-time.Minute))
	await(t, func() error { return equal("tried", store.requests.Load() > 0, true) })
	store.violate(20, aged(3*time.Hour))
	books := store.settled()
	must(t, equal("rejected", books.Lost["rejected"], 5), equal("exported", books.Exported, 20))
}

func TestTheEventsNameIsAnAttributeToo(t *testing.T) {
	c := newCollector(t, nil).start()
	newNode(t, c.env("grpc")...).start().emitAll()
	for _, log := range c.awaitViolations(1).Logs {
		must(t, equal("otel.event.name", log.Attributes["otel.event.name"], log.EventName))
	}
}

func TestARefusedPageOfMetricsHoldsUpNoOther(t *testing.T) {
	for _, code := range []int{http.StatusBadRequest, http.StatusInternalServerError, http.StatusRequestEntityTooLarge} {
		for refused, others := range map[string][]string{
			"lintel.rule.info": {"lintel.enforcing", "lintel.violations"},
			"lintel.enforcing": {"lintel.rule.info", "lintel.violations"},
		} {
			t.Run(fmt.Sprint(code, " for ", refused), func(t *testing.T) {
				var accepted transcript.Buffer
				n := takingMetrics(t, &accepted, func(w http.ResponseWriter, body string) bool {
					return strings.Contains(body, refused) && answer(w, code, "text/plain", "not this page")
				})
				n.start().emitAll().stop()
				for _, name := range others {
					must(t, equal(name+" has come", strings.Contains(accepted.String(), name), true))
				}
				failure := n.awaitFailure("metrics").Error
				must(t, equal(failure+" says why", strings.Contains(failure, "not this page"), true))
			})
		}
	}
}

func TestAPageOfMetricsThatIsTooLargeIsSplit(t *testing.T) {
	var accepted transcript.Buffer
	n := takingMetrics(t, &accepted, func(w http.ResponseWriter, body string) bool {
		return len(body) > 32<<10 && answer(w, http.StatusRequestEntityTooLarge, "text/plain", "too large")
	})
	n.change(func(s *sensor.Stats) {
		for i := range 900 {
			s.Violations = append(s.Violations, sensor.ViolationCount{Rule: fmt.Sprint("many-", i), Operation: "read", Action: "deny"})
		}
	})
	n.start().stop()
	must(t, equal("series", strings.Count(accepted.String(), "many-"), 900), equal("errors", n.exporter("metrics").Error, ""))
}

// takingMetrics serves only metrics, and accepts each request which refuse does not answer.
func takingMetrics(t *testing.T, accepted io.Writer, refuse func(w http.ResponseWriter, body string) bool) *node {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); !refuse(w, string(body)) {
			_, _ = accepted.Write(body)
		}
	}))
	t.Cleanup(server.Close)
	return newNode(t, "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT="+server.URL)
}
