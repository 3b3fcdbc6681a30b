package tables

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/plan"
)

// Annex lays out a plan that has a base, given what Build made of that. The result reads the base's arrays.
func Annex(p *plan.Plan, numbers Numbers, outline Outline, base Arrays) (*Tables, error) {
	b := newBuilder(p, numbers, bpf.CLinkLINK_ANNEX)
	b.base, b.Outline = base, outline
	b.Arrays = Arrays{base.Pieces.extension(), base.Nodes.extension(), base.Programs.extension(), base.Words.extension()}
	b.Executables, b.Shapes, b.wardens = maps.Clone(b.Executables), maps.Clone(b.Shapes), maps.Clone(b.wardens)
	b.addProcAndSys()
	b.addPrograms()
	return b.finish()
}

// extendTree adds nodes beneath one of the base's, and returns its new place. The compiler has seen to it that
// the entries leave the base's tree before they end or meet a wildcard, their own or the base's.
func (b *builder) extendTree(at plan.Location, place uint32, entries []entry, above cover) uint32 {
	here, index, first := above, place>>bpf.CPlacePLACE_NODE_SHIFT, b.Nodes.Len()
	if mark := b.plan.Base.Marks[at]; mark != nil {
		here = above.with(mark)
	}
	node := b.Nodes.Edit(index)
	node.ReadableBeneath = b.setWith(node.ReadableBeneath, readersOf(entries))
	place |= uint32(bpf.CPlacePLACE_BRANCH | flagIf(slices.ContainsFunc(entries, entry.isRuledChild), bpf.CPlacePLACE_RULED_CHILD))
	for len(entries) > 0 {
		name, beneath, others := firstChild(entries)
		child, next := b.base.name(index, name), plan.Location{Device: at.Device, Path: path.Join(at.Path, name)}
		if child == 0 {
			node.Flags |= uint16(bpf.CNodeFlagNODE_HAS_ANNEX)
			child = b.addTree(spot{filesystem: b.numbers.Filesystems[at.Device], text: strings.TrimPrefix(next.Path, "/") + "/"}, beneath, here)
		} else {
			child = b.extendTree(next, child, beneath, here)
		}
		b.addName(index, name, child)
		// An annex's nodes do not follow their parents, so their numbers do not say whose children they are.
		b.tree.noteChild(name, child)
		b.tree.noteChild("", index)
		entries = others
	}
	node.FirstAnnexed, node.Annexed = first, b.Nodes.Len()-first
	return place
}
