package policy

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/lintel/lintel/internal/yamldoc"
)

var ruleActions = []string{string(Deny), string(Audit), string(Kill), string(Isolate)}

// ruleDraft holds back the lists of programs, whose meaning depends on a "container" that may come after them.
type ruleDraft struct {
	Rule
	read, write, run, connect, use, quiet, refuse, log *yaml.Node
}

var ruleKeys = keyTable[ruleDraft]{
	{"files", `Paths to protect, with all beneath them. "*" matches within one component.`, listShape(pathShape),
		func(p *parser, r *ruleDraft, n *yaml.Node) { r.Files = p.pathList(p.nonEmptyList(n)) }},
	{"addresses", "DNS names, addresses or networks to protect, each with an optional port or range.", listShape(textShape),
		func(p *parser, r *ruleDraft, n *yaml.Node) { r.Addresses = p.addressList(p.nonEmptyList(n)) }},
	{"devices", `Devices to protect: "gpu", or paths under /dev.`, listShape(eitherShape(wordShape([]string{gpuKeyword}), pathShape)),
		func(p *parser, r *ruleDraft, n *yaml.Node) { r.Devices = p.countedPaths(p.nonEmptyList(n), p.device) }},
	{"container", "The containers whose files these are.", selectorKeys.shape(),
		func(p *parser, r *ruleDraft, n *yaml.Node) { r.Container = p.selector(n) }},
	{"read", "Who may read the files.", listShape(textShape),
		func(_ *parser, r *ruleDraft, n *yaml.Node) { r.read = n }},
	{"write", "Who may change, and read, the files.", listShape(textShape),
		func(_ *parser, r *ruleDraft, n *yaml.Node) { r.write = n }},
	{"run", "Who may execute the files. Left out, whoever may read them.", listShape(textShape),
		func(_ *parser, r *ruleDraft, n *yaml.Node) { r.run = n }},
	{"connect", "Who may connect to the addresses.", listShape(textShape),
		func(_ *parser, r *ruleDraft, n *yaml.Node) { r.connect = n }},
	{"use", "Who may open the devices.", listShape(textShape),
		func(_ *parser, r *ruleDraft, n *yaml.Node) { r.use = n }},
	{"refuse", "Who, with all they start, has no right under this rule, whatever else it grants.", listShape(textShape),
		func(_ *parser, r *ruleDraft, n *yaml.Node) { r.refuse = n }},
	{"quiet", "Whose violations are counted with no record, kill or alert.", listShape(textShape),
		func(_ *parser, r *ruleDraft, n *yaml.Node) { r.quiet = n }},
	{"action", "What happens on a violation. The default is the file's action.", wordShape(ruleActions),
		func(p *parser, r *ruleDraft, n *yaml.Node) { r.Action = parseWord[Action](p, n, "action", ruleActions) }},
	{"log", "The rule's rights whose allowed uses are reported.", listShape(wordShape(allRights)),
		func(_ *parser, r *ruleDraft, n *yaml.Node) { r.log = n }},
	{"severity", severityDoc, wordShape(severities), func(p *parser, r *ruleDraft, n *yaml.Node) { r.Severity = p.severity(n) }},
	{"labels", labelsDoc, labelsShape, func(p *parser, r *ruleDraft, n *yaml.Node) { r.Labels = p.routingLabels(n) }},
}

var allRights = []string{string(Read), string(Write), string(Run), string(Connect), string(Use)}

func (r *Rule) rights() []string {
	switch {
	case r.Addresses != nil:
		return []string{string(Connect)}
	case r.Devices != nil:
		return []string{string(Use)}
	}
	return []string{string(Read), string(Write), string(Run)}
}

// keysOfRuleKind lists the keys that go with one kind of rule only.
var keysOfRuleKind = map[string][]string{
	"files":     {"read", "write", "run", "container"},
	"addresses": {"connect"},
	"devices":   {"use"},
}

func (p *parser) defineRules(file *policyFile) {
	for _, entry := range p.entries(file.rules) {
		p.checkName(entry, "rule")
		for _, prefix := range []string{"lintel.", "harden.", "programs."} {
			if strings.HasPrefix(entry.Name, prefix) {
				p.errorf(entry.Key, "choose another name", "names that start with %q are reserved for built-in rules", prefix)
			}
		}
		draft := &ruleDraft{Rule: Rule{Name: entry.Name, Position: p.at(entry.Key), Action: file.action}}
		if given := ruleKeys.parse(p, draft, entry.Value); given != nil {
			p.checkRuleKind(entry, given)
			p.finishRule(draft)
		}
	}
}

func (p *parser) checkRuleKind(entry yamldoc.Entry, given map[string]*yaml.Node) {
	kinds := slices.DeleteFunc([]string{"files", "addresses", "devices"}, func(kind string) bool { return given[kind] == nil })
	if len(kinds) == 0 {
		p.errorf(entry.Key, "add files, addresses or devices", "the rule %.128q protects nothing", entry.Name)
		return
	}
	if len(kinds) > 1 {
		p.errorf(given[kinds[1]], "split it into two rules", "a rule has %q or %q, not both", kinds[0], kinds[1])
		return
	}
	for kind, keys := range keysOfRuleKind {
		for _, key := range keys {
			if kind != kinds[0] && given[key] != nil {
				p.errorf(given[key], fmt.Sprintf("a rule on %s takes %s", kinds[0], strings.Join(keysOfRuleKind[kinds[0]], ", ")),
					"%q belongs in a rule on %s", key, kind)
			}
		}
	}
}

func (p *parser) finishRule(draft *ruleDraft) {
	rule := draft.Rule
	rule.Read = p.grantees(draft.read, rule.Container)
	rule.Write = p.grantees(draft.write, rule.Container)
	if draft.run != nil {
		rule.Run = new(p.grantees(draft.run, rule.Container))
	}
	rule.Connect = p.granteesWithoutFile(draft.connect, "connect", rule.Container)
	rule.Use = p.granteesWithoutFile(draft.use, "use", rule.Container)
	rule.Quiet = p.granteesWithoutFile(draft.quiet, "quiet", rule.Container)
	rule.Refuse = p.programList(draft.refuse, "refuse", rule.Container)
	if draft.log != nil {
		rule.Log = parseSet(p, draft.log, func(item *yaml.Node) (Operation, string) {
			right := parseWord[Operation](p, item, "right", rule.rights())
			return right, string(right)
		})
	}

	const fix = "only one rule can decide, so merge the two"
	scope := rule.Container.canonical()
	for _, path := range slices.Concat(rule.Files, rule.Devices) {
		p.claim(scope, "rule on", path.Pattern, path.Position, fix)
	}
	for _, address := range rule.Addresses {
		p.claim("addresses", "rule on", address.canonical(), address.Position, fix)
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
