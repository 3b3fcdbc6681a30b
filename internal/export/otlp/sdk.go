package otlp

import (
	"log/slog"

	"github.com/go-logr/logr/funcr"
	"go.opentelemetry.io/otel"
)

// RouteSDKErrors keeps the SDK from writing to stderr, which could block, and from showing a header.
// It holds for the whole process, so it is for a program to call, and not for a library.
func RouteSDKErrors(log *slog.Logger) {
	config := ReadConfig()
	report := func(text string) {
		for _, signal := range []Signal{config.Logs, config.Metrics} {
			text = signal.WithoutSecrets(text)
		}
		log.Warn("OpenTelemetry SDK", "error", config.Traces.Redact(text))
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { report(err.Error()) }))
	otel.SetLogger(funcr.New(func(_, text string) { report(text) }, funcr.Options{}))
}
