package otlp

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// honoured matches the variables that this package acts on.
var honoured = regexp.MustCompile(`^OTEL_(SDK_DISABLED|SERVICE_NAME|RESOURCE_ATTRIBUTES|(LOGS|METRICS|TRACES)_EXPORTER|` +
	`METRIC_EXPORT_(INTERVAL|TIMEOUT)|EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE|` +
	`EXPORTER_OTLP_((LOGS|METRICS|TRACES)_)?(ENDPOINT|PROTOCOL|INSECURE|HEADERS|COMPRESSION|TIMEOUT|CERTIFICATE|CLIENT_CERTIFICATE|CLIENT_KEY))$`)

// limits matches those of the SDK's limits that bear on what Lintel sends.
var limits = regexp.MustCompile(`^OTEL_((SPAN_|LOGRECORD_)?ATTRIBUTE_(COUNT|VALUE_LENGTH)_LIMIT)$`)

// serviceLink matches what Kubernetes sets in every pod for a service with a name such as otel-collector.
var serviceLink = regexp.MustCompile(`_SERVICE_(HOST|PORT)|_PORT($|_\d)`)

// choices holds the values that are honoured of variables that may have others. Any other is warned of.
var choices = map[string][]string{
	"OTEL_METRICS_EXEMPLAR_FILTER": {"trace_based", "always_on", "always_off"},
	"OTEL_TRACES_SAMPLER": {
		"always_on", "always_off", "traceidratio", "parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio",
	},
	"OTEL_PROPAGATORS": {"tracecontext"},
	// The kernel fills fixed buckets.
	"OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION": {"explicit_bucket_histogram"},
}

// idle says why the variables that begin so have no effect.
var idle = map[string]string{
	"OTEL_BLRP_":                "records are batched from the journal; see journal.size",
	"OTEL_BSP_":                 "spans are batched as their records leave the journal",
	"OTEL_LOG_LEVEL":            "use the log.level setting",
	"OTEL_EXPORTER_PROMETHEUS_": "use the listen setting",
	"OTEL_EXPORTER_ZIPKIN_":     "Lintel exports only OTLP",
	"OTEL_EXPORTER_JAEGER_":     "Lintel exports only OTLP",
	"OTEL_ENTITIES":             "use OTEL_RESOURCE_ATTRIBUTES",
	"OTEL_EVENT_":               "Lintel's spans have no events",
	"OTEL_SPAN_EVENT_":          "Lintel's spans have no events",
	"OTEL_LINK_":                "Lintel's spans have no links",
	"OTEL_SPAN_LINK_":           "Lintel's spans have no links",
}

// warnOfIdle looks at every variable that is set, so that none is ignored in silence.
func (env *environment) warnOfIdle(exports bool) {
	for _, name := range slices.Sorted(maps.Keys(env.values)) {
		if why := env.whyIdle(name, exports); why != "" {
			env.warn(name, why)
		}
	}
}

// whyIdle never shows a value, which may be a secret under a misspelt name.
func (env *environment) whyIdle(name string, exports bool) string {
	switch allowed, isChoice := choices[name]; {
	case honoured.MatchString(name):
		if strings.HasPrefix(name, "OTEL_EXPORTER_OTLP_") && !exports {
			return "no signal is exported over OTLP"
		}
		return ""
	case isChoice:
		if !slices.Contains(allowed, env.keyword(name)) {
			return "Lintel supports only " + strings.Join(allowed, ", ")
		}
		return ""
	case limits.MatchString(name):
		if _, err := strconv.ParseUint(env.values[name], 10, 31); err != nil {
			return "it is not a whole number"
		}
		return ""
	case name == "OTEL_TRACES_SAMPLER_ARG":
		if _, valid := env.samplingRatio(); !valid || !strings.HasSuffix(env.keyword("OTEL_TRACES_SAMPLER"), "traceidratio") {
			return "it takes a ratio from 0 to 1, for a traceidratio sampler"
		}
		return ""
	}
	for _, prefix := range slices.Sorted(maps.Keys(idle)) {
		if strings.HasPrefix(name, prefix) {
			return idle[prefix]
		}
	}
	if serviceLink.MatchString(name) {
		return ""
	}
	return "Lintel does not know it"
}
