package otlp

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lintel/lintel/internal/escape"
)

// Verdict says what a failed export means for its data.
type Verdict int

// The verdicts.
const (
	// Unavailable is no fault of the data, which should be kept. That includes a wrong token or path,
	// which someone can mend.
	Unavailable Verdict = iota
	// TooLarge may pass in smaller pieces.
	TooLarge
	// Rejected will never be accepted.
	Rejected
	// Doubtful is an internal error of the backend, which the data may or may not have caused.
	Doubtful
	// Partial was accepted, but for Failure.Rejected items.
	Partial
)

// Failure is a failed export. Its text is one short line, free of header values.
type Failure struct {
	Verdict    Verdict
	Rejected   int
	RetryAfter time.Duration
	// Final is set when a program's own exporter has rejected the data, and no backend's answer is there to be doubted.
	Final bool
	text  string
}

func (f *Failure) Error() string { return f.text }

// The exporters report a partial success only as text.
var partialSuccess = regexp.MustCompile(`(?s)OTLP partial success: .*\((\d+) [a-z ]+ rejected\)`)

// Attempt calls export, which must pass its context on to an exporter, and explains its error.
func (s Signal) Attempt(ctx context.Context, export func(context.Context) error) *Failure {
	if failure := s.CheckReach(ctx); failure != nil {
		return failure
	}
	var response response
	err := export(context.WithValue(ctx, responseKey{}, &response))
	if err = cmp.Or(err, response.partial); err == nil {
		return nil
	}
	failure := s.Explain(err)
	var grpcErr interface{ GRPCStatus() *status.Status }
	switch match := partialSuccess.FindStringSubmatch(err.Error()); {
	case s.mistake != nil, s.given != nil && !errors.Is(err, ErrRejected):
		failure.Verdict = Unavailable
	case errors.As(err, &grpcErr):
		failure.Verdict, failure.RetryAfter = judgeGRPC(grpcErr.GRPCStatus())
	case errors.Is(err, ErrRejected):
		failure.Verdict, failure.Final = Rejected, true
	case match != nil && response.status < http.StatusMultipleChoices:
		failure.Verdict = Partial
		failure.Rejected, _ = strconv.Atoi(match[1])
	default:
		failure.Verdict, failure.RetryAfter = judgeHTTP(response.status), response.retryAfter
	}
	return failure
}

// CheckReach asks Reachable, which may wait.
func (s Signal) CheckReach(ctx context.Context) *Failure {
	if s.Reachable == nil || s.Endpoint == nil {
		return nil
	}
	if err := s.Reachable(ctx, s.Endpoint); err != nil {
		return s.Explain(err)
	}
	return nil
}

// Explain turns an error that is no fault of the data into a failure.
func (s Signal) Explain(err error) *Failure {
	return &Failure{Verdict: Unavailable, text: s.Redact(err.Error())}
}

// Redact makes text from a backend or a library fit for a log.
func (s Signal) Redact(text string) string {
	const longest = 400
	text = s.WithoutSecrets(text)
	return escape.String(text[:min(len(text), longest)])
}

// WithoutSecrets removes the values of the signal's headers from text.
func (s Signal) WithoutSecrets(text string) string {
	const shortestSecret = 4
	for _, secret := range s.secrets {
		if len(secret) >= shortestSecret {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	return text
}

func judgeGRPC(s *status.Status) (Verdict, time.Duration) {
	for _, detail := range s.Details() {
		if retry, ok := detail.(*errdetails.RetryInfo); ok {
			return Unavailable, retry.GetRetryDelay().AsDuration()
		}
	}
	switch s.Code() {
	case codes.InvalidArgument:
		return Rejected, 0
	case codes.ResourceExhausted:
		if strings.Contains(s.Message(), "larger than") {
			return TooLarge, 0
		}
	case codes.Internal, codes.Unknown:
		return Doubtful, 0
	}
	return Unavailable, 0
}

func judgeHTTP(code int) Verdict {
	switch code {
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return Rejected
	case http.StatusRequestEntityTooLarge:
		return TooLarge
	case http.StatusInternalServerError:
		return Doubtful
	}
	return Unavailable
}
