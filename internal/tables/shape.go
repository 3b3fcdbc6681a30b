package tables

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/plan"
)

// tree follows the building of one filesystem's nodes, for the cache's sake.
type tree struct {
	// shape hashes all that decides which place a cache entry holds for a directory.
	shape maphash.Hash
	// firstLike holds the first node to hand down each cover.
	firstLike map[bpf.CNode]uint32
	// recurring holds the places of the nodes that a "**" leads to again and again.
	recurring map[recurrence]uint32
}

func (t *tree) start() {
	t.shape.SetSeed(seed)
	t.firstLike, t.recurring = map[bpf.CNode]uint32{}, map[recurrence]uint32{}
}

// likeness takes the part of a node that applies beneath it.
func (t *tree) likeness(handedDown bpf.CNode, index uint32) uint32 {
	first := t.firstLike[handedDown]
	if first == 0 {
		first, t.firstLike[handedDown] = index, index
	}
	maphash.WriteComparable(&t.shape, first)
	return first
}

func (t *tree) noteChild(name string, place uint32) {
	maphash.WriteComparable(&t.shape, prefix{place, name})
}

// notePatterns takes what an automaton is made from. Of the orders, only how they compare counts.
func (t *tree) notePatterns(patterns []pattern) {
	claimOf := func(p pattern) *plan.Claim {
		return cmp.Or(p.best, &plan.Claim{Rule: &plan.Rule{}, Order: math.MaxInt32})
	}
	byOrder := slices.SortedStableFunc(slices.Values(patterns), func(a, b pattern) int { return cmp.Compare(claimOf(a).Order, claimOf(b).Order) })
	for i, p := range byOrder {
		claim := claimOf(p)
		t.noteChild(p.name, uint32(claim.Group))
		maphash.WriteComparable(&t.shape, [3]bool{p.matters, claim.Rule.IsAudit, i > 0 && claimOf(byOrder[i-1]).Order == claim.Order})
	}
}
