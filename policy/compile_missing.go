package policy

import (
	"errors"
	"io/fs"
	"iter"
	"regexp"
	"slices"
	"sync"

	"github.com/lintel/lintel/internal/pack"
)

// shellWildcard finds what a shell would expand, and a policy does not.
var shellWildcard = regexp.MustCompile(`\{[^{}]*(,|\.\.)[^{}]*\}|\[[^/\]]+\]|\?`)

// warnOfShellWildcards also takes the paths that no scope has looked up: those of a container that is not running,
// and the part after a "*" that the kernel matches.
func (c *compiler) warnOfShellWildcards() {
	for p, selector := range c.policy.allPaths() {
		characters := shellWildcard.FindString(p.Pattern)
		if characters == "" || slices.ContainsFunc(c.scopesOf(selector, p.Position), func(s *scope) bool { return s.hasFileAt(p) }) {
			continue
		}
		c.warnf(p.Position, `list each path, or use "*", which is the only wildcard`,
			"%q names no file that can be seen here, and its %q is taken as plain characters", p.Pattern, characters)
	}
}

func (s *scope) hasFileAt(p Path) bool {
	files := freeWalker(s.files, s.mounts)
	files.follows, files.limit = s.follows, s.roomPerPattern
	return slices.ContainsFunc(files.resolve(p.Pattern, true), func(m match) bool { return m.exists })
}

// warnMissing warns of a path that names no file, since that may be a typing error.
func (c *compiler) warnMissing(p Path, format string, args ...any) {
	if !c.isFromPack(p) && !shellWildcard.MatchString(p.Pattern) {
		c.warnf(p.Position, "", format, args...)
	}
}

// warnUnseen warns of a path that could not be looked up. Only root may look into some of a pack's, and the sensor is root.
func (c *compiler) warnUnseen(p Path, cause error, format string, args ...any) {
	if !errors.Is(cause, fs.ErrPermission) || !c.isFromPack(p) {
		c.warnf(p.Position, "", format, args...)
	}
}

// isFromPack reports whether a path is spelled as in a pack, and stands in a file that has one of that pack's rules.
// A pack names more than any one host has. The user's copy carries no other sign of where it came from.
func (c *compiler) isFromPack(p Path) bool {
	names := packRulesByPath()[p.Pattern]
	return len(names) > 0 && slices.ContainsFunc(c.policy.Rules, func(rule *Rule) bool {
		return rule.Position.File == p.Position.File && slices.Contains(names, rule.Name)
	})
}

// packRulesByPath gives, for each path in a pack, the names of all that pack's rules.
var packRulesByPath = sync.OnceValue(func() map[string][]string {
	names := map[string][]string{}
	for _, file := range pack.All() {
		parsed, err := Parse(Source{Name: file.Name, Data: []byte(file.Text)})
		if err != nil {
			panic(err) // The packs are part of this program, and their tests parse each one.
		}
		for p := range parsed.allPaths() {
			for _, rule := range parsed.Rules {
				names[p.Pattern] = append(names[p.Pattern], rule.Name)
			}
		}
	}
	return names
})

// allPaths yields each path of the policy, with the selector of the containers in which it lies, or nil.
func (p *Policy) allPaths() iter.Seq2[Path, *Selector] {
	return func(yield func(Path, *Selector) bool) {
		for _, rule := range p.Rules {
			for _, path := range slices.Concat(rule.Files, rule.Devices) {
				if !yield(path, rule.Container) {
					return
				}
			}
		}
		for _, program := range p.Programs {
			for _, path := range program.allPaths() {
				if !yield(path, program.Container) {
					return
				}
			}
		}
	}
}

func (p *Program) allPaths() []Path {
	paths := slices.Concat(p.Code, p.Inherit, p.OnlyRuns, p.OnlyReads, p.OnlyWrites)
	for _, path := range []*Path{p.Exe, p.Script, p.Interpreter, p.Cwd} {
		if path != nil {
			paths = append(paths, *path)
		}
	}
	return paths
}
