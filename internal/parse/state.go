package parse

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/internal/suggest"
	"github.com/lintel/lintel/internal/yamldoc"
)

const (
	maxParseProblems = 1000
	maxNameBytes     = 128
)

// parser collects a policy and all that is wrong with it.
type parser struct {
	policy   *spec.Policy
	problems spec.Problems
	// reported keeps a fault in an anchor from being repeated for each alias.
	reported map[spec.Problem]bool
	// unreadable is set when a file could not be read, and so may define programs that seem unknown.
	unreadable bool
	file       string

	// layer is that of the file which is being read.
	layer *spec.Layer
	// tenant is nil for the host's own policy.
	tenant *spec.Tenant

	named, bare map[string]*spec.Program
	// claimed holds where each name, path and address that must be unique was first used.
	claimed map[claim]spec.Position
	quota   quota
}

// claim is something that must be unique within a layer, or with no layer within the whole policy.
type claim struct {
	layer             *spec.Layer
	scope, kind, name string
}

func (p *parser) at(node *yaml.Node) spec.Position {
	return spec.Position{File: p.file, Line: node.Line, Column: node.Column}
}

func (p *parser) givenUp() bool { return len(p.problems) >= maxParseProblems }

func (p *parser) report(problem spec.Problem) {
	if !p.givenUp() && !p.reported[problem] {
		p.reported[problem] = true
		p.problems = append(p.problems, problem)
	}
}

func (p *parser) fault(fault *yamldoc.Error) {
	p.report(spec.Problem{Position: spec.Position{File: p.file, Line: fault.Line, Column: fault.Column}, Message: fault.Message, Fix: fault.Fix})
}

func (p *parser) errorf(node *yaml.Node, fix, format string, args ...any) {
	p.fault(yamldoc.Errorf(node, fix, format, args...))
}

// claim reports a second use.
func (p *parser) claim(key claim, position spec.Position, fix string) bool {
	first, taken := p.claimed[key]
	if taken {
		p.report(spec.Problem{Position: position, Message: fmt.Sprintf("duplicate %s %q, first at %s", key.kind, key.name, first), Fix: fix})
	} else {
		p.claimed[key] = position
	}
	return !taken
}

func (p *parser) text(node *yaml.Node) (string, bool) {
	text, fault := yamldoc.Scalar(node)
	if fault != nil {
		p.fault(fault)
		return "", false
	}
	if strings.Contains(text, "\x00") {
		p.errorf(node, "remove it", "the value holds a NUL byte")
		return "", false
	}
	return text, true
}

func (p *parser) nonEmptyText(node *yaml.Node) string {
	text, ok := p.text(node)
	if ok && text == "" {
		p.errorf(node, "give a value, or remove the key", "the value is empty")
	}
	return text
}

// entries accepts a nil node, for a section that is left out.
func (p *parser) entries(node *yaml.Node) []yamldoc.Entry {
	if node == nil || p.givenUp() {
		return nil
	}
	entries, faults := yamldoc.Entries(node)
	for _, fault := range faults {
		p.fault(fault)
	}
	return entries
}

func (p *parser) items(node *yaml.Node) []*yaml.Node {
	if node == nil || p.givenUp() {
		return nil
	}
	if yamldoc.IsNull(node) {
		p.errorf(node, "write [] for an empty list", "expected a list, found nothing")
		return nil
	}
	return yamldoc.Items(node)
}

// parseSet parses a list in which nothing may repeat. It never returns nil.
// item returns a value and its identity, or "" for an item that it has reported.
func parseSet[T any](p *parser, node *yaml.Node, item func(*yaml.Node) (T, string)) []T {
	children := p.items(node)
	values, seen := make([]T, 0, len(children)), make(map[string]bool, len(children))
	for _, child := range children {
		if p.givenUp() {
			break
		}
		switch value, identity := item(child); {
		case identity == "":
		case seen[identity]:
			p.errorf(child, "remove one", "duplicate %.256q in this list", identity)
		default:
			seen[identity] = true
			values = append(values, value)
		}
	}
	return values
}

// parseWord parses one of a fixed set of keywords, in any letter case, and returns "" for anything else.
func parseWord[T ~string](p *parser, node *yaml.Node, what string, words []string) T {
	text, ok := p.text(node)
	word := strings.ToLower(text)
	if ok && !slices.Contains(words, word) {
		p.errorf(node, suggest.Fix(text, words), "unknown %s %.64q", what, text)
		return ""
	}
	return T(word)
}

var nameFix = fmt.Sprintf("use 1 to %d bytes of printable text", maxNameBytes)

func isName(name string) bool {
	isUnprintable := func(char rune) bool { return !unicode.IsPrint(char) }
	return name != "" && len(name) <= maxNameBytes && utf8.ValidString(name) && !strings.ContainsFunc(name, isUnprintable)
}

// checkName validates the name of a rule or a program, which ends up in records and metrics.
func (p *parser) checkName(entry yamldoc.Entry, what string) bool {
	name := entry.Name
	if !isName(name) {
		p.errorf(entry.Key, nameFix, "%.64q cannot name a %s", name, what)
		return false
	}
	return p.claim(claim{kind: what, name: name}, p.at(entry.Key), "rename one")
}
