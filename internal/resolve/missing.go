package resolve

import (
	"errors"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/pack"
	"github.com/lintel/lintel/internal/parse"
	"github.com/lintel/lintel/internal/spec"
)

// shellWildcard finds what a shell would expand, and a policy does not.
var shellWildcard = regexp.MustCompile(`\{[^{}]*(,|\.\.)[^{}]*\}|\[[^/\]]+\]|\?`)

// warnOfShellWildcards also takes the paths that no scope has looked up: those of a container that is not running,
// and the part after a "*" that the kernel matches.
func (a *author) warnOfShellWildcards() {
	for p, selector := range a.policy.Paths() {
		if !hasShellWildcard(*p) || slices.ContainsFunc(a.scopesOf(selector, p.Position), func(s *scope) bool { return s.hasFileAt(*p) }) {
			continue
		}
		a.warn(problemf(p.Position, `list each path, or use "*"`,
			"%q names no file that can be seen here, and its %q is taken as plain characters", p.Pattern, shellWildcard.FindString(p.Pattern)))
	}
}

// The first test spares nearly every path the second, which costs a hundred times as much.
func hasShellWildcard(p spec.Path) bool {
	return strings.ContainsAny(p.Pattern, "{[?") && shellWildcard.MatchString(p.Pattern)
}

func (s *scope) hasFileAt(p spec.Path) bool {
	files := filetree.NewWalker(s.Files, s.Mounts)
	files.Follows, files.Limit = s.Follows, s.roomPerPattern
	return slices.ContainsFunc(files.Resolve(p.Pattern), func(m filetree.Match) bool { return m.Exists })
}

// warnMissing warns of a path that names no file, since that may be a typing error.
func (s *scope) warnMissing(p spec.Path, format string, args ...any) {
	if !s.isFromPack(p) && !hasShellWildcard(p) {
		s.warnf(p.Position, "", format, args...)
	}
}

// warnUnseen warns of a path that could not be looked up. Only root may look into some of a pack's, and the sensor is root.
func (s *scope) warnUnseen(p spec.Path, cause error, format string, args ...any) {
	if !errors.Is(cause, fs.ErrPermission) || !s.isFromPack(p) {
		s.warnf(p.Position, "", format, args...)
	}
}

// isFromPack reports whether a path is spelled as in a pack, and stands in a file that has one of that pack's rules.
// A pack names more than any one host has. The user's copy carries no other sign of where it came from.
func (s *scope) isFromPack(p spec.Path) bool {
	names := packRulesByPath()[p.Pattern]
	return len(names) > 0 && slices.ContainsFunc(s.policy.Rules, func(rule *spec.Rule) bool {
		return rule.Position.File == p.Position.File && slices.Contains(names, rule.Name)
	})
}

// packRulesByPath gives, for each path in a pack, the names of all that pack's rules.
var packRulesByPath = sync.OnceValue(func() map[string][]string {
	names := map[string][]string{}
	for _, file := range pack.All() {
		parsed, err := parse.Policy(spec.Source{Name: file.Name, Data: []byte(file.Text)})
		if err != nil {
			panic(err) // The packs are part of this program, and their tests parse each one.
		}
		for p := range parsed.Paths() {
			for _, rule := range parsed.Rules {
				names[p.Pattern] = append(names[p.Pattern], rule.Name)
			}
		}
	}
	return names
})
