package parse

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/lintel/lintel/internal/kind"
	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/internal/yamldoc"
)

var ruleActions = []string{string(spec.Deny), string(spec.Audit), string(spec.Kill), string(spec.Isolate)}

// ruleDraft holds back the lists of programs, whose meaning depends on a "container" that may come after them.
type ruleDraft struct {
	spec.Rule
	lists map[string]*yaml.Node
}

func holdBack(name, doc string, shape jsonShape) key[ruleDraft] {
	return key[ruleDraft]{name, doc, shape, func(_ *parser, r *ruleDraft, n *yaml.Node) { r.lists[name] = n }}
}

var ruleKeys = slices.Concat(kindKeys(), keyTable[ruleDraft]{
	{"container", "The containers whose files these are, or whose processes a rule on addresses judges.", selectorKeys.shape(),
		func(p *parser, r *ruleDraft, n *yaml.Node) { r.Container = p.selector(n) }},
	holdBack("refuse", "Who, with all they start, has no right under this rule, whatever else it grants.", listShape(textShape)),
	holdBack("quiet", "Whose violations are counted with no record, kill or alert.", listShape(textShape)),
	{"action", "What happens on a violation. The default is the file's action.", wordShape(ruleActions),
		func(p *parser, r *ruleDraft, n *yaml.Node) {
			r.Action = parseWord[spec.Action](p, n, "action", ruleActions)
		}},
	holdBack("log", "The rule's rights whose allowed uses are reported.", listShape(wordShape(rightsOf(kind.Rules...)))),
	{"severity", severityDoc, wordShape(severities), func(p *parser, r *ruleDraft, n *yaml.Node) { r.Severity = p.severity(n) }},
	{"labels", labelsDoc, labelsShape, func(p *parser, r *ruleDraft, n *yaml.Node) { r.Labels = p.routingLabels(n) }},
})

// kindKeys has a key for each kind of rule, and one for each right.
func kindKeys() (keys keyTable[ruleDraft]) {
	for _, of := range kind.Rules {
		keys = append(keys, key[ruleDraft]{of.Key, of.Doc, targetShapes[of.Target], func(p *parser, r *ruleDraft, n *yaml.Node) {
			r.Kind, r.Targets = of, p.targets(of, p.nonEmptyList(n))
		}})
	}
	for _, of := range kind.Rules {
		for _, right := range of.Rights {
			if name := string(right.Operation); !slices.Contains(keys.names(), name) {
				keys = append(keys, holdBack(name, right.Doc, listShape(textShape)))
			}
		}
	}
	return keys
}

func rightsOf(kinds ...*kind.Kind) (rights []string) {
	for _, of := range kinds {
		for _, right := range of.Rights {
			if !slices.Contains(rights, string(right.Operation)) {
				rights = append(rights, string(right.Operation))
			}
		}
	}
	return rights
}

// ownKeysOf lists the keys that go with a kind of rule, and not with every one.
func ownKeysOf(of *kind.Kind) []string {
	if of.InContainers {
		return append(rightsOf(of), "container")
	}
	return rightsOf(of)
}

func (p *parser) defineRules(file *policyFile) {
	for _, entry := range p.entries(file.rules) {
		p.checkName(entry, "rule")
		for _, prefix := range []string{"lintel.", "harden.", "programs."} {
			if strings.HasPrefix(entry.Name, prefix) {
				p.errorf(entry.Key, "choose another name", "names that start with %q are reserved for built-in rules", prefix)
			}
		}
		draft := &ruleDraft{
			Rule:  spec.Rule{Name: entry.Name, Position: p.at(entry.Key), Layer: file.layer, Kind: kind.Files, Action: file.action},
			lists: map[string]*yaml.Node{},
		}
		if given := ruleKeys.parse(p, draft, entry.Value); given != nil {
			p.checkRuleKind(entry, given)
			p.finishRule(draft)
		}
	}
}

func (p *parser) checkRuleKind(entry yamldoc.Entry, given map[string]*yaml.Node) {
	kinds := slices.DeleteFunc(slices.Clone(kind.Rules), func(of *kind.Kind) bool { return given[of.Key] == nil })
	if len(kinds) == 0 {
		keys := ruleKeys[:len(kind.Rules)].names()
		last := len(keys) - 1
		p.errorf(entry.Key, "add "+strings.Join(keys[:last], ", ")+" or "+keys[last], "the rule %.128q protects nothing", entry.Name)
		return
	}
	if len(kinds) > 1 {
		p.errorf(given[kinds[1].Key], "split it into two rules", "a rule has %q or %q, not both", kinds[0].Key, kinds[1].Key)
		return
	}
	own := ownKeysOf(kinds[0])
	for _, other := range kind.Rules {
		for _, key := range ownKeysOf(other) {
			if given[key] != nil && !slices.Contains(own, key) {
				fix := fmt.Sprintf("a rule on %s takes %s", kinds[0].Key, strings.Join(own, ", "))
				p.errorf(given[key], fix, "%q belongs in a rule on %s", key, other.Key)
				delete(given, key)
			}
		}
	}
}

func (p *parser) finishRule(draft *ruleDraft) {
	rule := draft.Rule
	rule.Container = p.within(rule.Container)
	for _, right := range rule.Kind.Rights {
		node := draft.lists[string(right.Operation)]
		if node == nil {
			continue
		}
		grant := spec.Grant{Operation: right.Operation}
		if rule.Kind.Target == kind.File {
			grant.Grantees = p.grantees(node, rule.Container)
		} else {
			grant.Grantees = p.granteesWithoutFile(node, string(right.Operation), rule.Container)
		}
		rule.Grants = append(rule.Grants, grant)
	}
	rule.Quiet = p.granteesWithoutFile(draft.lists["quiet"], "quiet", rule.Container)
	rule.Refuse = p.programList(draft.lists["refuse"], "refuse", rule.Container)
	if node := draft.lists["log"]; node != nil {
		rule.Log = parseSet(p, node, func(item *yaml.Node) (kind.Operation, string) {
			right := parseWord[kind.Operation](p, item, "right", rightsOf(rule.Kind))
			if right == kind.Listen && draft.lists[string(right)] == nil {
				p.errorf(item, `add "listen: [everyone]"`, `the rule says nothing of "listen"`)
			}
			return right, string(right)
		})
	}

	const fix = "only one rule of a layer can decide, so merge the two"
	scope := rule.Container.Canonical()
	for _, path := range rule.Paths {
		p.claim(claim{rule.Layer, scope, "rule on", path.Pattern}, path.Position, fix)
	}
	for _, address := range rule.Addresses {
		p.claim(claim{rule.Layer, rule.Kind.Key + scope, "rule on", address.Canonical()}, address.Position, fix)
	}
	p.policy.Rules = append(p.policy.Rules, &rule)
}

func (p *parser) nonEmptyList(node *yaml.Node) *yaml.Node {
	if yamldoc.IsNull(node) || len(yamldoc.Items(node)) == 0 {
		p.errorf(node, "list what to protect, or remove the rule", "the list is empty")
		return nil
	}
	return node
}
