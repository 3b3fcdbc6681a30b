package bomfather

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/lintel/lintel/internal/cli/policytext"
	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/internal/suggest"
	"github.com/lintel/lintel/internal/yamldoc"
	"github.com/lintel/lintel/policy"
)

const maxProblems = 100

// reader reads values, and collects what is wrong with them.
type reader struct {
	file     string
	problems policy.Problems
}

func (r *reader) fault(faults ...*yamldoc.Error) {
	for _, fault := range faults {
		if len(r.problems) < maxProblems {
			position := spec.Position{File: r.file, Line: fault.Line, Column: fault.Column}
			r.problems = append(r.problems, policy.Problem{Position: position, Message: fault.Message, Fix: fault.Fix})
		}
	}
}

func (r *reader) errorf(node *yaml.Node, fix, format string, args ...any) {
	r.fault(yamldoc.Errorf(node, fix, format, args...))
}

// fields returns a mapping's values by key. As in that agent, a key with no value counts as left out.
func (r *reader) fields(node *yaml.Node, known ...string) map[string]*yaml.Node {
	values := map[string]*yaml.Node{}
	if node == nil {
		return values
	}
	entries, faults := yamldoc.Entries(node)
	r.fault(faults...)
	for _, entry := range entries {
		switch {
		case len(r.problems) >= maxProblems:
		case !slices.Contains(known, entry.Name):
			r.errorf(entry.Key, suggest.Fix(entry.Name, known), "unknown key %.64q", entry.Name)
		case !yamldoc.IsNull(entry.Value):
			values[entry.Name] = entry.Value
		}
	}
	return values
}

func (r *reader) items(node *yaml.Node) []*yaml.Node {
	if node == nil || len(r.problems) >= maxProblems {
		return nil
	}
	return yamldoc.Items(node)
}

func (r *reader) text(node *yaml.Node) string {
	if node == nil {
		return ""
	}
	text, fault := yamldoc.Scalar(node)
	if fault != nil {
		r.fault(fault)
	}
	return text
}

func (r *reader) flag(node *yaml.Node) bool {
	switch text := r.text(node); strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off", "":
	default:
		r.errorf(node, "write true or false", "%.64q is not a switch", text)
	}
	return false
}

// valid asks Lintel's own parser about one value of a program's key, and reports its answer at node.
func (r *reader) valid(node *yaml.Node, key, text string) string {
	text = strings.TrimSpace(text)
	probe := fmt.Sprintf("{version: 1, programs: {p: {script: /p, %s: %s}}}", key, policytext.Quote(text))
	_, err := policy.Parse(policy.Source{Data: []byte(probe)})
	if problems, ok := errors.AsType[policy.Problems](err); ok {
		r.errorf(node, problems[0].Fix, "%s", problems[0].Message)
	}
	return text
}

func (r *reader) path(node *yaml.Node, text string) string {
	return path.Clean(r.valid(node, "cwd", text))
}

func (r *reader) addresses(node *yaml.Node) (addresses []string) {
	for _, item := range r.items(node) {
		addresses = append(addresses, strings.ToLower(r.valid(item, "only_connects", r.text(item))))
	}
	return addresses
}

// place is a path on the host, or in the containers that match namespace:pod:name.
type place struct{ container, path string }

// locator reads "key = value | key = value". It returns the parts beyond the place by key.
func (r *reader) locator(node *yaml.Node, extra ...string) (place, map[string]string) {
	known, parts := append([]string{"filepath", "container"}, extra...), map[string]string{}
	before := len(r.problems)
	for part := range strings.SplitSeq(r.text(node), "|") {
		key, value, isPair := strings.Cut(part, "=")
		key = strings.ToLower(strings.TrimSpace(key))
		switch {
		case key == "" && !isPair:
		case !isPair:
			r.errorf(node, `write "filepath = PATH"`, "the locator's part %.128q is not KEY = VALUE", part)
		case !slices.Contains(known, key):
			r.errorf(node, suggest.Fix(key, known), "unknown locator key %.64q", key)
		case parts[key] != "":
			r.errorf(node, "remove one", "the locator has %q twice", key)
		default:
			parts[key] = strings.TrimSpace(value)
		}
	}
	if container := parts["container"]; container != "" && (strings.Count(container, ":") != 2 || strings.ContainsAny(container, "?[")) {
		r.errorf(node, `write NAMESPACE:POD:NAME, with "*" as the only wildcard`, "%.128q cannot select a container", container)
	}
	if len(r.problems) > before {
		return place{}, parts
	}
	if parts["filepath"] == "" {
		r.errorf(node, `add "filepath = PATH"`, "the locator has no filepath")
		return place{}, parts
	}
	return place{parts["container"], r.path(node, parts["filepath"])}, parts
}
