package parse

import (
	"go.yaml.in/yaml/v4"

	"github.com/lintel/lintel/internal/kind"
	"github.com/lintel/lintel/internal/spec"
)

// maxLayersOfSwitch is as many as the kernel side tells apart in one verdict.
const maxLayersOfSwitch = 15

var switchKeys = keyTable[spec.Rule]{
	{"action", "What happens on a violation. The default is the file's action.", wordShape(ruleActions),
		func(p *parser, r *spec.Rule, n *yaml.Node) {
			r.Action = parseWord[spec.Action](p, n, "action", ruleActions)
		}},
	{"except", "Programs that may.", listShape(textShape), (*parser).except},
	{"severity", severityDoc, wordShape(severities), func(p *parser, r *spec.Rule, n *yaml.Node) { r.Severity = p.severity(n) }},
	{"labels", labelsDoc, labelsShape, func(p *parser, r *spec.Rule, n *yaml.Node) { r.Labels = p.routingLabels(n) }},
}

// hardenKeys takes the file's action as its target.
var hardenKeys = func() (keys keyTable[spec.Action]) {
	shape := eitherShape(wordShape(ruleActions), switchKeys.shape())
	for _, of := range kind.Switches {
		keys = append(keys, key[spec.Action]{of.Key, of.Doc, shape, func(p *parser, action *spec.Action, node *yaml.Node) {
			p.defineSwitch(of, *action, node)
		}})
	}
	return keys
}()

func (p *parser) defineHardening(file *policyFile) { hardenKeys.parse(p, &file.action, file.harden) }

func (p *parser) defineSwitch(of *kind.Kind, action spec.Action, node *yaml.Node) {
	rule := &spec.Rule{Name: "harden." + of.Key, Position: p.at(node), Layer: p.layer, Kind: of, Action: action}
	if node.Kind == yaml.MappingNode {
		switchKeys.parse(p, rule, node)
	} else {
		rule.Action = parseWord[spec.Action](p, node, "action", ruleActions)
	}
	p.claim(claim{layer: p.layer, kind: "switch", name: of.Key}, rule.Position, "set it in one file of the layer only")
	layers := limit{what: "layers that set " + of.Key, most: maxLayersOfSwitch}
	for _, other := range p.policy.Harden {
		if other.Kind == of {
			layers.used++
		}
	}
	if p.count(node, &layers, 1) {
		p.policy.Harden = append(p.policy.Harden, rule)
	}
}

func (p *parser) except(rule *spec.Rule, node *yaml.Node) {
	exceptions := spec.Grantees{Programs: p.programList(node, "except", nil)}
	for _, operation := range rule.Kind.Operations() {
		rule.Grants = append(rule.Grants, spec.Grant{Operation: operation, Grantees: exceptions})
	}
}
