package parse

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/internal/suggest"
)

const everyoneKeyword = "everyone"

// maxSuggestions bounds the search for near names, which compares with every program.
const maxSuggestions = 20

// grantees parses a list of programs. A bare path in it is one in the given containers, or on the host for nil.
func (p *parser) grantees(node *yaml.Node, container *spec.Selector) (grantees spec.Grantees) {
	scope := container.Canonical()
	programs := parseSet(p, node, func(item *yaml.Node) (*spec.Program, string) {
		text, ok := p.text(item)
		switch {
		case !ok:
		case strings.EqualFold(text, everyoneKeyword):
			grantees.Everyone = true
		case strings.Contains(text, "/"):
			if exe := p.path(item); exe != nil {
				return p.bareProgram(item, exe, container, scope), exe.Pattern
			}
		case p.named[text] != nil:
			return p.named[text], text
		case !p.unreadable:
			p.errorf(item, p.unknownProgramFix(text), "unknown program %.128q", text)
		}
		return nil, ""
	})
	grantees.Programs = append(grantees.Programs, programs...)
	return grantees
}

func (p *parser) bareProgram(node *yaml.Node, exe *spec.Path, container *spec.Selector, scope string) *spec.Program {
	key := scope + exe.Pattern
	if p.bare[key] == nil {
		p.bare[key] = &spec.Program{Name: exe.Pattern, Position: exe.Position, Action: spec.Deny, Exes: []spec.Path{*exe}, Container: container}
		p.addProgram(p.bare[key], node)
	}
	return p.bare[key]
}

func (p *parser) unknownProgramFix(name string) string {
	if len(p.problems) < maxSuggestions && len(p.named) <= p.quota.programs.most {
		known := append(slices.Sorted(maps.Keys(p.named)), everyoneKeyword)
		if _, typo := suggest.Nearest(name, known); typo {
			return suggest.Fix(name, known)
		}
	}
	return `define it under "programs", or write its absolute path`
}

// granteesWithoutFile parses a list that is no right on files, and in which "owner" would mean nothing.
func (p *parser) granteesWithoutFile(node *yaml.Node, key string, container *spec.Selector) spec.Grantees {
	grantees := p.grantees(node, container)
	for _, program := range grantees.Programs {
		if program.Owner {
			p.errorf(node, `list it only under "read", "write" and "run"`, `the program %.128q has "owner", and cannot be under %q`, program.Name, key)
		}
	}
	return grantees
}

// programList parses such a list in which "everyone" would undo the protection, or the rule.
func (p *parser) programList(node *yaml.Node, key string, container *spec.Selector) []*spec.Program {
	grantees := p.granteesWithoutFile(node, key, container)
	if grantees.Everyone {
		p.errorf(node, "list the programs", `"everyone" cannot be under %q`, key)
	}
	return grantees.Programs
}

func (p *parser) defineUpdaters(file *policyFile) {
	for _, program := range p.programList(file.updaters, "updaters", nil) {
		if !slices.Contains(p.policy.Updaters, program) {
			p.policy.Updaters = append(p.policy.Updaters, program)
		}
	}
}
