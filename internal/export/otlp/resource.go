package otlp

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
)

// resourceVariables hold beside a file too, since the SDK adds them to every record and span.
var resourceVariables = []string{"OTEL_RESOURCE_ATTRIBUTES", "OTEL_SERVICE_NAME"}

func (env *environment) resource() *resource.Resource {
	attributes, problem := parseAttributes(env.text("OTEL_RESOURCE_ATTRIBUTES"))
	if problem != "" {
		env.complain("OTEL_RESOURCE_ATTRIBUTES", "%s", problem)
	}
	if name := env.text("OTEL_SERVICE_NAME"); name != "" {
		attributes = append(attributes, semconv.ServiceName(name))
	}
	return resource.NewSchemaless(append(attributes, env.attributes...)...)
}

// parseAttributes reads "key=value,…" as the SDK does, and so keeps a value with a stray percent sign as it is.
func parseAttributes(list string) (attributes []attribute.KeyValue, problem string) {
	if list == "" {
		return nil, ""
	}
	for pair := range strings.SplitSeq(list, ",") {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return nil, "an entry is not key=value"
		}
		if strings.ContainsAny(key, `"'`) {
			return nil, "a key has quotes in it; remove them"
		}
		value = strings.TrimSpace(value)
		if decoded, err := url.PathUnescape(value); err == nil {
			value = decoded
		}
		attributes = append(attributes, attribute.String(strings.TrimSpace(key), value))
	}
	return attributes, ""
}

// readResource reads the section of a file.
func (env *environment) readResource(section *field) {
	list := section.get("attributes_list")
	listed, problem := parseAttributes(list.text())
	if problem != "" {
		list.complain(problem)
	}
	env.attributes = listed
	for _, entry := range section.get("attributes").items() {
		name, kind, value := entry.get("name").text(), entry.get("type").text(), entry.get("value")
		typed, err := typedValue(kind, value)
		switch {
		case name == "":
			entry.complain("an attribute has no name")
		case err != nil:
			value.complain(err.Error())
		case typed.Type() != attribute.STRING || typed.AsString() != "":
			env.attributes = append(env.attributes, attribute.KeyValue{Key: attribute.Key(name), Value: typed})
		}
	}
}

func typedValue(kind string, value *field) (attribute.Value, error) {
	switch kind {
	case "", "string":
		return attribute.StringValue(value.text()), nil
	case "bool":
		return parsed(value, strconv.ParseBool, attribute.BoolValue)
	case "int":
		return parsed(value, strconv.Atoi, attribute.IntValue)
	case "double":
		return parsed(value, parseDouble, attribute.Float64Value)
	case "string_array":
		return parsedList(value, func(text string) (string, error) { return text, nil }, attribute.StringSliceValue)
	case "bool_array":
		return parsedList(value, strconv.ParseBool, attribute.BoolSliceValue)
	case "int_array":
		return parsedList(value, strconv.Atoi, attribute.IntSliceValue)
	case "double_array":
		return parsedList(value, parseDouble, attribute.Float64SliceValue)
	}
	return attribute.Value{}, fmt.Errorf("the type %q is not string, bool, int, double or an _array of those", kind)
}

func parseDouble(text string) (float64, error) { return strconv.ParseFloat(text, 64) }

// parsed takes a value that is left out, as by a variable that is not set, for an empty string.
func parsed[T any](value *field, parse func(string) (T, error), wrap func(T) attribute.Value) (attribute.Value, error) {
	if value.text() == "" {
		return attribute.StringValue(""), nil
	}
	result, err := parse(value.text())
	return wrap(result), err
}

func parsedList[T any](value *field, parse func(string) (T, error), wrap func([]T) attribute.Value) (attribute.Value, error) {
	var list []T
	for _, item := range value.items() {
		result, err := parse(item.text())
		if err != nil {
			return attribute.Value{}, err
		}
		list = append(list, result)
	}
	return wrap(list), nil
}
