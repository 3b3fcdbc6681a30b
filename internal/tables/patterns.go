package tables

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/plan"
)

// pattern is a name with a wildcard, and the entries that go on from it.
type pattern struct {
	name    string
	entries []entry
	// best is the most specific claim that ends with this name, or nil.
	best *plan.Claim
	// matters is set when it has something that no one claim of another pattern can hide.
	matters bool
}

// patterns is the children of one node that are known by a "*". It is nil if there are none.
type patterns struct {
	*builder
	list   []pattern
	parent *inherited
	tree   *subtree
	// twins holds the child that stands for each set of patterns that one name can match.
	twins map[string]*twin
}

// twin is a child that is reached through patterns. A named child that matches just those shares its children,
// or 500 patterns beneath each of 500 names would make 250,000 nodes.
type twin struct {
	subtree
	// beneath holds the entries of its children, and wild those of them that start with a pattern.
	beneath, wild []entry
}

// origins says where a twin's rules come from: which from each named child, and how often each comes in all.
type origins struct {
	children map[string][]uint64
	total    map[uint64]int
}

func (o *origins) count(rules []uint64) {
	o.total = map[uint64]int{}
	for _, rule := range rules {
		o.total[rule]++
	}
}

// without leaves out the rules that come only from children which these entries name too, and may override there.
func (t *twin) without(entries []entry) subtree {
	if t.origins == nil {
		return t.subtree
	}
	replaced := map[uint64]int{}
	for i, e := range entries {
		if i == 0 || e.firstName() != entries[i-1].firstName() {
			for _, rule := range t.origins.children[e.firstName()] {
				replaced[rule]++
			}
		}
	}
	rest := t.subtree
	if len(replaced) > 0 {
		rest.rules = slices.DeleteFunc(slices.Clone(t.rules), func(rule uint64) bool { return replaced[rule] > 0 && replaced[rule] == t.origins.total[rule] })
	}
	return rest
}

func (b *builder) newPatterns(wild []entry, parent *inherited, tree *subtree) *patterns {
	if len(wild) == 0 {
		return nil
	}
	all := &patterns{builder: b, parent: parent, tree: tree, twins: map[string]*twin{}}
	for _, e := range wild {
		name := e.firstName()
		if len(all.list) == 0 || all.list[len(all.list)-1].name != name {
			all.list = append(all.list, pattern{name: name})
		}
		p := &all.list[len(all.list)-1]
		e.text = e.text[len(name)+1:]
		p.entries = append(p.entries, e)
		if e.text == "" && e.claim != nil && !e.claim.OnlyAdds && !e.isDeep && p.best == nil {
			p.best = e.claim
		} else {
			p.matters = true
		}
	}
	return all
}

// twinFor takes the indexes of the patterns that a name matches.
func (p *patterns) twinFor(matched []uint32) *twin {
	key := string(bytesOf(matched))
	if p.twins[key] != nil {
		return p.twins[key]
	}
	entries := p.entriesOf(matched)
	if len(matched) > 1 {
		p.countCopies(entries)
	}
	_, _, beneath := splitOwn(entries)
	made := &twin{beneath: slices.Clone(beneath)}
	made.wild = slices.DeleteFunc(slices.Clone(beneath), func(e entry) bool { return !filetree.IsPattern(e.firstName()) })
	made.subtree = p.addTree(spot{}, entries, p.parent, nil)
	p.builder.tree.noteChild(filetree.Wildcard, made.place)
	p.tree.include(made.subtree)
	p.twins[key] = made
	return made
}

const anyEnding = math.MaxUint32

