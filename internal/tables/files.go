package tables

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/plan"
)

// entry is a mark under its path from some node: with a slash after each name, and none in front.
type entry struct {
	text string
	mark *plan.Mark
}

func (e entry) isRuledChild() bool {
	return strings.IndexByte(e.text, '/') == len(e.text)-1 && (e.mark.Rule != nil || e.mark.Warden != nil || e.mark.OfEngine || !e.mark.IsEmpty())
}

// firstChild splits off the sorted entries that start with the first one's name, and takes that name from them.
func firstChild(entries []entry) (name string, beneath, others []entry) {
	name, _, _ = strings.Cut(entries[0].text, "/")
	step, count := entries[0].text[:len(name)+1], 0
	for ; count < len(entries) && strings.HasPrefix(entries[count].text, step); count++ {
		entries[count].text = entries[count].text[len(step):]
	}
	return name, entries[:count:count], entries[count:]
}

func readersOf(entries []entry) (readers []int) {
	for _, e := range entries {
		readers = append(readers, e.mark.ReadableBy...)
	}
	return readers
}

// cover is what a node hands down to those beneath it.
type cover struct {
	rule, warden         *plan.Rule
	mirror, wardenMirror bool
	staging, ofEngine    bool
	heirOf, runnableBy   []int
	fences               plan.Fences
}

func (c cover) with(mark *plan.Mark) cover {
	if mark.Rule != nil {
		c.rule, c.mirror = mark.Rule, mark.Mirror
	}
	if mark.Warden != nil && (c.warden == nil || mark.Warden.Rank > c.warden.Rank) {
		c.warden, c.wardenMirror = mark.Warden, mark.WardenMirror
	}
	c.staging, c.ofEngine = c.staging || mark.Staging, c.ofEngine || mark.OfEngine
	c.heirOf = append(slices.Clip(c.heirOf), mark.HeirOf...)
	c.runnableBy = append(slices.Clip(c.runnableBy), mark.RunnableBy...)
	c.fences = c.fences.With(mark.Fences)
	return c
}

func (b *builder) addFiles() error {
	entries, devices := map[uint32][]entry{}, map[uint32]plan.Device{}
	for location, mark := range b.plan.Marks {
		id := b.numbers.Filesystems[location.Device]
		entries[id], devices[id] = append(entries[id], entry{strings.TrimLeft(location.Path+"/", "/"), mark}), location.Device
	}
	b.addWardens()
	first := b.Nodes.Len()
	// New filesystems come first, and the oldest of them first, so that one more moves no other's nodes.
	ids := slices.Sorted(maps.Keys(entries))
	slices.SortStableFunc(ids, func(x, y uint32) int { return cmp.Compare(b.base.number(0, uint64(x)), b.base.number(0, uint64(y))) })
	for _, id := range ids {
		b.tree.start(b.Shapes[id])
		root := b.base.number(0, uint64(id))
		if root == 0 {
			root = b.addTree(spot{filesystem: id, inTrie: b.plan.Base == nil}, sorted(entries[id]), cover{})
		} else {
			root = b.extendTree(plan.Location{Device: devices[id], Path: "/"}, root, sorted(entries[id]), cover{})
		}
		b.addNumber(0, uint64(id), root)
		b.tree.noteChild("", root)
		b.Shapes[id] = b.tree.shape.Sum64()
	}
	b.setAnyFileNode(first)
	if b.tooIntricate {
		return errors.New(`the policy's names with a "*" overlap in too many ways; use fewer that have a "*" at both ends`)
	} else if b.isOverfull() {
		return fmt.Errorf("the policy's paths run through more than %d files and directories; name fewer, or shallower ones", bpf.CLimitMAX_NODES)
	}
	return nil
}

func (b *builder) isOverfull() bool {
	return b.Nodes.Len() > uint32(bpf.CLimitMAX_NODES) || b.tooIntricate
}

func sorted(entries []entry) []entry {
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(strings.Compare(a.text, b.text), cmp.Compare(a.mark.Order, b.mark.Order))
	})
	return entries
}

// spot is where a node is. One that is reached through a wildcard has no single text, and is not in the trie.
type spot struct {
	filesystem uint32
	text       string
	inTrie     bool
}

// ownMark merges the marks that end at a node, which come first. Only one of them can have more than a rule and fences.
func ownMark(entries []entry) (own plan.Mark, beneath []entry) {
	var ruling *plan.Mark
	for ; len(entries) > 0 && entries[0].text == ""; entries = entries[1:] {
		mark := entries[0].mark
		if ruling == nil && mark.Rule != nil {
			ruling = mark
		}
		own.Warden, own.WardenMirror, own.Staging = cmp.Or(own.Warden, mark.Warden), own.WardenMirror || mark.WardenMirror, own.Staging || mark.Staging
		own.ExeOf, own.ScriptOf, own.CwdOf = append(own.ExeOf, mark.ExeOf...), append(own.ScriptOf, mark.ScriptOf...), append(own.CwdOf, mark.CwdOf...)
		own.HeirOf, own.RunnableBy = append(own.HeirOf, mark.HeirOf...), append(own.RunnableBy, mark.RunnableBy...)
		own.Suspects, own.OfEngine = append(own.Suspects, mark.Suspects...), own.OfEngine || mark.OfEngine
		own.Fences, own.Launcher = own.With(mark.Fences), own.Launcher || mark.Launcher
	}
	if ruling != nil {
		own.Rule, own.Mirror = ruling.Rule, ruling.Mirror
	}
	return own, entries
}

