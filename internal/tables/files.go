package tables

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/spec"
)

// These bound what containers, symlinks and wildcards can make of a policy that is within the parser's limits.
const (
	maxPieces = 1 << 19
	maxWords  = 1 << 21
	maxCopies = 64_000
)

// entry is a claim or a mark under its path from some node: with a slash after each name, and none in front.
type entry struct {
	text  string
	claim *plan.Claim
	mark  *plan.Mark
	// isDeep is set if the whole path has a "**".
	isDeep bool
}

func (e entry) position() *spec.Position {
	if e.claim != nil {
		return e.claim.Position
	}
	return e.mark.Position
}

func (e entry) firstName() string { return e.text[:strings.IndexByte(e.text, '/')] }

// owners says which of the host's policy and its shadow name something, other than by a "**".
type owners struct{ host, shadow bool }

func (o owners) with(other owners) owners {
	return owners{o.host || other.host, o.shadow || other.shadow}
}

func (e entry) owners() owners {
	if e.mark != nil {
		return owners{e.mark.OfHost, e.mark.OfShadow}
	}
	if rule := e.claim.Rule; !e.isDeep && !rule.Layer.IsTenant() {
		return owners{!rule.IsShadow, rule.IsShadow}
	}
	return owners{}
}

// isRuledChild reports whether a child could be judged in another way than its parent.
func (e entry) isRuledChild() bool {
	return strings.IndexByte(e.text, '/') == len(e.text)-1 && (e.claim != nil || e.mark.Engine != 0 || !e.mark.IsEmpty())
}

// sorted puts the most specific claim on a location first.
func sorted(entries []entry) []entry {
	order := func(e entry) int32 {
		if e.claim == nil {
			return math.MaxInt32
		}
		return e.claim.Order
	}
	slices.SortStableFunc(entries, func(a, b entry) int {
		if a.text != b.text {
			return strings.Compare(a.text, b.text)
		}
		return cmp.Compare(order(a), order(b))
	})
	return entries
}

// firstChild splits off the sorted entries that start with the first one's name, and takes that name from them.
func firstChild(entries []entry) (name string, beneath, others []entry) {
	name = entries[0].firstName()
	step, count := entries[0].text[:len(name)+1], 0
	for ; count < len(entries) && strings.HasPrefix(entries[count].text, step); count++ {
		entries[count].text = entries[count].text[len(step):]
	}
	return name, entries[:count:count], entries[count:]
}

// inherited is what a node hands down to those beneath it.
type inherited struct {
	cover                             cover
	staging                           bool
	heirOf, runnableBy, connectableBy []int
	fences                            plan.Fences
	// node has the fields that come of all that.
	node bpf.CNode
	// shallow is the cover as it would be with no "**", and shallowRules lists its rules.
	shallow      cover
	shallowRules uint32
	hasDeep      bool
}

// inherit returns what a node with these claims and this mark, which may be nil, hands down.
func (b *builder) inherit(above *inherited, claims []*plan.Claim, mark *plan.Mark) inherited {
	here := *above
	if len(claims) == 0 && mark == nil {
		return here
	}
	here.cover = b.within(above.cover, claims...)
	if mark != nil {
		here.staging = here.staging || mark.Staging
		here.heirOf = append(slices.Clip(here.heirOf), mark.HeirOf...)
		here.runnableBy = append(slices.Clip(here.runnableBy), mark.RunnableBy...)
		here.connectableBy = append(slices.Clip(here.connectableBy), mark.ConnectableBy...)
		here.fences = here.fences.With(mark.Fences)
		here.node = b.fenceNode(here.fences)
		here.node.HeirOf, here.node.RunnableBy = b.setOf(here.heirOf), b.setOf(here.runnableBy)
		here.node.ConnectableBy = b.setOf(here.connectableBy)
	}
	here.node.Rules = b.listOfRules(b.rulesOf(here.cover, 0))
	if here.hasDeep = here.hasDeep || slices.ContainsFunc(claims, isDeep); here.hasDeep {
		here.shallow = b.within(above.shallow, withoutDeep(claims)...)
		here.shallowRules = b.listOfRules(b.rulesOf(here.shallow, 0))
	} else {
		here.shallow, here.shallowRules = here.cover, here.node.Rules
	}
	here.node.Flags = uint32(flagIf(here.staging, bpf.CNodeFlagNODE_STAGING) | b.ownersFlag(here.node.Rules))
	return here
}

