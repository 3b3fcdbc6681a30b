package lintelreceiver

import (
	"log/slog"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/confmap/confmaptest"
	"go.opentelemetry.io/collector/confmap/provider/envprovider"
	"go.opentelemetry.io/collector/confmap/provider/fileprovider"

	"github.com/lintel/lintel/agent"
)

func load(t *testing.T, text string) (*Config, error) {
	path := t.TempDir() + "/config.yaml"
	must(t, os.WriteFile(path, []byte(text), 0o600))
	resolver, err := confmap.NewResolver(confmap.ResolverSettings{
		URIs: []string{"file:" + path}, ProviderFactories: []confmap.ProviderFactory{fileprovider.NewFactory(), envprovider.NewFactory()},
	})
	must(t, err)
	conf, err := resolver.Resolve(t.Context())
	must(t, err)
	config := NewFactory().CreateDefaultConfig().(*Config)
	if err := conf.Unmarshal(config); err != nil {
		return nil, err
	}
	return config, confmap.Validate(config)
}

func TestTheKeysAreLintelsSettings(t *testing.T) {
	config, err := load(t, `{policy: /p, collection_interval: 30s, persist: true, cache: {entries: 1024}, journal.size: 1MiB,
  dns: {servers: [10.0.0.2, "10.0.0.3:5353"], grace: 1m}, listen: }`)
	must(t, err)
	got, err := config.settings()
	want, wantErr := agent.ParseSettings(map[string]string{
		"policy": "/p", "persist": "true", "cache.entries": "1024", "journal.size": "1MiB", "dns.servers": "10.0.0.2,10.0.0.3:5353", "dns.grace": "1m",
	})
	if must(t, err, wantErr); !reflect.DeepEqual(got, want) || config.CollectionInterval != 30*time.Second {
		t.Errorf("%+v gives other settings", config)
	}
}

func TestValuesMayComeFromVariablesAndFiles(t *testing.T) {
	const policy = "version: 1\nrules: {}\n"
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("policy.yaml", []byte(policy), 0o600))
	t.Setenv("ENTRIES", "1024")
	t.Setenv("PERSIST", "true")
	config, err := load(t, `{policy_inline: "${file:policy.yaml}", persist: "${env:PERSIST}", cache: {entries: "${env:ENTRIES}"}}`)
	must(t, err)
	got, err := config.settings()
	want, wantErr := agent.ParseSettings(map[string]string{"policy_inline": policy, "persist": "true", "cache.entries": "1024"})
	if must(t, err, wantErr); !reflect.DeepEqual(got, want) {
		t.Errorf("%+v gives other settings", config)
	}
}

func TestAWrongConfigurationSaysWhy(t *testing.T) {
	for text, why := range map[string][]string{
		`{}`: {"no policy is set"},
		`{policy: /p, policy_inline: "version: 1"}`:            {"both set"},
		`{policy_inline: {version: 1}}`:                        {"policy_inline", "string"},
		`{policy: /p, persit: true, audit: maybe}`:             {`"persit"; the nearest known one is "persist"`, `audit cannot be "maybe"`},
		`{policy: /p, persist: }`:                              {`persist cannot be ""`},
		`{policy: /p, cache: {entries: 1}, cache.entries: 2}`:  {"cache.entries is set twice"},
		`{policy: /p, lock_key: /key.pub, log: {level: warn}}`: {"lock_key is not supported", "service::telemetry::logs::level"},
	} {
		_, err := load(t, text)
		wantError(t, err, why...)
	}
}

func TestAWrongIntervalIsReplacedAndStopsNoStart(t *testing.T) {
	config, err := load(t, `{policy: /p, collection_interval: 30}`)
	must(t, err)
	var log strings.Builder
	if got := config.interval(slog.New(slog.NewTextHandler(&log, nil))); got != time.Minute || !strings.Contains(log.String(), "cannot be 30ns") {
		t.Errorf("the interval is %s, and the log says %q", got, &log)
	}
}

func TestTheFactoryIsAsItsMetadataSays(t *testing.T) {
	metadata, err := confmaptest.LoadConf("metadata.yaml")
	factory := NewFactory()
	must(t, err, componenttest.CheckConfigStruct(factory.CreateDefaultConfig()))
	levels := []string{factory.LogsStability().String(), factory.MetricsStability().String(), factory.TracesStability().String()}
	if metadata.Get("type") != factory.Type().String() || !slices.Equal(slices.Compact(levels), []string{"Alpha"}) ||
		!reflect.DeepEqual(metadata.Get("status::stability::alpha"), []any{"logs", "metrics", "traces"}) {
		t.Errorf("%s is %v, but the metadata is %v", factory.Type(), levels, metadata.ToStringMap())
	}
}