// noteEnds lets the kernel side place most of a node's children by their beginnings and ends, with no automaton.
func (p *patterns) noteEnds(index uint32) {
	node := &p.Nodes[index]
	for _, pattern := range p.list {
		switch first := pattern.name[0]; {
		case !strings.HasSuffix(pattern.name, filetree.Wildcard):
			noteEnding(node, pattern.name[strings.LastIndex(pattern.name, filetree.Wildcard)+1:])
		case first != filetree.Wildcard[0]:
			node.Beginnings |= 1 << (first % 32)
		case pattern.name != filetree.Wildcard:
			noteEnding(node, "")
		}
	}
	rulesNoneOut := node.Endings == anyEnding && node.TailMask == 0
	if bare := slices.IndexFunc(p.list, func(p pattern) bool { return p.name == filetree.Wildcard }); bare >= 0 && !rulesNoneOut {
		// This can add nodes, and so move them.
		place := p.twinFor([]uint32{uint32(bare)}).place
		p.Nodes[index].OtherChild = place
	}
}

// noteEnding has the names with this suffix run through a node's automaton.
func noteEnding(node *bpf.CNode, suffix string) {
	tail, mask := tailOf(suffix), tailOf(strings.Repeat("\xff", len(suffix)))
	if node.Endings != 0 {
		mask &= node.TailMask &^ (node.Tail ^ tail)
	}
	node.Tail, node.TailMask = tail&mask, mask
	if suffix == "" {
		node.Endings = anyEnding
	}
	node.Endings |= 1 << (tail >> 24 % 32)
}

// tailOf returns a name's last four bytes, as the kernel side loads them.
func tailOf(name string) uint32 {
	return binary.LittleEndian.Uint32([]byte("\x00\x00\x00\x00" + name)[len(name):])
}

func (p *patterns) entriesOf(matched []uint32) (entries []entry) {
	for _, index := range matched {
		entries = append(entries, p.list[index].entries...)
	}
	return sorted(entries)
}

// lendTo gives a named child all that the patterns beside it would, so that a lookup takes one way only.
// Where it can, it gives the child a twin in place of copies.
func (p *patterns) lendTo(name string, own []entry) ([]entry, *twin) {
	if p == nil {
		return own, nil
	}
	var matched []uint32
	var ending []entry
	goesOn, hasDeep := false, false
	for i, pattern := range p.list {
		if !filetree.Matches(pattern.name, filetree.Wildcard, name) {
			continue
		}
		matched = append(matched, uint32(i))
		hasDeep = hasDeep || slices.ContainsFunc(pattern.entries, func(e entry) bool { return e.isDeep })
		_, _, beneath := splitOwn(pattern.entries)
		ending, goesOn = append(ending, pattern.entries[:len(pattern.entries)-len(beneath)]...), goesOn || len(beneath) > 0
	}
	if len(matched) == 0 {
		return own, nil
	}
	// A twin's children must have inherited the same, and a node has room for one way to its other children.
	setsApart := func(e entry) bool { return e.text == "" || e.isDeep || filetree.IsPattern(e.firstName()) }
	if goesOn && !hasDeep && !slices.ContainsFunc(own, setsApart) {
		return sorted(append(own, ending...)), p.twinFor(matched)
	}
	lent := p.entriesOf(matched)
	p.countCopies(lent)
	return sorted(append(own, lent...)), nil
}

// lendTo gives a child that a node names what its twin has for the same name.
func (t *twin) lendTo(b *builder, name string, own []entry) []entry {
	if t == nil {
		return own
	}
	first, _ := slices.BinarySearchFunc(t.beneath, name+"/", func(e entry, text string) int { return strings.Compare(e.text, text) })
	end := first
	for end < len(t.beneath) && t.beneath[end].firstName() == name {
		end++
	}
	count := len(own)
	for _, e := range slices.Concat(t.beneath[first:end], t.wild) {
		if filetree.Matches(e.firstName(), filetree.Wildcard, name) {
			e.text = e.text[len(e.firstName())+1:]
			own = append(own, e)
		}
	}
	b.countCopies(own[count:])
	return sorted(own)
}

func (b *builder) countCopies(entries []entry) {
	b.copies += len(entries)
	if b.copies > maxCopies && len(entries) > 0 {
		b.refuse(entries[0].position(), `name fewer paths beneath a "*", or fewer that a "*" matches`,
			`the policy's paths with a "*" meet its other paths more than the limit of 64,000 times`)
	}
}
