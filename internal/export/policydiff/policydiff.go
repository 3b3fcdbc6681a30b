// Package policydiff says how one policy differs from another, for the record of a reload.
//
// It is in layer 5, and may import that layer, sensor and the layers beneath.
package policydiff

import (
	"maps"
	"slices"

	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/policy"
)

// Diff holds sorted names of rules. A switch is "harden.NAME", a program "programs.NAME" and the updaters "updaters".
type Diff struct {
	Added, Changed, Removed []string
	// Weakened lists those through which something may now be allowed, or go unreported, that was not.
	// It errs towards listing: any change to a granted program's identity counts.
	Weakened []string
}

// Of compares two policies, whatever their order and layout.
func Of(before, after *policy.Policy) (d Diff) {
	old, current := partsOf(before), partsOf(after)
	covers, hasMoved := coversOf(before, current), hasRuleMoved(old, current)
	for _, name := range slices.Sorted(maps.Keys(current)) {
		now := current[name]
		was, existed := old[name]
		switch {
		case !existed:
			d.Added = append(d.Added, name)
		case was.whole != now.whole:
			d.Changed = append(d.Changed, name)
		case !hasMoved:
			continue
		}
		// A hole that was there before, and has not changed, is no news.
		opens := func(outer *spec.Rule) bool {
			isKnown := existed && was.rule != nil && was.rule.Layer == outer.Layer && was.whole == now.whole
			return !isKnown && now.allowsMoreThan(old[outer.Name].inDetail())
		}
		now.inDetail()
		if existed && now.isWeakerThan(was.inDetail()) || !existed && name == updaters ||
			now.rule != nil && slices.ContainsFunc(covers[now.rule.Layer].around(now.rule), opens) {
			d.Weakened = append(d.Weakened, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(old)) {
		if _, stays := current[name]; !stays {
			d.Removed = append(d.Removed, name)
			if len(old[name].inDetail().guards) > 0 {
				d.Weakened = append(d.Weakened, name)
			}
		}
	}
	slices.Sort(d.Weakened)
	return d
}

// hasRuleMoved reports whether a rule is in another layer, where rules that have not changed may open holes in it.
func hasRuleMoved(old, current map[string]*part) bool {
	for name, was := range old {
		if now := current[name]; was.rule != nil && now != nil && now.rule != nil && was.rule.Layer.Name != now.rule.Layer.Name {
			return true
		}
	}
	return false
}

func (p *part) isWeakerThan(was *part) bool {
	for _, before := range was.layers {
		if !slices.ContainsFunc(p.layers, func(now *part) bool { return !now.isWeakerThan(before) }) {
			return true
		}
	}
	return p.allowsMoreThan(was) || slices.ContainsFunc(was.guards, func(guard uint64) bool { return !slices.Contains(p.guards, guard) })
}

func (p *part) allowsMoreThan(was *part) bool {
	for right, before := range was.grants {
		now, limited := p.grants[right]
		if !limited || slices.ContainsFunc(now, func(grant uint64) bool { return !slices.Contains(before, grant) }) {
			return true
		}
	}
	return p.audits && !was.audits && len(was.guards) > 0
}
