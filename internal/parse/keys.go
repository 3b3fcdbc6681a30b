package parse

import (
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/lintel/lintel/internal/suggest"
	"github.com/lintel/lintel/internal/yamldoc"
)

// keyTable defines the keys of one kind of mapping. The parser and the JSON Schema both come from it.
type keyTable[T any] []key[T]

type key[T any] struct {
	name  string
	doc   string
	shape jsonShape
	set   func(*parser, *T, *yaml.Node)
}

func (t keyTable[T]) names() []string {
	names := make([]string, len(t))
	for i, key := range t {
		names[i] = key.name
	}
	return names
}

// parse fills in target and returns the node of each key that was given, or nil if node is no mapping.
func (t keyTable[T]) parse(p *parser, target *T, node *yaml.Node) map[string]*yaml.Node {
	entries := p.entries(node)
	if node == nil || p.givenUp() || yamldoc.Resolve(node).Kind != yaml.MappingNode {
		return nil
	}
	given, names := map[string]*yaml.Node{}, t.names()
	for _, entry := range entries {
		if p.givenUp() {
			break
		}
		if i := slices.Index(names, entry.Name); i >= 0 {
			given[entry.Name] = entry.Key
			t[i].set(p, target, entry.Value)
			continue
		}
		p.errorf(entry.Key, suggest.Fix(entry.Name, names), "unknown key %.64q", entry.Name)
		// One typo is one error: do not also say that the key it stands for is missing.
		if meant, typo := suggest.Nearest(entry.Name, names); typo && given[meant] == nil {
			given[meant] = entry.Key
		}
	}
	return given
}
