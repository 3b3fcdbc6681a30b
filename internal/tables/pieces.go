package tables

import (
	"encoding/binary"

	"github.com/lintel/lintel/internal/bpf"
)

const (
	pieceBytes   = int(bpf.CLimitPIECE_BYTES)
	bucketsTried = uint32(bpf.CLimitBUCKETS_TRIED)
)

type pieceKey struct{ link, text uint64 }

// addName enters a file's name into the piece table.
func (b *builder) addName(link uint32, name string, value uint32) {
	for ; len(name) >= pieceBytes; name = name[pieceBytes:] {
		piece := pieceKey{uint64(link), wordOf(name)}
		next := b.pieceLinks[piece]
		if next == 0 {
			next = b.newLinks(1)
			b.pieceLinks[piece] = next
			b.addNumber(link, piece.text, next)
		}
		link = next
	}
	b.addNumber(link, wordOf(name), value)
}

func wordOf(text string) uint64 {
	var word [pieceBytes]byte
	copy(word[:], text)
	return binary.LittleEndian.Uint64(word[:])
}

func (b *builder) addNumber(link uint32, number uint64, value uint32) {
	b.pieces = append(b.pieces, bpf.CPiece{Link: link, Text: number, Value: value})
}

func firstBucket(buckets []bpf.CBucket, link uint32, text uint64) uint32 {
	const factor = uint64(bpf.CCacheHashCACHE_HASH)
	return uint32((uint64(link)*factor ^ text) * factor >> 32 * uint64(uint32(len(buckets))-bucketsTried) >> 32)
}

// seat returns where a piece is or would go, or nil if that is further from its first bucket than the kernel side looks.
func seat(buckets []bpf.CBucket, link uint32, text uint64) *bpf.CPiece {
	first := firstBucket(buckets, link, text)
	for bucket := first; bucket < first+bucketsTried; bucket++ {
		for i := range buckets[bucket].Pieces {
			if piece := &buckets[bucket].Pieces[i]; piece.Value == 0 || piece.Link == link && piece.Text == text {
				return piece
			}
		}
	}
	return nil
}

// putPieces reports whether all of them fit.
func putPieces(buckets []bpf.CBucket, pieces []bpf.CPiece) bool {
	// Most lookups are of directories on the way to rules, so those go first and are seldom pushed to a later
	// bucket. A value that is no place may pass for one, which does no harm.
	const branch = uint32(bpf.CPlacePLACE_BRANCH)
	for _, turn := range []uint32{branch, 0} {
		for _, piece := range pieces {
			if piece.Value&branch != turn {
				continue
			}
			place := seat(buckets, piece.Link, piece.Text)
			if place == nil {
				return false
			}
			*place = piece
		}
	}
	return true
}

// finishPieces starts at a table that is a quarter full, where few lookups need a second bucket.
func (b *builder) finishPieces() {
	least := 4*len(b.pieces)/int(bpf.CLimitBUCKET_PIECES) + 16
	for size := least; size <= 4*least; size += size / 8 {
		b.Pieces = make([]bpf.CBucket, size+int(bucketsTried))
		if putPieces(b.Pieces, b.pieces) {
			return
		}
	}
	b.refuse(&b.plan.Rules[0].Position, "change or remove some", "too many of the policy's names have the same hash")
}
