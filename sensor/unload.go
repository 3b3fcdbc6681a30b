package sensor

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/cilium/ebpf/link"

	"github.com/lintel/lintel/internal/bpf"
)

// Unload removes the enforcement that an earlier run left under pinDir. It returns ErrRunning if a sensor is using it.
func Unload(pinDir string) error {
	if !exists(pinDir) {
		return nil
	}
	pins, err := lockPins(pinDir)
	if err != nil {
		return explain(err)
	}
	defer pins.unlock()
	return explain(pins.removeAll())
}

func (p *pins) removeAll() error {
	if p == nil {
		return nil
	}
	dirs, err := listInstalls(p.root)
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		err = errors.Join(err, removeInstall(dir))
	}
	if holds, loadErr := loadPinnedMap(p.dir(ledgerDir), bpf.CMapHolds); loadErr == nil {
		(&ledger{maps: mapSet{bpf.CMapHolds: holds}}).continueHeld(anyCgroup)
		holds.Close()
	}
	err = errors.Join(err, os.RemoveAll(filepath.Join(p.root, formatDir)))
	// Whatever else is in the directory is someone else's, and keeps it there.
	_ = os.Remove(p.root)
	return err
}

// removeInstall takes an install out of the kernel. The hooks that refuse go first,
// so that none is left to judge by tables that the others no longer keep up.
func removeInstall(dir string) error {
	if dir == "" {
		return nil
	}
	var leaving departure
	defer leaving.freePrograms()
	err := removeLinks(dir, guardPrefix, &leaving)
	// In case something else holds one of those links.
	if state, loadErr := loadPinnedMap(dir, stateMap); loadErr == nil {
		if active, memory, mapErr := mapValue[atomic.Uint64](state); mapErr == nil {
			active.Store(0)
			memory.close()
		}
		state.Close()
	}
	return errors.Join(err, removeLinks(dir, trackPrefix, &leaving), os.RemoveAll(dir))
}

func removeLinks(dir, prefix string, leaving *departure) (err error) {
	entries, _ := os.ReadDir(dir)
	var links []link.Link
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if pinned, err := link.LoadPinnedLink(path, nil); err == nil {
			links = append(links, pinned)
		}
		err = errors.Join(err, os.Remove(path))
	}
	leaving.detach(links)
	return err
}