func (b *builder) addFiles() {
	counts := map[filetree.Device]int{}
	for i := range b.plan.Files {
		counts[b.plan.Files[i].Location.Device]++
	}
	for at := range b.plan.Marks {
		counts[at.Device]++
	}
	entries := make(map[uint32][]entry, len(counts))
	for device, count := range counts {
		entries[b.numbers.Filesystems[device]] = make([]entry, 0, count)
	}
	add := func(at filetree.Location, e entry) {
		id := b.numbers.Filesystems[at.Device]
		e.text = strings.TrimLeft(at.Path+"/", "/")
		entries[id] = append(entries[id], e)
	}
	for i := range b.plan.Files {
		add(b.plan.Files[i].Location, entry{claim: &b.plan.Files[i].Claim, isDeep: b.plan.Files[i].IsDeep})
	}
	for at, mark := range b.plan.Marks {
		add(at, entry{mark: mark, isDeep: strings.Contains(at.Path, filetree.AnyDepth)})
	}
	// The oldest filesystems come first, so that one more moves no other's nodes.
	var everyRule []uint64
	for _, id := range slices.Sorted(maps.Keys(entries)) {
		b.tree.start()
		deepRules := b.rulesOf(deepClaims(entries[id]), 0)
		root := b.addTree(spot{filesystem: id, inTrie: true}, sorted(entries[id]), &inherited{}, nil)
		if len(deepRules) > 0 {
			// No root is ever moved, and it stands for a file that could be anywhere.
			root.rules = append(root.rules, deepRules...)
			b.Nodes[root.place>>bpf.CPlacePLACE_NODE_SHIFT].RulesBeneath = b.listOfRules(slices.Clone(root.rules))
		}
		b.addNumber(0, uint64(id), root.place)
		b.tree.noteChild("", root.place)
		b.Shapes[id] = b.tree.shape.Sum64()
		everyRule = append(everyRule, root.rules...)
	}
	b.addSuspectsOfAnyFile()
	b.Nodes[bpf.CFixedNodeNODE_ANY_FILE].RulesBeneath = b.listOfRules(everyRule)
}

// spot is where a node is. One that is reached through a wildcard has no single text, and is not in the trie.
type spot struct {
	filesystem uint32
	text       string
	inTrie     bool
}

// subtree is a node and those beneath it, as its parent needs to know them.
type subtree struct {
	place uint32
	// rules holds those that a directory above it cannot be moved without.
	rules []uint64
	// readers holds the programs whose fences have something in it.
	readers []int
	owners  owners
	// origins is set only on a twin.
	origins *origins
}

func (s *subtree) include(other subtree) {
	s.rules, s.readers = append(s.rules, other.rules...), append(s.readers, other.readers...)
	s.owners = s.owners.with(other.owners)
}

// splitOwn takes the claims and merges the marks that end at a node, which come first.
func splitOwn(entries []entry) (claims []*plan.Claim, mark *plan.Mark, beneath []entry) {
	for ; len(entries) > 0 && entries[0].text == ""; entries = entries[1:] {
		switch e := entries[0]; {
		case e.claim != nil:
			claims = append(claims, e.claim)
		case mark == nil:
			mark = e.mark
		default:
			mark = merged(*mark, e.mark)
		}
	}
	return claims, mark, entries
}

