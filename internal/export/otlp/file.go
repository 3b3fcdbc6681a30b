package otlp

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/export/journal"
	"github.com/lintel/lintel/internal/yamldoc"
)

// The SDK can set itself up from such a file too, but does not then say which records were delivered, and the journal must know.

// providers says where the file keeps each signal's exporters.
var providers = []struct {
	signal, key, list string
	kinds             []string
}{
	{"logs", "logger_provider", "processors", []string{"batch", "simple"}},
	{"metrics", "meter_provider", "readers", []string{"periodic", "pull"}},
	{"traces", "tracer_provider", "processors", []string{"batch", "simple"}},
}

// readFile puts the declarative configuration that a variable names in place of the variables.
func (env *environment) readFile(name string) {
	file := &document{path: env.text(name), referenced: map[string]bool{name: true}}
	variables := env.values
	env.values = map[string]string{}
	for _, kept := range resourceVariables {
		file.referenced[kept] = true
		if variables[kept] != "" {
			env.values[kept] = variables[kept]
		}
	}
	root, err := file.open()
	if err != nil {
		// There is no telling which signals were meant to be sent, so all are held.
		env.complain(name, "%v", err)
		for _, p := range providers {
			env.values[selectorOf(p.signal)] = "otlp"
		}
		return
	}
	env.set("OTEL_SDK_DISABLED", root.get("disabled"))
	env.readResource(root.get("resource"))
	env.setLimits("OTEL_", root.get("attribute_limits"))
	env.setLimits("OTEL_LOGRECORD_", root.get("logger_provider").get("limits"))
	env.setLimits("OTEL_SPAN_", root.get("tracer_provider").get("limits"))
	env.set("OTEL_METRICS_EXEMPLAR_FILTER", root.get("meter_provider").get("exemplar_filter"))
	env.readSampler(root.get("tracer_provider").get("sampler"))
	env.mistakes = append(env.mistakes, file.mistakes...)
	env.readProviders(root)
	for _, unused := range file.takeUnread(0) {
		env.warnings = append(env.warnings, unused.origin()+" has no effect: Lintel does not use it")
	}
	for _, variable := range slices.Sorted(maps.Keys(variables)) {
		if !file.referenced[variable] && !serviceLink.MatchString(variable) {
			env.warnings = append(env.warnings, variable+" has no effect: the file that "+name+" names does not refer to it")
		}
	}
}

func (d *document) open() (*field, error) {
	var data []byte
	err := new(journal.Gate).Do(func() (err error) {
		data, err = yamldoc.ReadFile(d.path)
		return err
	}, nil)
	if err != nil {
		return nil, err
	}
	documents, fault := new(yamldoc.Reader).Documents(data)
	if fault != nil {
		return nil, fmt.Errorf("%s:%w", d.path, fault)
	}
	if len(documents) != 1 {
		return nil, fmt.Errorf("%s must hold one YAML document", d.path)
	}
	root := &field{document: d, node: documents[0], line: documents[0].Line}
	if format := root.get("file_format"); !strings.HasPrefix(format.text(), "1.") {
		return nil, errors.New(format.origin() + ` must be "1.0" or a later 1.x`)
	}
	return root, nil
}

func (env *environment) set(name string, f *field) { env.setTo(name, f.text(), f) }

func (env *environment) setTo(name, value string, from *field) {
	if value != "" {
		env.values[name], env.origins[name] = value, from.origin()
	}
}

func (env *environment) setLimits(prefix string, limits *field) {
	env.set(prefix+"ATTRIBUTE_COUNT_LIMIT", limits.get("attribute_count_limit"))
	env.set(prefix+"ATTRIBUTE_VALUE_LENGTH_LIMIT", limits.get("attribute_value_length_limit"))
}

func (env *environment) readProviders(root *field) {
	for _, p := range providers {
		root.mistakes = nil
		provider := root.get(p.key)
		var chosen []string
		for _, item := range provider.get(p.list).items() {
			for _, kind := range p.kinds {
				chosen = env.readExporter(p.signal, item.get(kind), chosen)
			}
		}
		if provider.exists() && len(chosen) == 0 && len(root.mistakes) == 0 {
			provider.complain("it has no exporter under " + p.list)
		}
		env.setTo(selectorOf(p.signal), strings.Join(chosen, ","), provider)
		env.inFile[p.signal] = root.mistakes
	}
}

