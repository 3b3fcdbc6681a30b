package backend

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/lintel/lintel/internal/testutil/toolcache"
)

// Builder is the Collector's own builder, at the release that builder.yaml names.
const Builder = "go.opentelemetry.io/collector/cmd/builder@v0.165.0"

// CollectorBinary returns the Collector of builder.yaml, with this checkout's receiver in it.
var CollectorBinary = sync.OnceValues(func() (string, error) {
	source, err := collectorSource()
	if err != nil {
		return "", err
	}
	lock, err := toolcache.Lock(filepath.Base(filepath.Dir(source)))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	// The builder would add -trimpath, and so compile again all that the tests have compiled.
	return filepath.Join(source, "otelcol"), toolcache.Build(source, runtime.GOARCH, "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "otelcol", ".")
})

// collectorSource has the builder write the Collector's main module, outside the checkout as a user would.
func collectorSource() (string, error) {
	checkout, err := toolcache.Checkout()
	if err != nil {
		return "", err
	}
	shipped, key, err := shippedSource("", "builder.yaml", "lintelreceiver/go.mod", "lintelreceiver/go.sum", "../go.mod", "../go.sum")
	if err != nil {
		return "", err
	}
	dir, err := toolcache.Dir("otelcol-"+toolcache.Key(checkout, key), func(dir string) error {
		fmt.Fprintln(os.Stderr, "Building the OpenTelemetry Collector from its Go modules. That takes a few minutes, once.")
		builder, err := toolcache.Install("builder", Builder)
		if err := errors.Join(err, os.Symlink(checkout, filepath.Join(dir, "lintel"))); err != nil {
			return err
		}
		generate := exec.Command(filepath.Join(builder, "builder"), "--skip-compilation", "--config", filepath.Join(shipped, "builder.yaml"))
		generate.Dir = dir
		return toolcache.Run(generate)
	})
	return filepath.Join(dir, "otelcol"), err
}

// shippedSource returns a directory in otel-collector/, and a key that changes with these files in it.
func shippedSource(name string, files ...string) (dir, key string, err error) {
	if dir, err = Shipped(name); err != nil {
		return "", "", err
	}
	var contents []string
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join(dir, file))
		if err != nil {
			return "", "", err
		}
		contents = append(contents, string(content))
	}
	return dir, toolcache.Key(contents...), nil
}

// Collector is an OpenTelemetry Collector.
type Collector struct {
	Process
	GRPC, HTTP, Prometheus Address
	output                 string
}

// NewCollector prepares a Collector that works in dir. Each config is a file in otel-collector/,
// or "yaml:" and the text itself.
func NewCollector(dir string, configs []string, env ...string) (*Collector, error) {
	binary, err := CollectorBinary()
	if err != nil {
		return nil, err
	}
	c := &Collector{GRPC: FreeAddress(), HTTP: FreeAddress(), Prometheus: FreeAddress(), output: filepath.Join(dir, "received.jsonl")}
	c.args = []string{binary}
	for _, config := range configs {
		if !strings.HasPrefix(config, "yaml:") {
			if config, err = Shipped(config); err != nil {
				return nil, err
			}
		}
		c.args = append(c.args, "--config", config)
	}
	c.args = append(c.args, "--config", "yaml:service::telemetry::metrics::level: none") // They would take a fixed port.
	c.env = append([]string{
		"OTLP_GRPC_LISTEN=" + c.GRPC.String(), "OTLP_HTTP_LISTEN=" + c.HTTP.String(), "PROMETHEUS_LISTEN=" + c.Prometheus.String(),
		"OUTPUT_FILE=" + c.output,
	}, env...)
	c.log, c.ready = filepath.Join(dir, "collector.log"), listening(c.GRPC, c.HTTP)
	return c, nil
}
