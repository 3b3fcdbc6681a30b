package backend

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
)

// Flaky stands before a Collector, and answers in its place during an outage. It also takes VictoriaLogs's paths.
type Flaky struct {
	*httptest.Server
	// Outage is the status of every answer, or 0. Refusals counts those answers that were for records.
	Outage, Refusals atomic.Int64
}

// StartFlaky starts one, with no outage.
func StartFlaky(final *Collector) *Flaky {
	f := &Flaky{}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: final.HTTP.String()})
	f.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path = strings.TrimPrefix(r.URL.Path, "/insert/opentelemetry")
		code := f.Outage.Load()
		if code == 0 {
			proxy.ServeHTTP(w, r)
			return
		}
		if r.URL.Path == "/v1/logs" {
			f.Refusals.Add(1)
		}
		w.WriteHeader(int(code))
	}))
	return f
}
