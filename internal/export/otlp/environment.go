package otlp

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
)

// environment holds the OTEL_* variables. A file is read as the variables that it stands for, so that both are checked alike.
type environment struct {
	values map[string]string
	// origins says where in the file each value is from.
	origins map[string]string
	// attributes are those that the file gives the resource.
	attributes []attribute.KeyValue
	// inFile holds the mistakes in the file's section for each signal.
	inFile map[string][]string

	mistakes, warnings []string
}

func readEnvironment() *environment {
	env := &environment{values: map[string]string{}, origins: map[string]string{}, inFile: map[string][]string{}}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if value = strings.TrimSpace(value); strings.HasPrefix(name, "OTEL_") && value != "" {
			env.values[name] = value
		}
	}
	for _, name := range []string{"OTEL_CONFIG_FILE", "OTEL_EXPERIMENTAL_CONFIG_FILE"} {
		if env.isSet(name) {
			env.readFile(name)
			break
		}
	}
	return env
}

func (env *environment) isSet(name string) bool { return env.values[name] != "" }

func (env *environment) keyword(name string) string { return strings.ToLower(env.values[name]) }

func (env *environment) origin(name string) string { return cmp.Or(env.origins[name], name) }

func addOnce(list []string, text string) []string {
	if slices.Contains(list, text) {
		return list
	}
	return append(slices.Clip(list), text)
}

func (env *environment) complain(name, format string, args ...any) {
	env.mistakes = addOnce(env.mistakes, env.origin(name)+": "+fmt.Sprintf(format, args...))
}

func (env *environment) warn(name, why string) {
	env.warnings = addOnce(env.warnings, env.origin(name)+" has no effect: "+why)
}

// text complains of quotes around a value. It leaves them out, so that they cause no second complaint.
func (env *environment) text(name string) string {
	text := env.values[name]
	if len(text) < 2 || text[0] != '"' && text[0] != '\'' || text[len(text)-1] != text[0] {
		return text
	}
	env.complain(name, "the value is in quotes, which would become part of it; remove them (docker --env-file keeps them)")
	return text[1 : len(text)-1]
}

func (env *environment) choice(name string, allowed ...string) string {
	text := env.text(name)
	chosen := strings.ToLower(text)
	if chosen != "" && !slices.Contains(allowed, chosen) {
		env.complain(name, "%q is not one of %s", text, strings.Join(allowed, ", "))
	}
	return chosen
}

func (env *environment) milliseconds(name string, fallback time.Duration) time.Duration {
	n, err := strconv.ParseInt(env.values[name], 10, 32)
	if err == nil && n > 0 {
		return time.Duration(n) * time.Millisecond
	}
	if env.isSet(name) {
		env.warn(name, fmt.Sprintf("%q is not a positive number of milliseconds, so it is %d", env.values[name], fallback.Milliseconds()))
	}
	return fallback
}

// timeout takes 0 for no limit, as the specification says.
func (env *environment) timeout(name string, fallback time.Duration) time.Duration {
	if env.values[name] == "0" {
		return 0
	}
	return env.milliseconds(name, fallback)
}
