package parse

import (
	"go.yaml.in/yaml/v4"

	"github.com/lintel/lintel/internal/spec"
)

var selectorKeys = keyTable[spec.Selector]{
	{"namespace", "The Kubernetes namespace.", textShape,
		func(p *parser, s *spec.Selector, n *yaml.Node) { s.Namespace = p.nonEmptyText(n) }},
	{"pod", "The pod's name.", textShape,
		func(p *parser, s *spec.Selector, n *yaml.Node) { s.Pod = p.nonEmptyText(n) }},
	{"name", "The container's name.", textShape,
		func(p *parser, s *spec.Selector, n *yaml.Node) { s.Name = p.nonEmptyText(n) }},
	{"image", "The image.", textShape,
		func(p *parser, s *spec.Selector, n *yaml.Node) { s.Image = p.nonEmptyText(n) }},
	{"labels", "Labels of the pod or of the container.", namedShape(scalarShape), (*parser).labels},
}

func (p *parser) selector(node *yaml.Node) *spec.Selector {
	selector, before := &spec.Selector{}, len(p.problems)
	selectorKeys.parse(p, selector, node)
	if len(p.problems) == before && selector.Canonical() == (&spec.Selector{}).Canonical() {
		p.errorf(node, `write {name: "*"} for all containers`, "the container selector is empty")
	}
	return selector
}

func (p *parser) labels(selector *spec.Selector, node *yaml.Node) {
	selector.Labels = map[string]string{}
	for _, entry := range p.entries(node) {
		selector.Labels[entry.Name], _ = p.text(entry.Value)
	}
}
