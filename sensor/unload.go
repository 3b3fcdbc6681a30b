package sensor

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf/link"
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
	err := removeLinks(dir, guardPrefix)
	// In case something else holds one of those links.
	if state, loadErr := loadPinnedMap(dir, stateMap); loadErr == nil {
		if active, memory, mapErr := mapValue[atomic.Uint64](state); mapErr == nil {
			active.Store(0)
			memory.close()
		}
		state.Close()
	}
	return errors.Join(err, removeLinks(dir, trackPrefix), os.RemoveAll(dir))
}

func removeLinks(dir, prefix string) (err error) {
	entries, _ := os.ReadDir(dir)
	var ids []link.ID
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if pinned, err := link.LoadPinnedLink(path, nil); err == nil {
			ids = append(ids, closeLink(pinned))
		}
		err = errors.Join(err, os.Remove(path))
	}
	awaitLinks(ids)
	return err
}

func closeLink(l link.Link) (id link.ID) {
	if info, err := l.Info(); err == nil {
		id = info.ID
	}
	l.Close()
	return id
}

// awaitLinks waits for the kernel, which detaches a link some time after its last pin is gone.
func awaitLinks(ids []link.ID) {
	deadline := time.Now().Add(5 * time.Second)
	for len(ids) > 0 && time.Now().Before(deadline) {
		l, err := link.NewFromID(ids[0])
		if err != nil {
			ids = ids[1:]
			continue
		}
		l.Close()
		time.Sleep(2 * time.Millisecond)
	}
}
