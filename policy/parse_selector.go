package policy

import (
	"fmt"

	"go.yaml.in/yaml/v4"
)

var selectorKeys = keyTable[Selector]{
	{"namespace", "The Kubernetes namespace.", textShape,
		func(p *parser, s *Selector, n *yaml.Node) { s.Namespace = p.nonEmptyText(n) }},
	{"pod", "The pod's name.", textShape,
		func(p *parser, s *Selector, n *yaml.Node) { s.Pod = p.nonEmptyText(n) }},
	{"name", "The container's name.", textShape,
		func(p *parser, s *Selector, n *yaml.Node) { s.Name = p.nonEmptyText(n) }},
	{"image", "The image.", textShape,
		func(p *parser, s *Selector, n *yaml.Node) { s.Image = p.nonEmptyText(n) }},
	{"labels", "Labels of the pod or of the container.", namedShape(scalarShape), (*parser).labels},
}

func (p *parser) selector(node *yaml.Node) *Selector {
	selector, before := &Selector{}, len(p.problems)
	selectorKeys.parse(p, selector, node)
	if len(p.problems) == before && selector.canonical() == (&Selector{}).canonical() {
		p.errorf(node, `write {name: "*"} for all containers`, "the container selector is empty")
	}
	return selector
}

func (p *parser) labels(selector *Selector, node *yaml.Node) {
	selector.Labels = map[string]string{}
	for _, entry := range p.entries(node) {
		selector.Labels[entry.Name], _ = p.text(entry.Value)
	}
}

// canonical is the same for equal selectors, and empty for the host.
func (s *Selector) canonical() string {
	if s == nil {
		return ""
	}
	return fmt.Sprintf("%q", *s)
}
