package resolve

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/spec"
)

// group is a layer on the host, in one container's files, or for the processes under one selector.
type group struct {
	layer     *plan.Layer
	container *filetree.Container
	selector  string
}

// noGroup is for claims that only add, whichever others there are.
const noGroup = -1

func (c *resolution) groupOf(key group) int32 {
	number, isKnown := c.groups[key]
	if !isKnown {
		number = int32(len(c.groups))
		c.groups[key] = number
	}
	return number
}

// claim is a rule's bid to decide at a location.
type claim struct {
	rule    *plan.Rule
	path    *spec.Path
	scope   *scope
	binding *plan.Binding
	group   int32
	order   int32
	// isLate is set when the rule has not decided there before, although the policy was loaded.
	isLate bool
}

// settleClaims gives each location to one rule of each group.
func (c *resolution) settleClaims() {
	c.orderClaims()
	slices.SortFunc(c.claims, func(a, b claim) int {
		if order := a.binding.Location.Compare(b.binding.Location); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(a.group, b.group), compareRivals(a, b), cmp.Compare(a.order, b.order))
	})
	// A path's bindings are shared by every layer that has the path, and one that is outbid in any counts as such.
	for _, claim := range c.claims {
		claim.binding.Outbid = false
	}
	c.plan.Files = slices.Grow(c.plan.Files, len(c.claims))
	for rest := c.claims; len(rest) > 0; {
		count := 1
		for count < len(rest) && rest[count].group == rest[0].group && rest[count].binding.Location == rest[0].binding.Location {
			count++
		}
		c.settleRivals(rest[:count])
		rest = rest[count:]
	}
	slices.SortStableFunc(c.plan.Files, func(a, b plan.FileClaim) int { return a.Location.Compare(b.Location) })
}

// orderClaims ranks the claims for where a wildcard gives two of them the same file. A mount that hides a path must
// not change that. A rule's claims share their numbers, which keeps the kernel's automata small.
func (c *resolution) orderClaims() {
	const ruleBits = 24
	rules := int32(0)
	for i := range c.claims {
		claim := &c.claims[i]
		if i == 0 || claim.rule != c.claims[i-1].rule {
			rules++
		}
		for _, yields := range [...]bool{claim.binding.Kind == plan.Mirror, claim.isLate, claim.path.IsWild()} {
			claim.order *= 2
			if yields {
				claim.order++
			}
		}
		claim.order = claim.order<<ruleBits | rules
	}
}

// compareRivals puts first a path that names the location, before one that reaches it through a mount; then a claim
// that the rule has had; and then a written path, before a wildcard's match.
func compareRivals(a, b claim) int {
	if a.binding.Kind != plan.Direct && b.binding.Kind != plan.Direct {
		return cmp.Or(
			falseFirst(a.binding.Remembered, b.binding.Remembered),
			cmp.Compare(filetree.Depth(b.binding.Real), filetree.Depth(a.binding.Real)),
			falseFirst(a.path.IsWild(), b.path.IsWild()))
	}
	return cmp.Or(
		falseFirst(a.binding.Kind != plan.Direct, b.binding.Kind != plan.Direct),
		falseFirst(a.isLate, b.isLate),
		falseFirst(a.binding.Remembered, b.binding.Remembered),
		falseFirst(a.path.IsWild(), b.path.IsWild()))
}

// settleRivals takes the claims of one group on one location, the best first.
func (c *resolution) settleRivals(rivals []claim) {
	// An audit and a rule that refuses can both have a location, if they come to it by different ways.
	var audit, decider *claim
	var direct []*claim
	for i := range rivals {
		claim := &rivals[i]
		winner := decider
		if claim.binding.Kind == plan.Direct {
			winner = claim.rivalAmong(direct)
		} else if claim.rule.IsAudit {
			winner = cmp.Or(audit, decider)
		}
		switch {
		case winner != nil && winner.rule == claim.rule:
		case winner != nil && claim.binding.Kind != plan.Direct:
			claim.binding.Outbid = true
		case claim.binding.Remembered:
			c.enter(claim, true)
		case winner != nil && winner.binding.Kind == plan.Direct:
			claim.binding.Outbid = true
			claim.reportConflict(winner)
			c.enter(claim, true)
		case c.intrudes(claim):
			claim.binding.Outbid = true
			c.enter(claim, true)
		default:
			if claim.rule.IsAudit {
				audit = claim
			} else if decider = claim; audit != nil && claim.binding.Kind != plan.Direct {
				claim.order = max(claim.order, audit.order+1)
			}
			if c.enter(claim, false); claim.binding.Kind == plan.Direct && i+1 < len(rivals) {
				direct = append(direct, claim)
			}
		}
	}
}