func merged(m plan.Mark, other *plan.Mark) *plan.Mark {
	m.Staging, m.Engine, m.Launcher = m.Staging || other.Staging, max(m.Engine, other.Engine), m.Launcher || other.Launcher
	m.ExeOf, m.ScriptOf, m.CwdOf = slices.Concat(m.ExeOf, other.ExeOf), slices.Concat(m.ScriptOf, other.ScriptOf), slices.Concat(m.CwdOf, other.CwdOf)
	m.HeirOf, m.RunnableBy = slices.Concat(m.HeirOf, other.HeirOf), slices.Concat(m.RunnableBy, other.RunnableBy)
	m.ConnectableBy = slices.Concat(m.ConnectableBy, other.ConnectableBy)
	m.Suspects, m.Fences = slices.Concat(m.Suspects, other.Suspects), m.With(other.Fences)
	return &m
}

// addTree adds a node and those beneath it. It takes sorted entries, and overwrites them.
// If the node has a twin, the children that it does not name are the twin's.
func (b *builder) addTree(at spot, entries []entry, above *inherited, twin *twin) subtree {
	blamed := entries[0].position()
	claims, mark, beneath := splitOwn(entries)
	own := entries[:len(entries)-len(beneath)]
	var named owners
	for _, e := range own {
		named = named.with(e.owners())
	}
	here := b.inherit(above, claims, mark)
	var tree subtree
	if len(beneath) > 0 {
		tree = b.addBranch(at, own, beneath, here, mark, twin)
	} else {
		tree.place = placeOf(b.addFileNode(at, &here, mark), &here)
	}
	tree.owners = tree.owners.with(named)
	tree.rules = b.withRulesOnTheWay(tree.rules, &here, tree.owners)
	for _, claim := range withoutDeep(claims) {
		if rule := claim.Rule; !tree.owners.host && !rule.IsShadow || !tree.owners.shadow && rule.IsShadow {
			tree.rules = append(tree.rules, b.rulesOf(cover{claim}, 0)...)
		}
	}
	if mark != nil {
		tree.readers = append(tree.readers, mark.ReadableBy...)
	}
	if at.inTrie {
		b.addPath(at.filesystem, at.text, tree.place)
	}
	if len(b.Nodes) > int(bpf.CLimitMAX_NODES) || len(b.pieces) > maxPieces || len(b.Words) > maxWords {
		b.refuse(blamed, "name fewer paths, or select fewer containers",
			"with their symlinks and containers, the policy's paths run through more files and directories than the kernel's tables hold")
	}
	return tree
}

// withRulesOnTheWay adds the rules over a node that lies on the way to what its owners name. A tenant's path, or a shadow's,
// must not cost anyone the right to move a directory of their own.
func (b *builder) withRulesOnTheWay(rules []uint64, here *inherited, named owners) []uint64 {
	for _, rule := range b.itemsOf(here.shallowRules) {
		if isEnforced := b.Rules[rule].Sides&(1<<bpf.CSideSIDE_ENFORCED) != 0; isEnforced && named.host || !isEnforced && named.shadow {
			rules = append(rules, rule)
		}
	}
	return rules
}

func placeOf(node uint32, here *inherited) uint32 {
	flags := bpf.CPlacePLACE_VALID | bpf.CPlacePLACE_EXACT | flagIf(len(here.cover) > 0, bpf.CPlacePLACE_COVERED)
	return node<<bpf.CPlacePLACE_NODE_SHIFT | uint32(flags)
}

// addBranch adds a node that has children, unless one that is just like it can stand for it.
func (b *builder) addBranch(at spot, own, beneath []entry, here inherited, mark *plan.Mark, twin *twin) (tree subtree) {
	scope := b.unfold(beneath)
	key, recurs := b.recurrence(at, own, scope, &here)
	if place := b.tree.recurring[key]; recurs && place != 0 {
		return subtree{place: place}
	}
	index := b.addFileNode(at, &here, mark)
	b.Nodes[index].Suffixes = b.listOfSuffixes(scope.suffixes)
	tree.place, tree.readers = placeOf(index, &here)|uint32(branchFlags(scope.entries, twin)), scope.readers
	if recurs {
		b.tree.recurring[key] = tree.place
	}
	b.addChildren(at, index, scope.entries, &here, twin, &tree)
	b.noteWhatIsBeneath(index, &here, &tree)
	return tree
}

