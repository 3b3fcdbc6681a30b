package settings

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/lintel/lintel/internal/suggest"
	"github.com/lintel/lintel/internal/yamldoc"
)

const maxFileFaults = 100

// fileLayer reads a settings file, in which "cache.entries" may be written flat or nested.
type fileLayer struct {
	*layer
	path string
}

func fromFile(path string) *layer {
	f := fileLayer{newLayer(), path}
	if path == "" {
		return f.layer
	}
	data, err := yamldoc.ReadFile(path)
	if err != nil {
		f.faults = append(f.faults, fmt.Errorf("reading the settings: %w", err))
		return f.layer
	}
	switch roots, fault := new(yamldoc.Reader).Documents(data); {
	case fault != nil:
		f.fault(fault)
	case len(roots) > 1:
		f.fault(yamldoc.Errorf(roots[1], `remove the "---" above it`, "a second YAML document starts here"))
	case len(roots) == 1:
		f.readSection("", roots[0])
	}
	return f.layer
}

func (f fileLayer) fault(faults ...*yamldoc.Error) {
	for _, fault := range faults {
		if len(f.faults) < maxFileFaults {
			f.faults = append(f.faults, fmt.Errorf("%s:%w", f.path, fault))
		}
	}
}

func (f fileLayer) readSection(prefix string, node *yaml.Node) {
	var known []string
	for _, s := range definitions {
		known = append(known, s.key)
	}
	entries, faults := yamldoc.Entries(node)
	f.fault(faults...)
	for _, entry := range entries {
		key := prefix + entry.Name
		isSection := slices.ContainsFunc(known, func(name string) bool { return strings.HasPrefix(name, key+".") })
		switch i := slices.Index(known, key); {
		case len(f.faults) >= maxFileFaults:
			return
		case key == "version":
			if entry.Value.Value != "1" {
				f.fault(yamldoc.Errorf(entry.Value, `this release reads "version: 1"`, "unknown version %.32q", entry.Value.Value))
			}
		case f.values[key] != nil:
			f.fault(yamldoc.Errorf(entry.Key, "remove one", "duplicate key %q", key))
		case i >= 0:
			f.readValue(definitions[i], entry.Value)
		case key == "rules" || key == "programs":
			f.fault(yamldoc.Errorf(entry.Key, "give a policy with --policy, not --config", "%q belongs in a policy", key))
		case isSection || prefix == "" && entry.Value.Kind == yaml.MappingNode && len(entry.Value.Content) > 0:
			f.readSection(key+".", entry.Value)
		default:
			nearest, _ := suggest.Nearest(key, known)
			f.fault(yamldoc.Errorf(entry.Key, fmt.Sprintf("the nearest known one is %q", nearest), "unknown key %.64q", key))
		}
	}
}

func (f fileLayer) readValue(s setting, node *yaml.Node) {
	items := []*yaml.Node{node}
	if s.goType.Kind() == reflect.Slice {
		items = yamldoc.Items(node)
	}
	var texts []string
	for _, item := range items {
		text, fault := yamldoc.Scalar(item)
		if fault != nil {
			if s.goType == reflect.TypeFor[Text]() {
				fault.Fix = fmt.Sprintf(`write "%s: |" and indent the text beneath it`, s.key)
			}
			f.fault(fault)
			return
		}
		texts = append(texts, text)
	}
	f.set(s, fmt.Sprintf("%s:%d:%d: %s", f.path, node.Line, node.Column, s.key), strings.Join(texts, ","), filepath.Dir(f.path))
}