// rivalAmong returns the first that has the same target. Two patterns that a mount point has narrowed to one path have
// not: their order settles it, as it does with no mount there.
func (c *claim) rivalAmong(others []*claim) *claim {
	own := c.binding
	for _, other := range others {
		if theirs := other.binding; own.Real != theirs.Real || cmp.Or(own.Whole, own.Real) == cmp.Or(theirs.Whole, theirs.Real) {
			return other
		}
	}
	return nil
}

func (c *resolution) enter(claim *claim, onlyAdds bool) {
	c.useFilesystem(claim.binding)
	settled := plan.Claim{
		Rule: claim.rule, Position: &claim.path.Position, Group: claim.group, Order: claim.order,
		OnlyAdds: onlyAdds, IsMirror: claim.binding.Kind == plan.Mirror, IsDeep: claim.path.IsDeep(),
	}
	if claim.rule.OfContainer {
		settled.Container = claim.scope.container.Cgroup
	}
	// It then comes first among its equals, and so is not hidden by them.
	if onlyAdds {
		settled.Order = -1
	}
	c.plan.Files = append(c.plan.Files, plan.FileClaim{Location: claim.binding.Location, Claim: settled})
}

func (c *claim) reportConflict(winner *claim) {
	report := c.scope.reject
	if c.path.IsWild() {
		report = c.scope.warnf
	}
	report(c.path.Position, "merge the two rules", "rule %q does not decide on %q%s, because rule %q (%s) names the same file",
		c.rule.Name, filetree.Written(c.binding.Real), c.scope.describe(), winner.rule.Name, winner.rule.Position)
}

// intrudes reports whether a change to the host has led a rule inside another, where as the more specific
// it would take over. Only the policy's owner may do that.
func (c *resolution) intrudes(inner *claim) bool {
	if !inner.isLate || !inner.binding.Indirect && inner.binding.Kind != plan.Mirror {
		return false
	}
	outer := c.nearestAround(inner)
	if outer == nil || outer.rule == inner.rule {
		return false
	}
	// The policy itself nests the two.
	if filetree.Align(filetree.Pattern(outer.path.Pattern), filetree.Pattern(inner.path.Pattern)).Match != "" {
		return false
	}
	inner.scope.warnf(inner.path.Position, "reload the policy to accept it", "rule %q can only refuse on %q, which now leads inside rule %q",
		inner.rule.Name, filetree.Written(inner.binding.Real), outer.rule.Name)
	return true
}

// nearestAround returns the deepest of the standing claims that hold some file of this one's, by a directory above it
// or by a wildcard. An audit holds nothing.
func (c *resolution) nearestAround(inner *claim) (nearest *claim) {
	own := inner.binding.Location
	for i := range c.claims {
		outer := &c.claims[i]
		at := outer.binding.Location
		if outer.isLate || outer.rule.IsAudit || outer.group != inner.group || at.Device != own.Device {
			continue
		}
		depth := filetree.Depth(at.Path)
		isAround := depth < filetree.Depth(own.Path) || depth == filetree.Depth(own.Path) && filetree.IsPattern(at.Path) && at != own ||
			outer.path.IsDeep() || inner.path.IsDeep()
		if isAround && mayOverlap(at.Path, own.Path) && (nearest == nil || depth > filetree.Depth(nearest.binding.Location.Path)) {
			nearest = outer
		}
	}
	return nearest
}

// mayOverlap compares as many names as the first path has, and takes any two that have wildcards to overlap.
func mayOverlap(first, second string) bool {
	names := strings.Split(second, "/")
	for i, name := range strings.Split(strings.TrimSuffix(first, "/"), "/") {
		if i == len(names) || name == filetree.AnyDepth || names[i] == filetree.AnyDepth {
			break
		}
		bothWild := filetree.IsPattern(name) && filetree.IsPattern(names[i])
		if !bothWild && !filetree.Matches(name, filetree.Wildcard, names[i]) && !filetree.Matches(names[i], filetree.Wildcard, name) {
			return false
		}
	}
	return true
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
