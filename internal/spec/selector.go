package spec

import (
	"fmt"
	"slices"

	"github.com/lintel/lintel/internal/filetree"
)

// Selector picks containers. Empty fields match all, and "*" matches any run of characters.
type Selector struct {
	Namespace string
	Pod       string
	Name      string
	Image     string
	Labels    map[string]string
}

// Canonical is the same for equal selectors, and empty for the host.
func (s *Selector) Canonical() string {
	if s == nil {
		return ""
	}
	return fmt.Sprintf("%q", *s)
}

func matchesWildcard(pattern, text string) bool { return filetree.Matches(pattern, "*", text) }

// Matches reports whether the selector picks a container.
func (s *Selector) Matches(c filetree.Container) bool {
	if i := slices.IndexFunc(c.ImageAliases, func(alias string) bool { return matchesWildcard(s.Image, alias) }); i >= 0 {
		c.Image = c.ImageAliases[i]
	}
	for _, field := range [][2]string{{s.Namespace, c.Namespace}, {s.Pod, c.Pod}, {s.Name, c.Name}, {s.Image, c.Image}} {
		if field[0] != "" && !matchesWildcard(field[0], field[1]) {
			return false
		}
	}
	for key, pattern := range s.Labels {
		if value, ok := c.Labels[key]; !ok || !matchesWildcard(pattern, value) {
			return false
		}
	}
	return true
}

// Selects reports whether any rule or program picks a container.
func (p *Policy) Selects(c filetree.Container) bool {
	return slices.ContainsFunc(p.Rules, func(r *Rule) bool { return r.Container != nil && r.Container.Matches(c) }) ||
		slices.ContainsFunc(p.Programs, func(g *Program) bool { return g.Container != nil && g.Container.Matches(c) })
}