func branchFlags(children []entry, twin *twin) bpf.CPlace {
	flags := bpf.CPlacePLACE_BRANCH
	for _, e := range children {
		flags |= flagIf(e.isRuledChild(), bpf.CPlacePLACE_RULED_CHILD) | flagIf(filetree.IsPattern(e.firstName()), bpf.CPlacePLACE_WILD)
	}
	if twin != nil {
		flags |= bpf.CPlacePLACE_WILD | bpf.CPlace(twin.place)&bpf.CPlacePLACE_RULED_CHILD
	}
	return flags
}

func (b *builder) noteWhatIsBeneath(index uint32, here *inherited, tree *subtree) {
	tree.rules = b.withRulesOnTheWay(tree.rules, here, tree.owners)
	list := b.listOfRules(tree.rules)
	tree.rules = append(tree.rules[:0], b.itemsOf(list)...)
	slices.Sort(tree.readers)
	tree.readers = slices.Compact(tree.readers)
	b.Nodes[index].RulesBeneath = list
	b.Nodes[index].ReadableBeneath = b.setOf(slices.Concat(here.fences.ReadableBy, tree.readers))
}

func (b *builder) addChildren(at spot, index uint32, entries []entry, here *inherited, twin *twin, tree *subtree) {
	var wild []entry
	if tree.place&uint32(bpf.CPlacePLACE_WILD) != 0 {
		entries = slices.DeleteFunc(entries, func(e entry) bool {
			if filetree.IsPattern(e.firstName()) {
				wild = append(wild, e)
				return true
			}
			return false
		})
	}
	patterns := b.newPatterns(wild, here, tree)
	switch {
	case twin != nil:
		noteEnding(&b.Nodes[index], "")
		b.addName(index, "", uint32(bpf.CWildStateWILD_SHARED)|twin.place>>bpf.CPlacePLACE_NODE_SHIFT)
		b.tree.noteChild("", twin.place)
		tree.include(twin.without(entries))
	case patterns != nil:
		b.addName(index, "", b.addAutomaton(patterns))
		patterns.noteEnds(index)
	}
	if at == (spot{}) {
		tree.origins = &origins{children: map[string][]uint64{}}
		defer func() { tree.origins.count(tree.rules) }()
	}
	for len(entries) > 0 && b.refusal == nil {
		name, beneath, others := firstChild(entries)
		beneath, childsTwin := patterns.lendTo(name, twin.lendTo(b, name, beneath))
		child := b.addTree(spot{at.filesystem, at.text + name + "/", at.inTrie}, beneath, here, childsTwin)
		b.addName(index, name, child.place)
		b.tree.noteChild(name, child.place)
		tree.include(child)
		if tree.origins != nil {
			tree.origins.children[name] = child.rules
		}
		entries = others
	}
}

func (b *builder) addFileNode(at spot, here *inherited, mark *plan.Mark) uint32 {
	node, index := here.node, uint32(len(b.Nodes))
	node.Likeness = b.tree.likeness(node, index)
	node.ReadableBeneath = node.ReadableBy
	if mark == nil {
		return b.addNode(node)
	}
	if mark.Engine != 0 {
		node.Rules = b.listOfRules(b.rulesOf(here.cover, mark.Engine))
	}
	node.Programs, node.ScriptOf, node.CwdOf = b.listOfPrograms(mark.ExeOf), b.setOf(mark.ScriptOf), b.setOf(mark.CwdOf)
	node.Suspects, node.ConfiningScriptOf = b.suspects(mark.Suspects)
	node.Flags |= uint32(flagIf(mark.Launcher, bpf.CNodeFlagNODE_LAUNCHER))
	for _, program := range executableOf(mark) {
		sum := sha256.Sum256(fmt.Appendf(nil, "%d %d %s", b.numbers.Programs[program], at.filesystem, at.text))
		b.Executables[binary.LittleEndian.Uint64(sum[:])] = index
	}
	return b.addNode(node)
}
