// Package tables turns a plan into the contents of the kernel's tables. It touches no kernel.
//
// It is in layer 3, and may import that layer, policy and layer 1.
package tables

import (
	"fmt"
	"hash/maphash"
	"maps"
	"slices"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/plan"
)

// Numbers holds the numbers that must stay the same from one policy to the next.
type Numbers struct {
	// Programs holds the id of each of the plan's programs.
	Programs    []uint32
	Filesystems map[plan.Device]uint32
	// Successors leads from the id of a program that has been redefined to its new one.
	Successors map[uint32]uint32
}

// Tables is one policy as the kernel side reads it. An annex's trie and chunks hold only its own links.
type Tables struct {
	TrieKeys    []bpf.CTrieKey
	TrieValues  []bpf.CMatch
	ChunkKeys   []bpf.CChunkKey
	ChunkValues []uint32
	Arrays
	Outline
}

// Arrays holds the tables that an annex changes.
type Arrays struct {
	Pieces   Array[bpf.CBucket]
	Nodes    Array[bpf.CNode]
	Programs Array[bpf.CProgram]
	Words    Array[uint64]
}

// Outline is what the kernel side does not read. It and the arrays are all that an annex needs of its base.
type Outline struct {
	// Digest is equal for tables that are equal, within one process.
	Digest string
	// Executables maps each pair of a program and a file that is it, hashed, to the file's node.
	Executables map[uint64]uint32
	// Shapes holds a hash for each filesystem's id. While it stays the same, so does the place of each file there.
	Shapes map[uint32]uint64

	wardens    map[warden]uint32
	pieceCount int
}

type builder struct {
	*Tables
	plan    *plan.Plan
	numbers Numbers
	// base is empty unless the plan is an annex.
	base Arrays

	lastLink     uint32
	chunks       map[prefix]uint32
	texts        map[prefix]bpf.CMatch
	pieceLinks   map[prefix]uint32
	pieces       []bpf.CPiece
	tree         tree
	sets         map[string]uint32
	setWords     int
	tooIntricate bool
	ruleNodes    map[*plan.Rule]uint32
	ruleFields   map[*plan.Rule]bpf.CNode
}

func newBuilder(p *plan.Plan, numbers Numbers, firstLink bpf.CLink) *builder {
	// A guess, which spares a large policy most of the copying as its tables grow.
	room := len(p.Marks)*5/4 + 64
	slots := uint32(1)
	for _, id := range numbers.Programs {
		slots = max(slots, Slot(id)+1)
	}
	return &builder{
		Tables: &Tables{
			TrieKeys: make([]bpf.CTrieKey, 0, room), TrieValues: make([]bpf.CMatch, 0, room),
			Arrays: Arrays{
				Nodes: ArrayOf(make([]bpf.CNode, bpf.CFixedNodeNODE_FIXED_COUNT, room)), Programs: ArrayOf(make([]bpf.CProgram, slots)),
				// The first indexes stand for the sets that need no bitmap.
				Words: ArrayOf(make([]uint64, bpf.CSetSET_EVERYONE+1)),
			},
			Outline: Outline{Executables: map[uint64]uint32{}, Shapes: map[uint32]uint64{}, wardens: map[warden]uint32{}},
		},
		plan: p, numbers: numbers, lastLink: uint32(firstLink), setWords: int(slots+63) / 64,
		chunks: map[prefix]uint32{}, texts: make(map[prefix]bpf.CMatch, room), pieceLinks: map[prefix]uint32{},
		pieces: make([]bpf.CPiece, 0, 2*room),
		sets:   map[string]uint32{}, ruleNodes: map[*plan.Rule]uint32{}, ruleFields: map[*plan.Rule]bpf.CNode{},
	}
}

// Build lays out a plan that is no annex. Its result depends on nothing but its arguments.
func Build(p *plan.Plan, numbers Numbers) (*Tables, error) {
	b := newBuilder(p, numbers, bpf.CLinkLINK_FIRST_FREE)
	b.addFixedNodes()
	if err := b.addNetworks(); err != nil {
		return nil, err
	}
	b.Nodes.Edit(uint32(bpf.CFixedNodeNODE_ADDRESSES)).End = b.Nodes.Len()
	b.addPrograms()
	b.addSuccessors()
	b.addVariables()
	addByDevice(b, bpf.CLinkLINK_DEVICES, p.Devices, b.ruleNode)
	return b.finish()
}

