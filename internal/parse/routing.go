package parse

import (
	"regexp"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/lintel/lintel/internal/spec"
)

const (
	maxLabels          = 8
	maxLabelValueBytes = 256

	severityDoc = "How much a violation matters, for routing alerts."
	labelsDoc   = "Up to eight pairs of text that records and alerts carry, such as the team to tell."
)

var (
	severities = []string{string(spec.Low), string(spec.Medium), string(spec.High), string(spec.Critical)}
	// A key becomes part of an attribute's name and of a Prometheus label, and must stay itself in both.
	labelKey    = regexp.MustCompile(`^[a-z][a-z0-9]*(_[a-z0-9]+)*$`)
	labelsShape = jsonShape{"type": "object", "additionalProperties": scalarShape, "maxProperties": maxLabels, "propertyNames": jsonShape{"pattern": labelKey.String()}}
)

func (p *parser) severity(node *yaml.Node) spec.Severity {
	return parseWord[spec.Severity](p, node, "severity", severities)
}

func (p *parser) routingLabels(node *yaml.Node) map[string]string {
	labels := map[string]string{}
	for i, entry := range p.entries(node) {
		value := p.nonEmptyText(entry.Value)
		switch {
		case i == maxLabels:
			p.errorf(entry.Key, "remove some", "there are more than %d labels", maxLabels)
		case !labelKey.MatchString(entry.Name) || len(entry.Name) > maxNameBytes:
			p.errorf(entry.Key, "use lower-case letters, digits and single underscores, starting with a letter", "%.64q cannot be a label's key", entry.Name)
		case len(value) > maxLabelValueBytes || !utf8.ValidString(value):
			p.errorf(entry.Value, "", "a label's value is text of up to %d bytes", maxLabelValueBytes)
		}
		labels[entry.Name] = value
	}
	return labels
}
