package tables

import (
	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/plan"
)

// Slot returns a program's index in the programs table.
func Slot(id uint32) uint32 { return id % uint32(bpf.CLimitPROGRAM_SLOTS) }

func (b *builder) slotOf(program int) uint32 { return Slot(b.numbers.Programs[program]) }

func (b *builder) addWords(words ...uint64) uint32 {
	b.Words = append(b.Words, words...)
	return uint32(len(b.Words) - len(words))
}

// share adds words that never change, unless the same are there already.
func (b *builder) share(words []uint64) uint32 {
	index, isKnown := b.shared[string(bytesOf(words))]
	if !isKnown {
		index = b.addWords(words...)
		b.shared[string(bytesOf(words))] = index
	}
	return index
}

func (b *builder) set(set plan.Set) uint32 {
	if set.Everyone {
		return uint32(bpf.CSetSET_EVERYONE)
	}
	return b.setOf(set.Programs)
}

func (b *builder) setOf(programs []int) uint32 {
	if len(programs) == 0 {
		return uint32(bpf.CSetSET_NOBODY)
	}
	var room [bpf.CLimitPROGRAM_SLOTS / 64]uint64
	bitmap := room[:b.setWords]
	for _, program := range programs {
		slot := b.slotOf(program)
		bitmap[slot/64] |= 1 << (slot % 64)
	}
	return b.share(bitmap)
}

func (b *builder) list(items []uint64) uint32 {
	if len(items) == 0 {
		return 0
	}
	var room [16]uint64
	return b.share(append(append(room[:0], uint64(len(items))), items...))
}

func (b *builder) itemsOf(list uint32) []uint64 { return b.Words[list+1:][:b.Words[list]] }

func (b *builder) listOfPrograms(programs []int) uint32 {
	slots := make([]uint64, len(programs))
	for i, program := range programs {
		slots[i] = uint64(b.slotOf(program))
	}
	return b.list(slots)
}
