package policy

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/lintel/lintel/internal/suggest"
	"github.com/lintel/lintel/internal/yamldoc"
)

const (
	maxParseProblems   = 1000
	maxParsedPaths     = 10_000
	maxParsedPrograms  = 1024
	maxParsedAddresses = 10_000
	maxNameBytes       = 128
)

// parser collects a policy and all that is wrong with it.
type parser struct {
	policy   *Policy
	problems Problems
	// reported keeps a fault in an anchor from being repeated for each alias.
	reported map[Problem]bool
	// unreadable is set when a file could not be read, and so may define programs that seem unknown.
	unreadable bool
	file       string

	named, bare map[string]*Program
	// claimed holds where each name, path and address that must be unique was first used.
	claimed          map[[3]string]Position
	paths, addresses int
}

func (p *parser) at(node *yaml.Node) Position {
	return Position{File: p.file, Line: node.Line, Column: node.Column}
}

func (p *parser) givenUp() bool { return len(p.problems) >= maxParseProblems }

func (p *parser) report(problem Problem) {
	if !p.givenUp() && !p.reported[problem] {
		p.reported[problem] = true
		p.problems = append(p.problems, problem)
	}
}

func (p *parser) fault(fault *yamldoc.Error) {
	p.report(Problem{Position{p.file, fault.Line, fault.Column}, fault.Message, fault.Fix})
}

func (p *parser) errorf(node *yaml.Node, fix, format string, args ...any) {
	p.fault(yamldoc.Errorf(node, fix, format, args...))
}

// claim reports a second use of something that must be unique within scope across all files.
func (p *parser) claim(scope, kind, name string, position Position, fix string) bool {
	key := [3]string{scope, kind, name}
	first, taken := p.claimed[key]
	if taken {
		p.report(Problem{position, fmt.Sprintf("duplicate %s %q, first at %s", kind, name, first), fix})
	} else {
		p.claimed[key] = position
	}
	return !taken
}

// within reports the item that goes past a limit, and tells the caller to drop it and all later ones.
func (p *parser) within(node *yaml.Node, count, limit int, what string) bool {
	if count == limit+1 {
		p.errorf(node, "", "the policy has more than the limit of %d,%03d %s", limit/1000, limit%1000, what)
	}
	return count <= limit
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

// checkName validates the name of a rule or a program, which ends up in records and metrics.
func (p *parser) checkName(entry yamldoc.Entry, what string) bool {
	name := entry.Name
	if name == "" || len(name) > maxNameBytes || !utf8.ValidString(name) ||
		strings.ContainsFunc(name, func(char rune) bool { return !unicode.IsPrint(char) }) {
		p.errorf(entry.Key, fmt.Sprintf("use 1 to %d bytes of printable text", maxNameBytes), "%.64q cannot name a %s", name, what)
		return false
	}
	return p.claim("", what, name, p.at(entry.Key), "rename one")
}
