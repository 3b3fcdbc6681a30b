package otlp

import (
	"context"
	"crypto/tls"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploggrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// The SDK's exporters take from the environment whatever no option sets, so the options leave nothing out.
// Their own retries are off, since they end by dropping the data: the caller retries. They connect at the first export.

func (s Signal) newLogExporter(security *tls.Config) (sdklog.Exporter, error) {
	if s.Protocol == GRPC {
		return otlploggrpc.New(context.Background(),
			otlploggrpc.WithEndpointURL(s.Endpoint.String()), otlploggrpc.WithHeaders(s.headers),
			otlploggrpc.WithCompressor(ifGzip(s, "gzip", "none")), otlploggrpc.WithTimeout(s.timeout),
			otlploggrpc.WithTLSCredentials(s.credentials(security)), otlploggrpc.WithDialOption(dialOptions()...),
			otlploggrpc.WithRetry(otlploggrpc.RetryConfig{}))
	}
	return otlploghttp.New(context.Background(),
		otlploghttp.WithEndpointURL(s.Endpoint.String()), otlploghttp.WithHeaders(s.headers),
		otlploghttp.WithCompression(ifGzip(s, otlploghttp.GzipCompression, otlploghttp.NoCompression)),
		otlploghttp.WithTLSClientConfig(nil), otlploghttp.WithHTTPClient(s.httpClient(security)),
		otlploghttp.WithRetry(otlploghttp.RetryConfig{}))
}

func (s Signal) newMetricExporter(security *tls.Config) (sdkmetric.Exporter, error) {
	if s.Protocol == GRPC {
		return otlpmetricgrpc.New(context.Background(),
			otlpmetricgrpc.WithEndpointURL(s.Endpoint.String()), otlpmetricgrpc.WithHeaders(s.headers),
			otlpmetricgrpc.WithCompressor(ifGzip(s, "gzip", "none")), otlpmetricgrpc.WithTimeout(s.timeout),
			otlpmetricgrpc.WithTLSCredentials(s.credentials(security)), otlpmetricgrpc.WithDialOption(dialOptions()...),
			otlpmetricgrpc.WithRetry(otlpmetricgrpc.RetryConfig{}))
	}
	return otlpmetrichttp.New(context.Background(),
		otlpmetrichttp.WithEndpointURL(s.Endpoint.String()), otlpmetrichttp.WithHeaders(s.headers),
		otlpmetrichttp.WithCompression(ifGzip(s, otlpmetrichttp.GzipCompression, otlpmetrichttp.NoCompression)),
		otlpmetrichttp.WithTLSClientConfig(nil), otlpmetrichttp.WithHTTPClient(s.httpClient(security)),
		otlpmetrichttp.WithRetry(otlpmetrichttp.RetryConfig{}))
}

func (s Signal) newSpanExporter(security *tls.Config) (sdktrace.SpanExporter, error) {
	if s.Protocol == GRPC {
		return otlptracegrpc.New(context.Background(),
			otlptracegrpc.WithEndpointURL(s.Endpoint.String()), otlptracegrpc.WithHeaders(s.headers),
			otlptracegrpc.WithCompressor(ifGzip(s, "gzip", "none")), otlptracegrpc.WithTimeout(s.timeout),
			otlptracegrpc.WithTLSCredentials(s.credentials(security)), otlptracegrpc.WithDialOption(dialOptions()...),
			otlptracegrpc.WithRetry(otlptracegrpc.RetryConfig{}))
	}
	return otlptracehttp.New(context.Background(),
		otlptracehttp.WithEndpointURL(s.Endpoint.String()), otlptracehttp.WithHeaders(s.headers),
		otlptracehttp.WithCompression(ifGzip(s, otlptracehttp.GzipCompression, otlptracehttp.NoCompression)),
		otlptracehttp.WithTLSClientConfig(nil), otlptracehttp.WithHTTPClient(s.httpClient(security)),
		otlptracehttp.WithRetry(otlptracehttp.RetryConfig{}))
}

func ifGzip[T any](s Signal, compressed, plain T) T {
	if s.gzip {
		return compressed
	}
	return plain
}

func (s Signal) credentials(security *tls.Config) credentials.TransportCredentials {
	if s.Endpoint.Scheme == "http" {
		return insecure.NewCredentials()
	}
	return credentials.NewTLS(security)
}

func dialOptions() []grpc.DialOption {
	// By default gRPC can take two minutes to notice that a backend is back.
	reconnect := backoff.DefaultConfig
	reconnect.MaxDelay = 5 * time.Second
	return []grpc.DialOption{
		grpc.WithUserAgent("lintel"),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 20 * time.Second}),
		grpc.WithDisableServiceConfig(),
	}
}

func (s Signal) httpClient(security *tls.Config) *http.Client {
	return &http.Client{
		Timeout: s.timeout,
		Transport: responseNoter{&http.Transport{
			Proxy:             http.ProxyFromEnvironment,
			TLSClientConfig:   security,
			ForceAttemptHTTP2: true,
			IdleConnTimeout:   90 * time.Second,
			HTTP2:             &http.HTTP2Config{SendPingTimeout: time.Minute},
		}},
		// A redirect would take the headers elsewhere, and a login page would pass for a delivery.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}
