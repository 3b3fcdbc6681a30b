package settings

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

const (
	variablePrefix = "LINTEL_"
	fileFlag       = "config"
	fileVariable   = variablePrefix + "CONFIG"
)

// setting is one field of Settings.
type setting struct {
	key, doc, fallback string
	goType             reflect.Type
}

var definitions = func() (all []setting) {
	for field := range reflect.TypeFor[Settings]().Fields() {
		if key := field.Tag.Get("key"); key != "" {
			all = append(all, setting{key, field.Tag.Get("doc"), field.Tag.Get("default"), field.Type})
		}
	}
	return all
}()

func (s setting) variable() string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(s.key, ".", "_"))
}

func (s setting) flag() string { return strings.NewReplacer(".", "-", "_", "-").Replace(s.key) }

func (s setting) typeName() string { return valueTypes[s.goType].name }

func (s setting) parse(text, base string) (any, error) {
	if s.goType != reflect.TypeFor[Text]() {
		// Files of variables often leave a carriage return or quotes behind.
		text = strings.TrimSpace(text)
		if last := len(text) - 1; last > 0 && text[0] == text[last] && strings.Contains(`"'`, text[:1]) {
			text = text[1:last]
		}
	}
	value, err := valueTypes[s.goType].parse(text, base)
	if err != nil {
		return nil, fmt.Errorf("cannot be %.64q; %w", text, err)
	}
	return value, nil
}

// flagValue keeps a flag as text, so that all three spellings are read by the same code.
type flagValue struct{ text, typeName string }

func (v *flagValue) String() string        { return v.text }
func (v *flagValue) Set(text string) error { v.text = text; return nil }
func (v *flagValue) Type() string          { return v.typeName }

// AddFlags adds --config and the flags of the given keys, or of every setting when none is given.
func AddFlags(flags *pflag.FlagSet, keys ...string) {
	flags.Var(&flagValue{typeName: "path"}, fileFlag, "A YAML file of settings.")
	for _, s := range definitions {
		if len(keys) == 0 || slices.Contains(keys, s.key) {
			flag := flags.VarPF(&flagValue{s.fallback, s.typeName()}, s.flag(), "", s.doc)
			if s.goType.Kind() == reflect.Bool {
				flag.NoOptDefVal = "true"
			}
		}
	}
}

// Reference returns a Markdown table of the settings.
func Reference() string {
	var table strings.Builder
	table.WriteString("| Key, variable and flag | Type | Default | Meaning |\n|---|---|---|---|\n")
	for _, s := range definitions {
		fallback := ""
		if s.fallback != "" {
			fallback = "`" + s.fallback + "`"
		} else if s.goType.Kind() == reflect.Bool {
			fallback = "`false`"
		}
		fmt.Fprintf(&table, "| `%s`<br>`%s`<br>`--%s` | %s | %s | %s |\n",
			s.key, s.variable(), s.flag(), s.typeName(), fallback, strings.ReplaceAll(s.doc, "*", `\*`))
	}
	return table.String()
}
