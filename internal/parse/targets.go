package parse

import (
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/lintel/lintel/internal/kind"
	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/internal/suggest"
)

var targetShapes = map[kind.Target]jsonShape{
	kind.File:         listShape(pathShape),
	kind.Address:      listShape(textShape),
	kind.Capabilities: listShape(textShape),
	kind.Device:       listShape(eitherShape(wordShape([]string{spec.GPU}), pathShape)),
}

// targets parses what is listed under a kind's key.
func (p *parser) targets(of *kind.Kind, node *yaml.Node) spec.Targets {
	switch of.Target {
	case kind.Address:
		return p.peers(node, of.TakesSockets)
	case kind.Capabilities:
		return spec.Targets{Names: parseSet(p, node, p.capability)}
	case kind.Device:
		return spec.Targets{Paths: p.countedPaths(node, p.device)}
	}
	if of.TakesDeepPaths {
		return spec.Targets{Paths: p.countedPaths(node, p.deepPath)}
	}
	return spec.Targets{Paths: p.pathList(node)}
}

func (p *parser) capability(node *yaml.Node) (name, identity string) {
	text, ok := p.text(node)
	number := kind.CapabilityNumber(text)
	if number >= 0 {
		return kind.CapabilityNames[number], kind.CapabilityNames[number]
	}
	if ok {
		p.errorf(node, suggest.Fix(strings.TrimPrefix(strings.ToLower(text), "cap_"), kind.CapabilityNames), "unknown capability %.64q", text)
	}
	return "", ""
}
