package otlp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// response holds what the HTTP exporters leave out of their errors.
type response struct {
	status     int
	retryAfter time.Duration
	// partial is a partial success that came as JSON.
	partial error
}

type responseKey struct{}

// responseNoter fills in the response of a request's context. It also fails a success that is not OTLP's,
// since the exporters would take any web page for one.
type responseNoter struct{ http.RoundTripper }

func (n responseNoter) RoundTrip(request *http.Request) (*http.Response, error) {
	answer, err := n.RoundTripper.RoundTrip(request)
	note, ok := request.Context().Value(responseKey{}).(*response)
	if !ok || err != nil {
		return answer, err
	}
	note.status = answer.StatusCode
	after := answer.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 31); err == nil {
		note.retryAfter = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(after); err == nil {
		note.retryAfter = time.Until(date)
	}
	if answer.StatusCode >= http.StatusMultipleChoices {
		return answer, nil
	}
	const longest = 64 << 10
	body, err := io.ReadAll(io.LimitReader(answer.Body, longest))
	_ = answer.Body.Close() // It has been read.
	if err != nil {
		return nil, err
	}
	if kind, _, _ := mime.ParseMediaType(answer.Header.Get("Content-Type")); !note.readSuccess(kind, body) {
		return nil, fmt.Errorf("the answer is %s with %d bytes of %q, which is not OTLP's: check the endpoint", answer.Status, len(body), kind)
	}
	answer.Body = io.NopCloser(bytes.NewReader(body))
	return answer, nil
}

// readSuccess reports whether the body is that of an OTLP success. The exporters check protobuf themselves.
func (r *response) readSuccess(kind string, body []byte) bool {
	switch {
	case kind == "application/x-protobuf", len(body) == 0 && kind != "text/html":
		return true
	case kind != "application/json":
		return false
	}
	var fields map[string]map[string]any
	if json.Unmarshal(body, &fields) != nil {
		return false
	}
	for name, partial := range fields {
		if name != "partialSuccess" && name != "partial_success" {
			return false
		}
		for key, value := range partial {
			// The count may be a string or a number, and a large number prints with an exponent.
			if rejected, _ := strconv.ParseFloat(fmt.Sprint(value), 64); strings.HasPrefix(key, "rejected") && rejected > 0 {
				r.partial = fmt.Errorf("OTLP partial success: %v (%.0f items rejected)", partial["errorMessage"], rejected)
			}
		}
	}
	return true
}
