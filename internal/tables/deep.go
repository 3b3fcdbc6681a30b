package tables

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/plan"
)

// A path "**/REST" goes on in two ways: as "REST", and as "*/**/REST". The second comes back to the same entries
// for ever, so there the nodes form rings.

func isDeep(claim *plan.Claim) bool { return claim.IsDeep }

func withoutDeep(claims []*plan.Claim) []*plan.Claim {
	if !slices.ContainsFunc(claims, isDeep) {
		return claims
	}
	return slices.DeleteFunc(slices.Clone(claims), isDeep)
}

func deepClaims(entries []entry) (claims []*plan.Claim) {
	for _, e := range entries {
		if e.isDeep && e.claim != nil {
			claims = append(claims, e.claim)
		}
	}
	return claims
}

// suffix is a plan.Suffix, or the same for a mark.
type suffix struct {
	ofClaim plan.Suffix
	mark    *plan.Mark
	// rivals is a hash of the suffixes beside it that could take its place.
	rivals uint64
}

// rivalsOf hashes the set of those for each group, with and without the audits.
func rivalsOf(entries []entry) func(*plan.Claim) uint64 {
	type class struct {
		group   int32
		isAudit bool
	}
	sums, seen := map[class]uint64{}, map[uint64]bool{}
	for _, e := range entries {
		if e.claim == nil || e.claim.OnlyAdds {
			continue
		}
		if hash := maphash.Comparable(seed, e.claim.Suffix(e.text)); !seen[hash] {
			seen[hash] = true
			sums[class{e.claim.Group, e.claim.Rule.IsAudit}] += hash
		}
	}
	return func(claim *plan.Claim) uint64 {
		if claim.Rule.IsAudit {
			return sums[class{claim.Group, false}] + sums[class{claim.Group, true}]
		}
		return sums[class{claim.Group, false}]
	}
}

// scope is what lies beneath a node.
type scope struct {
	// entries holds none that starts with "**".
	entries []entry
	// suffixes has the number of each deep entry, above its rule if it has one.
	suffixes []uint64
	readers  []int
	// goesOn is set if a "**" starts here, and isAllDeep if no other path leads further.
	goesOn, isAllDeep bool
}

func (b *builder) unfold(beneath []entry) scope {
	if !slices.ContainsFunc(beneath, func(e entry) bool { return e.isDeep }) {
		return scope{entries: beneath}
	}
	s, seen, rivals := scope{isAllDeep: true}, map[uint32]bool{}, rivalsOf(beneath)
	for _, e := range beneath {
		if !e.isDeep {
			s.entries, s.isAllDeep = append(s.entries, e), false
			continue
		}
		number := b.suffixNumber(e, rivals)
		if seen[number] {
			continue
		}
		seen[number] = true
		item := uint64(number) << 32
		if e.claim != nil {
			item |= b.rulesOf(cover{e.claim}, 0)[0]
		} else {
			s.readers = append(s.readers, e.mark.ReadableBy...)
		}
		s.suffixes = append(s.suffixes, item)
		if rest, starts := strings.CutPrefix(e.text, filetree.AnyDepth+"/"); starts {
			deeper := e
			deeper.text, e.text = filetree.Wildcard+"/"+e.text, rest
			s.entries, s.goesOn = append(s.entries, deeper), true
		}
		s.entries = append(s.entries, e)
	}
	slices.Sort(s.suffixes)
	s.entries = sorted(s.entries)
	return s
}

func (b *builder) suffixNumber(e entry, rivals func(*plan.Claim) uint64) uint32 {
	key := suffix{ofClaim: plan.Claim{}.Suffix(e.text), mark: e.mark}
	if e.claim != nil {
		key.ofClaim, key.rivals = e.claim.Suffix(e.text), rivals(e.claim)
	}
	if b.suffixNumbers[key] == 0 {
		b.suffixNumbers[key] = uint32(len(b.suffixNumbers) + 1)
	}
	return b.suffixNumbers[key]
}

// listOfSuffixes keeps those that have a rule, in the order of their layers.
func (b *builder) listOfSuffixes(suffixes []uint64) uint32 {
	items := slices.DeleteFunc(slices.Clone(suffixes), func(item uint64) bool { return uint32(item) == 0 })
	slices.SortStableFunc(items, func(x, y uint64) int { return cmp.Compare(b.Rules[uint32(x)].Layer, b.Rules[uint32(y)].Layer) })
	words := len(b.Words)
	list := b.list(items)
	for i := 0; len(b.Words) > words && i < len(items); i++ {
		b.addNumber(uint32(bpf.CLinkLINK_SUFFIXES), items[i]>>32<<32|uint64(list), 1)
	}
	return list
}

// recurrence is all that a node depends on, once only a "**" leads on from it.
type recurrence struct {
	node            bpf.CNode
	suffixes, cover string
}

// recurrence reports whether a node may stand for others. It then has a wildcard, past which the trie is not asked.
func (b *builder) recurrence(at spot, own []entry, s scope, here *inherited) (key recurrence, recurs bool) {
	isRoot := at.inTrie && at.text == ""
	if !s.goesOn || !s.isAllDeep || isRoot || slices.ContainsFunc(own, func(e entry) bool { return e.mark != nil && !e.isDeep }) {
		return key, false
	}
	claims := b.rulesOf(here.cover, 0)
	for i, claim := range here.cover {
		claims[i] |= uint64(claim.Group)<<33 | uint64(flagIf(claim.OnlyAdds, uint32(1)))<<32
	}
	slices.Sort(claims)
	return recurrence{here.node, string(bytesOf(s.suffixes)), string(bytesOf(slices.Compact(claims)))}, true
}
