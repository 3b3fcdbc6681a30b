package parse

import (
	"go.yaml.in/yaml/v4"

	"github.com/lintel/lintel/internal/kind"
	"github.com/lintel/lintel/internal/spec"
)

var targetShapes = map[kind.Target]jsonShape{
	kind.File:    listShape(pathShape),
	kind.Address: listShape(textShape),
	kind.Device:  listShape(eitherShape(wordShape([]string{spec.GPU}), pathShape)),
}

// targets parses what is listed under a kind's key.
func (p *parser) targets(of *kind.Kind, node *yaml.Node) spec.Targets {
	switch of.Target {
	case kind.Address:
		return spec.Targets{Addresses: p.addressList(node)}
	case kind.Device:
		return spec.Targets{Paths: p.countedPaths(node, p.device)}
	}
	return spec.Targets{Paths: p.pathList(node)}
}
