package yamldoc

import (
	"encoding/base64"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Resolve follows an alias.
func Resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// IsNull reports whether a value is missing, "null" or "~".
func IsNull(node *yaml.Node) bool {
	node = Resolve(node)
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

// Describe names the kind of a node, for messages.
func Describe(node *yaml.Node) string {
	switch {
	case Resolve(node).Kind == yaml.MappingNode:
		return "a mapping"
	case Resolve(node).Kind == yaml.SequenceNode:
		return "a list"
	case IsNull(node):
		return "nothing"
	}
	return "a single value"
}

// Scalar returns a single value exactly as written, so that 010 and 1.10 stay text. !!binary is decoded.
func Scalar(node *yaml.Node) (string, *Error) {
	node = Resolve(node)
	if node.Kind != yaml.ScalarNode || IsNull(node) {
		fix := `put the value in quotes if it is "~" or "null", or holds ": " or brackets`
		if IsNull(node) && node.Value == "" {
			fix = "give a value, or remove the key"
		}
		return "", Errorf(node, fix, "expected a single value, found %s", Describe(node))
	}
	switch tag := node.ShortTag(); {
	case tag == "!!binary":
		data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(node.Value), ""))
		if err != nil {
			return "", Errorf(node, "", "the !!binary value is not base64")
		}
		return string(data), nil
	case !strings.HasPrefix(tag, "!!"):
		return "", Errorf(node, `put a value that starts with "!" in quotes`, "unknown YAML tag %.64q", tag)
	}
	return node.Value, nil
}

// Items returns the items of a list. Any other value stands for a list of one.
func Items(node *yaml.Node) []*yaml.Node {
	if node = Resolve(node); node.Kind == yaml.SequenceNode {
		return node.Content
	}
	return []*yaml.Node{node}
}

// Entry is one key of a mapping, and its value.
type Entry struct {
	Name       string
	Key, Value *yaml.Node
}

// Entries returns a mapping's entries, followed by those that "<<" merges in. A repeated key is a fault.
func Entries(node *yaml.Node) (entries []Entry, faults []*Error) {
	if node = Resolve(node); node.Kind != yaml.MappingNode {
		fix := `write "key: value" entries, indented under their parent, or {} for none`
		if strings.Contains(node.Value, noBreakSpace) {
			fix = "replace the no-break space with a plain one"
		}
		return nil, []*Error{Errorf(node, fix, "expected a mapping, found %s", Describe(node))}
	}
	var merged []Entry
	entries = make([]Entry, 0, len(node.Content)/2)
	seen := make(map[string]*yaml.Node, len(node.Content)/2)
	for i := 0; i+1 < len(node.Content); i += 2 {
		key, value := node.Content[i], Resolve(node.Content[i+1])
		name, fault := Scalar(key)
		switch {
		case fault != nil:
			faults = append(faults, fault)
		case key.ShortTag() == "!!merge":
			for _, item := range Items(value) {
				more, moreFaults := Entries(item)
				merged, faults = append(merged, more...), append(faults, moreFaults...)
			}
		case seen[name] != nil:
			faults = append(faults, Errorf(key, "merge the two, or remove one",
				"duplicate key %.128q, first on line %d", name, seen[name].Line))
		default:
			seen[name] = key
			entries = append(entries, Entry{name, key, value})
		}
	}
	for _, entry := range merged {
		if seen[entry.Name] == nil {
			seen[entry.Name] = entry.Key
			entries = append(entries, entry)
		}
	}
	return entries, faults
}