// finish adds what an annex has too.
func (b *builder) finish() (*Tables, error) {
	b.addContainers()
	b.addFencedDevices()
	if err := b.addFiles(); err != nil {
		return nil, err
	}
	b.finishTrie()
	built := b.Tables // The builder's own maps can now be freed.
	if err := built.finishPieces(b.pieces); err != nil {
		return nil, err
	}
	built.finishDigest()
	return built, nil
}

// seed is secret, so nobody can name files such that two sets of tables collide.
var seed = maphash.MakeSeed()

// finishDigest goes on from the base's.
func (t *Tables) finishDigest() {
	var hash maphash.Hash
	hash.SetSeed(seed)
	maphash.WriteComparable(&hash, t.Digest)
	hashTable(&hash, t.TrieKeys)
	hashTable(&hash, t.TrieValues)
	hashTable(&hash, t.ChunkKeys)
	hashTable(&hash, t.ChunkValues)
	t.Pieces.hashInto(&hash)
	t.Nodes.hashInto(&hash)
	t.Programs.hashInto(&hash)
	t.Words.hashInto(&hash)
	t.Digest = fmt.Sprintf("%x", hash.Sum64())
}

// Slot returns a program's index in the programs table.
func Slot(id uint32) uint32 { return id % uint32(bpf.CLimitPROGRAM_SLOTS) }

func (b *builder) set(set plan.Set) uint32 {
	if set.Everyone {
		return uint32(bpf.CSetSET_EVERYONE)
	}
	return b.setOf(set.Programs)
}

func (b *builder) setOf(programs []int) uint32 {
	return b.setWith(uint32(bpf.CSetSET_NOBODY), programs)
}

// setWith returns a set that holds some programs beside another's, which is not everyone.
func (b *builder) setWith(set uint32, programs []int) uint32 {
	if len(programs) == 0 {
		return set
	}
	bitmap := make([]uint64, b.setWords)
	for i := 0; set != uint32(bpf.CSetSET_NOBODY) && i < len(bitmap); i++ {
		bitmap[i] = *b.Words.view(set + uint32(i))
	}
	for _, program := range programs {
		slot := Slot(b.numbers.Programs[program])
		bitmap[slot/64] |= 1 << (slot % 64)
	}
	index, ok := b.sets[string(bytesOf(bitmap))]
	if !ok {
		index = b.Words.add(bitmap...)
		b.sets[string(bytesOf(bitmap))] = index
	}
	return index
}

func (b *builder) listOf(programs []int) uint32 {
	slots := make([]uint64, len(programs))
	for i, program := range programs {
		slots[i] = uint64(Slot(b.numbers.Programs[program]))
	}
	return b.list(slots)
}

func (b *builder) list(items []uint64) uint32 {
	if len(items) == 0 {
		return 0
	}
	index := b.Words.add(uint64(len(items)))
	b.Words.add(items...)
	return index
}

func (b *builder) addFencedDevices() {
	nodes := map[bpf.CNode]uint32{}
	addByDevice(b, bpf.CLinkLINK_FENCED_DEVICES, b.plan.FencedDevices, func(fences *plan.Fences) uint32 {
		node := b.fenceNode(*fences)
		if nodes[node] == 0 {
			nodes[node] = b.Nodes.add(node)
		}
		return nodes[node]
	})
}

func addByDevice[T any](b *builder, link bpf.CLink, devices map[plan.DeviceNode]T, node func(T) uint32) {
	const character, block = 0o020000, 0o060000
	byNumber := map[uint64]T{}
	for device, value := range devices {
		kind := uint64(character)
		if device.Block {
			kind = block
		}
		byNumber[kind<<32|uint64(device.Device.Kernel())] = value
	}
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		b.addNumber(uint32(link), number, node(byNumber[number]))
	}
}