// readExporter adds the exporter of a processor or a reader to those that are chosen.
func (env *environment) readExporter(signal string, processor *field, chosen []string) []string {
	if processor.key == "periodic" && !slices.Contains(chosen, "otlp") {
		env.set("OTEL_METRIC_EXPORT_INTERVAL", processor.get("interval"))
		env.set("OTEL_METRIC_EXPORT_TIMEOUT", processor.get("timeout"))
	}
	for _, exporter := range processor.get("exporter").fields() {
		exporter.read = true
		switch {
		case exporter.key == "console":
			chosen = append(chosen, "console")
		case exporter.key == "prometheus/development" && signal == "metrics":
			chosen = append(chosen, "prometheus")
			exporter.fields() // Its host and port are warned of, since the listen setting has those.
		case exporter.key != "otlp_http" && exporter.key != "otlp_grpc":
			exporter.complain("not one of otlp_http, otlp_grpc, console")
		case slices.Contains(chosen, "otlp"):
			env.warnings = append(env.warnings, exporter.origin()+" has no effect: each signal goes to its first OTLP exporter alone")
		default:
			chosen = append(chosen, "otlp")
			env.readOTLP(signal, exporter)
		}
	}
	return chosen
}

func (env *environment) readOTLP(signal string, exporter *field) {
	prefix, before := prefixOf(signal), len(exporter.unread)
	security := exporter.get("tls")
	for setting, f := range map[string]*field{
		"ENDPOINT": exporter.get("endpoint"), "COMPRESSION": exporter.get("compression"), "TIMEOUT": exporter.get("timeout"),
		"CERTIFICATE": security.get("ca_file"), "CLIENT_CERTIFICATE": security.get("cert_file"), "CLIENT_KEY": security.get("key_file"),
	} {
		env.set(prefix+setting, f)
	}
	if exporter.key == "otlp_grpc" {
		env.setTo(prefix+"PROTOCOL", GRPC, exporter)
		env.set(prefix+"INSECURE", security.get("insecure"))
	} else if encoding := exporter.get("encoding"); encoding.text() == "" || encoding.text() == "protobuf" {
		env.setTo(prefix+"PROTOCOL", HTTP, exporter)
	} else {
		encoding.complain("Lintel sends only protobuf")
	}
	env.setTo(prefix+"HEADERS", headersOf(exporter), exporter.child("headers", exporter.line, nil))
	if signal == "metrics" {
		temporality := exporter.get("temporality_preference")
		env.setTo(prefix+"TEMPORALITY_PREFERENCE", strings.Replace(temporality.text(), "low_memory", "lowmemory", 1), temporality)
		env.set(prefix+"DEFAULT_HISTOGRAM_AGGREGATION", exporter.get("default_histogram_aggregation"))
	}
	// A key that is misspelt here could send the data elsewhere, or with less protection.
	for _, unknown := range exporter.takeUnread(before) {
		unknown.complain("Lintel does not know this key")
	}
}

// headersOf gives an exporter's headers as a variable would have them.
func headersOf(exporter *field) string {
	var headers []string
	if list := exporter.get("headers_list").text(); list != "" {
		headers = append(headers, list)
	}
	for _, header := range exporter.get("headers").items() {
		name, value := header.get("name").text(), header.get("value").text()
		if value != "" {
			headers = append(headers, url.PathEscape(name)+"="+url.PathEscape(value))
		}
	}
	return strings.Join(headers, ",")
}

func (env *environment) readSampler(sampler *field) {
	prefix := ""
	if parent := sampler.get("parent_based"); parent.exists() {
		prefix, sampler = "parentbased_", parent.get("root")
	}
	for key, kind := range map[string]string{"always_on": "always_on", "always_off": "always_off", "trace_id_ratio_based": "traceidratio"} {
		if chosen := sampler.get(key); chosen.exists() {
			env.setTo("OTEL_TRACES_SAMPLER", prefix+kind, chosen)
			env.set("OTEL_TRACES_SAMPLER_ARG", chosen.get("ratio"))
		}
	}
}