// addTree adds a node and those beneath it, and returns its place. It takes sorted entries, and overwrites them.
func (b *builder) addTree(at spot, entries []entry, above cover) uint32 {
	own, entries := ownMark(entries)
	here := above.with(&own)
	index := b.addFileNode(here, &own, entries)
	for _, program := range executableOf(&own) {
		sum := sha256.Sum256(fmt.Appendf(nil, "%d %d %s", b.numbers.Programs[program], at.filesystem, at.text))
		b.Executables[binary.LittleEndian.Uint64(sum[:])] = index
	}

	flags := bpf.CPlacePLACE_VALID | bpf.CPlacePLACE_EXACT | flagIf(len(entries) > 0, bpf.CPlacePLACE_BRANCH) |
		flagIf(here.rule != nil || here.warden != nil, bpf.CPlacePLACE_COVERED)
	var wild []entry
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		name, _, _ := strings.Cut(e.text, "/")
		flags |= flagIf(e.isRuledChild(), bpf.CPlacePLACE_RULED_CHILD)
		if plan.IsPattern(name) {
			wild = append(wild, e)
		}
		return plan.IsPattern(name)
	})
	patterns := patternsOf(wild)
	b.addNamedChildren(at, index, entries, patterns, here)
	if len(patterns) > 0 {
		flags |= bpf.CPlacePLACE_WILD
		b.addName(index, "", b.addAutomaton(patterns, func(entries []entry) uint32 {
			child := b.addTree(spot{}, sorted(entries), here)
			b.tree.noteChild(plan.Wildcard, child)
			return child
		}))
	}
	b.Nodes.Edit(index).End = b.Nodes.Len()
	place := index<<bpf.CPlacePLACE_NODE_SHIFT | uint32(flags)
	if at.inTrie {
		b.addText(at.filesystem, at.text, place)
	}
	return place
}

// addNamedChildren gives each child all that the patterns beside it would, so that a lookup takes one way only.
func (b *builder) addNamedChildren(parent spot, index uint32, entries []entry, patterns []pattern, above cover) {
	for len(entries) > 0 && !b.isOverfull() {
		name, beneath, others := firstChild(entries)
		count := len(beneath)
		for _, p := range patterns {
			if plan.Matches(p.name, plan.Wildcard, name) {
				beneath = append(beneath, p.entries...)
			}
		}
		if len(beneath) > count {
			sorted(beneath)
		}
		child := b.addTree(spot{parent.filesystem, parent.text + name + "/", parent.inTrie}, beneath, above)
		b.addName(index, name, child)
		b.tree.noteChild(name, child)
		entries = others
	}
}

func (b *builder) addFileNode(here cover, own *plan.Mark, beneath []entry) uint32 {
	node := b.fields(here.rule)
	node.Flags |= uint16(flagIf(here.mirror, bpf.CNodeFlagNODE_MIRROR) | flagIf(here.staging, bpf.CNodeFlagNODE_STAGING) |
		flagIf(here.ofEngine, bpf.CNodeFlagNODE_OF_ENGINE))
	node.Warden = b.wardens[warden{here.warden, here.wardenMirror}]
	node.HeirOf, node.RunnableBy = b.setOf(here.heirOf), b.setOf(here.runnableBy)
	node.ReadableBy, node.WritableBy = b.setOf(here.fences.ReadableBy), b.setOf(here.fences.WritableBy)
	node.Likeness = b.tree.likeness(node, b.Nodes.Len())

	node.ReadableBeneath = b.setWith(node.ReadableBy, readersOf(beneath))
	node.Programs, node.ScriptOf, node.CwdOf = b.listOf(own.ExeOf), b.setOf(own.ScriptOf), b.setOf(own.CwdOf)
	node.Suspects, node.ConfiningScriptOf = b.suspects(own.Suspects)
	node.Flags |= uint16(flagIf(own.Launcher, bpf.CNodeFlagNODE_LAUNCHER))
	return b.Nodes.add(node)
}

// fenceNode stands for files that fences know in another way than by their paths.
func (b *builder) fenceNode(fences plan.Fences) bpf.CNode {
	return bpf.CNode{ReadableBy: b.setOf(fences.ReadableBy), WritableBy: b.setOf(fences.WritableBy)}
}

type warden struct {
	rule   *plan.Rule
	mirror bool
}

// addWardens comes before the trees, so that the nodes beneath a file's are one unbroken range.
func (b *builder) addWardens() {
	used := map[*plan.Rule]bool{}
	for _, mark := range b.plan.Marks {
		used[mark.Warden] = true
	}
	for _, rule := range b.plan.Rules {
		if used[rule] && b.wardens[warden{rule, false}] == 0 {
			node := b.fields(rule)
			b.wardens[warden{rule, false}] = b.Nodes.add(node)
			node.Flags |= uint16(bpf.CNodeFlagNODE_MIRROR)
			b.wardens[warden{rule, true}] = b.Nodes.add(node)
		}
	}
}
