package policydiff

import (
	"path"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/spec"
)

// cover finds the rules of one layer that a path or an address comes under.
// Within a layer the most specific rule decides, so a new one can open a hole in another.
type cover struct {
	literal, wild map[string]*spec.Rule
	networks      []*spec.Rule
}

// coversOf sorts the rules of the old policy by the layers in which they are now.
func coversOf(before *spec.Policy, current map[string]*part) map[*spec.Layer]*cover {
	covers := map[*spec.Layer]*cover{}
	for _, rule := range before.Rules {
		now := current[rule.Name]
		if now == nil || now.rule == nil {
			continue
		}
		c := covers[now.rule.Layer]
		if c == nil {
			c = &cover{literal: map[string]*spec.Rule{}, wild: map[string]*spec.Rule{}}
			covers[now.rule.Layer] = c
		}
		for _, target := range rule.Paths {
			paths := c.literal
			if target.IsWild() {
				paths = c.wild
			}
			if paths[target.Pattern] == nil || rule.Action != spec.Audit {
				paths[target.Pattern] = rule
			}
		}
		if len(rule.Addresses) > 0 {
			c.networks = append(c.networks, rule)
		}
	}
	return covers
}

// around lists the rules in whose place a rule may decide.
func (c *cover) around(rule *spec.Rule) (outer []*spec.Rule) {
	if c == nil {
		return nil
	}
	for _, target := range rule.Paths {
		outer = append(outer, c.overPath(target, rule.Name)...)
	}
	for _, address := range rule.Addresses {
		outer = append(outer, c.overAddress(address, rule.Name)...)
	}
	// An audit rule takes the place of no rule that refuses.
	return slices.DeleteFunc(outer, func(other *spec.Rule) bool { return rule.Action == spec.Audit && other.Action != spec.Audit })
}

func (c *cover) overPath(target spec.Path, own string) (outer []*spec.Rule) {
	nearest := target.Pattern
	for ; nearest != "/"; nearest = path.Dir(nearest) {
		if rule := c.literal[nearest]; rule != nil && rule.Name != own && rule.Action != spec.Audit {
			break
		}
	}
	for above := target.Pattern; ; above = path.Dir(above) {
		if rule := c.literal[above]; rule != nil {
			outer = append(outer, rule)
		}
		if above == nearest {
			break
		}
	}
	candidates := []map[string]*spec.Rule{c.wild}
	if target.IsWild() {
		candidates = append(candidates, c.literal)
	}
	for _, paths := range candidates {
		for pattern, rule := range paths {
			if mayHold(pattern, target.Pattern) && (strings.Count(pattern, "/") >= strings.Count(nearest, "/") || strings.Contains(pattern, "**")) {
				outer = append(outer, rule)
			}
		}
	}
	return outer
}

// mayHold reports whether some match of one pattern may lie at or beneath a match of another.
func mayHold(outer, inner string) bool {
	for outer != "" && inner != "" {
		var a, b string
		a, outer, _ = strings.Cut(outer, "/")
		b, inner, _ = strings.Cut(inner, "/")
		if a == "**" || b == "**" {
			return true
		}
		areBothWild := strings.Contains(a, "*") && strings.Contains(b, "*")
		if a != b && !areBothWild && !filetree.Matches(a, "*", b) && !filetree.Matches(b, "*", a) {
			return false
		}
	}
	return outer == ""
}

func (c *cover) overAddress(a spec.Address, own string) (outer []*spec.Rule) {
	for _, rule := range c.networks {
		holds := func(wide spec.Address) bool {
			return wide.Name == a.Name && wide.FirstPort <= a.LastPort && a.FirstPort <= wide.LastPort &&
				(a.Name != "" || wide.Network.Bits() <= a.Network.Bits() && wide.Network.Contains(a.Network.Addr()))
		}
		if rule.Name != own && slices.ContainsFunc(rule.Addresses, holds) {
			outer = append(outer, rule)
		}
	}
	return outer
}
