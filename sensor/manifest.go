package sensor

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"github.com/cilium/ebpf"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/manifest"
	"github.com/lintel/lintel/internal/migrate"
)

type manifestPage = [bpf.CLimitMANIFEST_PAGE_BYTES]byte

func encodeManifest(m *manifest.Manifest) ([]manifestPage, error) {
	var packed pageWriter
	if err := gob.NewEncoder(&packed).Encode(m); err != nil {
		return nil, fmt.Errorf("encode the manifest: %w", err)
	}
	return packed.pages, nil
}

// pageWriter spares a large policy a copy of its manifest, when a reload's memory is at its peak.
type pageWriter struct {
	pages []manifestPage
	size  int
}

func (w *pageWriter) Write(data []byte) (int, error) {
	const pageBytes = len(manifestPage{})
	w.pages = append(w.pages, make([]manifestPage, (w.size+len(data))/pageBytes+1-len(w.pages))...)
	for rest := data; len(rest) > 0; {
		copied := copy(w.pages[w.size/pageBytes][w.size%pageBytes:], rest)
		w.size, rest = w.size+copied, rest[copied:]
	}
	return len(data), nil
}

// readManifest returns the manifest of the policy that an install has in force, or nil if it has none.
func readManifest(dir string) (*manifest.Manifest, error) {
	state, err := loadPinnedMap(dir, stateMap)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer state.Close()
	active, memory, err := mapValue[atomic.Uint64](state)
	if err != nil {
		return nil, err
	}
	defer memory.close()
	for generation := active.Load(); generation != 0; generation = active.Load() {
		m, err := migrate.Manifest(slotOf(generation), func(entry uint32) ([]byte, error) { return readManifestEntry(dir, entry) })
		// A running sensor may have replaced it meanwhile.
		if active.Load() != generation {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("read the policy that is in force from %s: %w; \"lintel unload\" removes it", dir, err)
		}
		return m, nil
	}
	return nil, nil
}

func readManifestEntry(dir string, entry uint32) ([]byte, error) {
	slots, err := loadPinnedMap(dir, bpf.CMapManifest)
	if err != nil {
		return nil, err
	}
	defer slots.Close()
	var pages *ebpf.Map
	if err := slots.Lookup(entry, &pages); err != nil {
		return nil, err
	}
	defer pages.Close()
	var packed bytes.Buffer
	for index := range pages.MaxEntries() {
		page, err := pages.LookupBytes(index)
		if err != nil {
			return nil, err
		}
		packed.Write(page)
	}
	return packed.Bytes(), nil
}
