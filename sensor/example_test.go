package sensor_test

import (
	"context"
	"log"
	"os"
	"os/signal"

	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/sensor"
	"github.com/lintel/lintel/telemetry"
)

// Enforce a policy, and export its violations and metrics as the OTEL_* variables say, until Ctrl-C.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	parsed, err := policy.Parse(policy.Source{Name: "inline", Data: []byte("{version: 1, rules: {keys: {files: /srv/keys}}}")})
	check(err)
	s, err := sensor.Open(sensor.Options{CacheEntries: sensor.DefaultCacheEntries})
	check(err)
	defer s.Close()
	exports, err := telemetry.New(telemetry.Options{Stats: s.Stats})
	check(err)
	defer exports.Close(context.Background())

	load := telemetry.NewLoad("start")
	compiled, err := s.Compile(parsed, policy.Host{Files: sensor.HostFiles("/")}, policy.CompileOptions{})
	check(err)
	check(s.Apply(compiled))
	exports.Started(load, parsed.Digest)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	check(s.Read(ctx, exports.Record))
}
