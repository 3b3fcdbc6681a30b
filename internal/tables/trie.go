package tables

import (
	"github.com/lintel/lintel/internal/bpf"
)

const (
	chunkBytes = int(bpf.CLimitCHUNK_BYTES)
	linkBits   = 32
)

// prefix is some text after a link.
type prefix struct {
	link uint32
	text string
}

func (b *builder) newLinks(count uint32) uint32 {
	b.lastLink += count
	return b.lastLink - count
}

// addText enters a text of any length into the trie, through a chain of its full chunks.
func (b *builder) addText(link uint32, text string, value uint32) {
	match := bpf.CMatch{Value: value, Length: uint32(len(text))}
	for ; len(text) >= chunkBytes; text = text[chunkBytes:] {
		chunk := prefix{link, text[:chunkBytes]}
		if b.chunks[chunk] == 0 {
			b.chunks[chunk] = b.newLinks(1)
			key := bpf.CChunkKey{Link: link}
			copy(key.Text[:], chunk.text)
			b.ChunkKeys, b.ChunkValues = append(b.ChunkKeys, key), append(b.ChunkValues, b.chunks[chunk])
		}
		link = b.chunks[chunk]
	}
	b.addRemainder(prefix{link, text}, match)
}

// addPath is addText for a path, which comes only once. The index of texts matters only above a full chunk, and
// a node is entered after all that are beneath it, so most paths can be left out of that.
func (b *builder) addPath(link uint32, text string, place uint32) {
	if len(b.chunks) > 0 || len(text) >= chunkBytes {
		b.addText(link, text, place)
		return
	}
	b.addBits(link, text, 8*len(text), bpf.CMatch{Value: place, Length: uint32(len(text))})
}

func (b *builder) addRemainder(remainder prefix, match bpf.CMatch) {
	if _, known := b.texts[remainder]; !known {
		b.texts[remainder] = match
		b.addBits(remainder.link, remainder.text, 8*len(remainder.text), match)
	}
}

func (b *builder) addBits(link uint32, text string, bits int, match bpf.CMatch) {
	key := bpf.CTrieKey{Bits: uint32(linkBits + bits), Link: link}
	copy(key.Text[:], text)
	b.TrieKeys, b.TrieValues = append(b.TrieKeys, key), append(b.TrieValues, match)
}

// finishTrie gives every chunk's link the best match among the texts that end before it.
// Chunks are listed after those that lead to them, so that match is already in place.
func (b *builder) finishTrie() {
	for i, key := range b.ChunkKeys {
		text := string(key.Text[:])
		for size := chunkBytes - 1; size >= 0; size-- {
			if match, ok := b.texts[prefix{key.Link, text[:size]}]; ok {
				b.addRemainder(prefix{link: b.ChunkValues[i]}, match)
				break
			}
		}
	}
}
