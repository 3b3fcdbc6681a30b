package tables

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/plan"
)

// An automaton may have this many states beyond a few for each byte of its patterns.
const spareStates = 1 << 15

// cursor says that the bytes so far can be the start of a pattern, up to an offset in it.
type cursor struct{ pattern, offset uint32 }

// automaton reads a name one byte at a time, and ends at the child that stands for all the patterns it matches.
type automaton struct {
	*patterns
	states  map[string]uint32
	pending [][]cursor
}

// addAutomaton returns the first state.
func (b *builder) addAutomaton(all *patterns) uint32 {
	a := &automaton{patterns: all, states: map[string]uint32{}}
	start, room := make([]cursor, len(all.list)), spareStates
	for i := range start {
		start[i].pattern, room = uint32(i), room+4*len(all.list[i].name)
	}
	b.tree.notePatterns(all.list)
	first := a.stateFor(start)
	for len(a.pending) > 0 && b.refusal == nil {
		cursors := a.pending[0]
		a.pending = a.pending[1:]
		a.fill(cursors)
		if len(a.states) > room {
			b.refuse(all.list[len(all.list)-1].entries[0].position(), `use fewer that have a "*" at both ends`,
				`the names with a "*" in this directory overlap in too many ways`)
		}
	}
	return first
}

func (a *automaton) ahead(c cursor) string { return a.list[c.pattern].name[c.offset:] }

func (a *automaton) isAtWildcard(c cursor) bool {
	return strings.HasPrefix(a.ahead(c), filetree.Wildcard)
}

// stateFor returns 0 when no pattern can match any more.
func (a *automaton) stateFor(cursors []cursor) uint32 {
	if cursors = a.simplify(cursors); len(cursors) == 0 {
		return 0
	}
	key := string(bytesOf(cursors))
	if a.states[key] == 0 {
		a.states[key], a.pending = a.addWords(0), append(a.pending, cursors)
	}
	return a.states[key]
}

// simplify adds the cursors that a wildcard leads to by matching nothing, and drops those that cannot change the outcome.
// Without that, n patterns such as "*word*" would need 2^n states.
func (a *automaton) simplify(cursors []cursor) []cursor {
	// sure holds, for each group, the best claim of the patterns that will match whatever follows.
	sure, lastWildcard := map[int32]*plan.Claim{}, map[uint32]uint32{}
	for i := 0; i < len(cursors); i++ {
		c := cursors[i]
		if !a.isAtWildcard(c) {
			continue
		}
		cursors, lastWildcard[c.pattern] = append(cursors, cursor{c.pattern, c.offset + 1}), max(lastWildcard[c.pattern], c.offset)
		best := a.list[c.pattern].best
		if best != nil && a.ahead(c) == filetree.Wildcard && (sure[best.Group] == nil || best.Order < sure[best.Group].Order) {
			sure[best.Group] = best
		}
	}
	isHidden := func(p pattern) bool {
		if p.matters {
			return false
		}
		rival := sure[p.best.Group]
		return rival != nil && rival != p.best && rival.Order <= p.best.Order && rival.Hides(p.best)
	}
	cursors = slices.DeleteFunc(cursors, func(c cursor) bool { return c.offset < lastWildcard[c.pattern] || isHidden(a.list[c.pattern]) })
	slices.SortFunc(cursors, func(x, y cursor) int {
		return cmp.Or(cmp.Compare(x.pattern, y.pattern), cmp.Compare(x.offset, y.offset))
	})
	return slices.Compact(cursors)
}

// fill writes a state's word and its edges.
func (a *automaton) fill(cursors []cursor) {
	state := a.states[string(bytesOf(cursors))]
	var staying []cursor
	var matched []uint32
	moving := map[byte][]cursor{}
	for _, c := range cursors {
		switch ahead := a.ahead(c); {
		case ahead == "":
			matched = append(matched, c.pattern)
		case a.isAtWildcard(c):
			staying = append(staying, c)
		default:
			moving[ahead[0]] = append(moving[ahead[0]], cursor{c.pattern, c.offset + 1})
		}
	}
	otherwise := a.stateFor(slices.Clone(staying))
	for _, next := range slices.Sorted(maps.Keys(moving)) {
		a.addNumber(uint32(bpf.CLinkLINK_WILDCARDS), uint64(next)<<32|uint64(state), a.stateFor(append(moving[next], staying...)))
	}
	word := uint64(otherwise)<<bpf.CWildStateWILD_OTHERWISE_SHIFT |
		uint64(flagIf(len(moving) == 0 && otherwise == state, bpf.CWildStateWILD_SETTLED))
	if len(matched) > 0 {
		word |= uint64(a.twinFor(matched).place)
	}
	a.Words[state] = word
}
