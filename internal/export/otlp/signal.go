package otlp

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
)

func selectorOf(signal string) string { return "OTEL_" + strings.ToUpper(signal) + "_EXPORTER" }

// prefixOf begins the names of a signal's own exporter settings.
func prefixOf(signal string) string { return "OTEL_EXPORTER_OTLP_" + strings.ToUpper(signal) + "_" }

// variable names the signal's own form of an exporter setting if that is set, and else the general one.
func (env *environment) variable(s *Signal, setting string) string {
	if own := prefixOf(s.Name) + setting; env.isSet(own) {
		return own
	}
	return "OTEL_EXPORTER_OTLP_" + setting
}

func (env *environment) signal(name string, disabled bool, sharedMistakes []string) Signal {
	s := Signal{Name: name, temporality: sdkmetric.CumulativeTemporalitySelector}
	env.mistakes = nil
	if selector := selectorOf(name); disabled || !env.isSet(selector) {
		s.OTLP = !disabled && env.isSet(env.variable(&s, "ENDPOINT"))
		s.Console = !s.OTLP && name == "logs" && env.keyword(selector) != "none"
	} else {
		env.selectExporters(&s, selector)
	}
	// Where it is in doubt what was meant, the data waits for a backend.
	s.OTLP = s.OTLP || len(env.mistakes) > 0 || !disabled && len(env.inFile[name]) > 0
	if !s.OTLP {
		return s
	}
	env.readEndpoint(&s)
	env.readHeaders(&s)
	env.readTLS(&s)
	env.readTuning(&s)
	if name == "metrics" {
		env.readTemporality(&s)
	}
	if mistakes := slices.Concat(sharedMistakes, env.inFile[name], env.mistakes); len(mistakes) > 0 {
		s.Endpoint, s.mistake = nil, errors.New(strings.Join(mistakes, "; "))
	}
	return s
}

func (env *environment) selectExporters(s *Signal, selector string) {
	for exporter := range strings.SplitSeq(strings.ToLower(env.text(selector)), ",") {
		switch exporter = strings.TrimSpace(exporter); {
		case exporter == "otlp":
			s.OTLP = true
		case exporter == "console":
			s.Console = true
		case exporter == "prometheus" && s.Name == "metrics":
			s.Prometheus = true
		case exporter == "none":
		default:
			env.complain(selector, "%q is not one of otlp, console, none", exporter)
		}
	}
}

func (env *environment) readEndpoint(s *Signal) {
	s.Protocol = env.choice(env.variable(s, "PROTOCOL"), GRPC, HTTP)
	insecure := env.choice(env.variable(s, "INSECURE"), "true", "false") == "true"
	name := env.variable(s, "ENDPOINT")
	address := env.text(name)
	switch {
	case address == "" && s.Protocol == GRPC:
		address = "http://localhost:4317"
	case address == "":
		address = "http://localhost:4318"
	case strings.Contains(address, "://"):
	case s.Protocol == GRPC && insecure:
		address = "http://" + address
	case s.Protocol == GRPC:
		address = "https://" + address
	}
	endpoint, err := url.Parse(address)
	if err != nil || endpoint.Hostname() == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		env.complain(name, "not a URL such as http://collector:4318 or https://collector:4317")
		return
	}
	if endpoint.User != nil || endpoint.RawQuery != "" {
		env.complain(name, "a user name or a query would not be sent; put credentials in the headers")
	}
	if s.Protocol == "" && endpoint.Port() == "4317" {
		s.Protocol = GRPC
	}
	s.Protocol = cmp.Or(s.Protocol, HTTP)
	switch {
	case s.Protocol == GRPC:
		endpoint.Path = ""
	case name == "OTEL_EXPORTER_OTLP_ENDPOINT":
		endpoint.Path = strings.TrimSuffix(endpoint.Path, "/") + "/v1/" + s.Name
	default:
		endpoint.Path = cmp.Or(endpoint.Path, "/")
	}
	s.Endpoint = endpoint
}

// readHeaders lets the later of two headers with one name win.
func (env *environment) readHeaders(s *Signal) {
	s.headers = map[string]string{}
	name := env.variable(s, "HEADERS")
	if !env.isSet(name) {
		return
	}
	for i, header := range strings.Split(env.text(name), ",") {
		key, encoded, found := strings.Cut(header, "=")
		key, encoded = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(encoded)
		decoded, err := url.PathUnescape(encoded)
		badKey := key == "" || strings.Trim(key, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != ""
		if !found || badKey || err != nil || strings.ContainsFunc(decoded, func(r rune) bool { return r < ' ' || r > '~' }) {
			env.complain(name, "entry %d is not name=value in printable ASCII, with any comma or percent sign percent-encoded", i+1)
		}
		s.headers[key] = strings.TrimSpace(decoded)
		// A server may echo the credential without its scheme.
		_, credential, _ := strings.Cut(decoded, " ")
		s.secrets = append(s.secrets, encoded, decoded, credential)
	}
}

func (env *environment) readTuning(s *Signal) {
	s.timeout = env.timeout(env.variable(s, "TIMEOUT"), 10*time.Second)
	switch name := env.variable(s, "COMPRESSION"); env.keyword(name) {
	case "gzip":
		s.gzip = true
	case "none", "":
	default:
		env.warn(name, "Lintel supports only gzip, none")
	}
}

// readTemporality takes a wrong value for a mistake, since a backend that wants deltas would add up the totals.
func (env *environment) readTemporality(s *Signal) {
	switch env.choice("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "cumulative", "delta", "lowmemory") {
	case "delta":
		s.temporality = sdkmetric.DeltaTemporalitySelector
	case "lowmemory":
		s.temporality = sdkmetric.LowMemoryTemporalitySelector
	}
}
