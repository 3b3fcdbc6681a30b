package otlp

import (
	"strconv"
	"strings"

	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// The SDK takes from the environment whatever no option sets. That is wrong for a file and for a given exporter,
// so the options here leave nothing out.

type attributeLimits struct{ count, valueLength int }

var (
	defaultLimits  = attributeLimits{sdktrace.DefaultAttributeCountLimit, sdktrace.DefaultAttributeValueLengthLimit}
	defaultSampler = sdktrace.ParentBased(sdktrace.AlwaysSample())
)

// limits takes SPAN or LOGRECORD, and falls back on the general variables.
func (env *environment) limits(of string) attributeLimits {
	limit := func(kind string, fallback int) int {
		for _, prefix := range []string{"OTEL_" + of + "_", "OTEL_"} {
			if n, err := strconv.ParseUint(env.values[prefix+"ATTRIBUTE_"+kind+"_LIMIT"], 10, 31); err == nil {
				return int(n)
			}
		}
		return fallback
	}
	return attributeLimits{limit("COUNT", defaultLimits.count), limit("VALUE_LENGTH", defaultLimits.valueLength)}
}

func (env *environment) samplingRatio() (ratio float64, valid bool) {
	ratio, err := strconv.ParseFloat(env.values["OTEL_TRACES_SAMPLER_ARG"], 64)
	if err != nil || ratio < 0 || ratio > 1 {
		return 1, false
	}
	return ratio, true
}

func (env *environment) sampler() (sampler sdktrace.Sampler) {
	kind, followsParent := strings.CutPrefix(env.keyword("OTEL_TRACES_SAMPLER"), "parentbased_")
	switch kind {
	case "always_on":
		sampler = sdktrace.AlwaysSample()
	case "always_off":
		sampler = sdktrace.NeverSample()
	case "traceidratio":
		ratio, _ := env.samplingRatio()
		sampler = sdktrace.TraceIDRatioBased(ratio)
	default:
		return defaultSampler
	}
	if followsParent {
		return sdktrace.ParentBased(sampler)
	}
	return sampler
}

// LoggerOptions returns the limits on a log record's attributes.
func (s Signal) LoggerOptions() []sdklog.LoggerProviderOption {
	return []sdklog.LoggerProviderOption{
		sdklog.WithAttributeCountLimit(s.limits.count), sdklog.WithAttributeValueLengthLimit(s.limits.valueLength),
	}
}

// TracerOptions returns the sampler and the limits on a span.
func (s Signal) TracerOptions() []sdktrace.TracerProviderOption {
	return []sdktrace.TracerProviderOption{
		sdktrace.WithSampler(s.sampler),
		sdktrace.WithRawSpanLimits(sdktrace.SpanLimits{
			AttributeCountLimit:       s.limits.count,
			AttributeValueLengthLimit: s.limits.valueLength,
			AttributeValueDepthLimit:  sdktrace.DefaultAttributeValueDepthLimit,
		}),
	}
}
