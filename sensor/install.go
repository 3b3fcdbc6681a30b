package sensor

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/layout"
)

// install is one build's programs and the maps that they have to themselves.
type install struct {
	// dir is "" when nothing is pinned.
	dir          string
	cacheEntries int
	maps         mapSet
	// tables holds the template of each policy table.
	tables map[string]*ebpf.MapSpec
	state  *bpf.CState
	memory mapping
	// links is keyed by pin name, and changes only while the sensor's viewing lock is held.
	links  map[string]link.Link
	survey *link.Iter
	// absent holds the optional hooks that this kernel does not have.
	absent map[string]bool
}

// predecessor is what is read of another build's install. These parts are fixed for the pinned state's format.
type predecessor struct {
	dir       string
	id        uint64
	processes *ebpf.Map
}

// openInstall adopts the install in force if it is of this build, and otherwise makes a new one beside it.
func (s *Sensor) openInstall(spec spec) error {
	current, err := s.findInstall()
	if err != nil {
		return err
	}
	// With no hook to remove them, the entries that a failed start left may stand for other filesystems by now.
	if current == "" {
		if err := s.ledger.keepFilesystems(nil); err != nil {
			return err
		}
	}
	dir := s.pins.dir(fmt.Sprintf("%s%d-%s", installPrefix, installNumber(current)+1, spec.build))
	if current != "" && strings.HasSuffix(current, "-"+spec.build) {
		dir = current
	} else if current != "" {
		s.predecessor = &predecessor{dir: current, id: uint64(installNumber(current))}
		if s.predecessor.processes, err = loadPinnedMap(current, bpf.CMapProcesses); err != nil {
			return fmt.Errorf("read the processes that the sensor before knew: %w", err)
		}
	}

	in := &install{dir: dir, cacheEntries: s.options.CacheEntries, links: map[string]link.Link{}, absent: map[string]bool{}, tables: map[string]*ebpf.MapSpec{}}
	for name, m := range spec.Maps {
		if m.InnerMap != nil {
			in.tables[name] = m.InnerMap
		}
	}
	if in.maps, err = spec.open(dir, spec.installMaps()); err != nil {
		return err
	}
	if in.state, in.memory, err = mapValue[bpf.CState](in.maps[stateMap]); err == nil {
		err = in.adoptLinks()
	}
	if err != nil {
		in.close()
		return err
	}
	atomic.StoreUint64(&in.state.Install, uint64(installNumber(dir)))
	// A crash may have come in the middle of a change.
	atomic.StoreUint64(&in.state.Staged, 0)
	atomic.StoreUint64(&in.state.Predecessor, 0)
	s.install = in
	return nil
}

// findInstall returns the install in force, or "". It removes those that failed to start, and those that were replaced.
func (s *Sensor) findInstall() (current string, err error) {
	if s.pins == nil {
		return "", nil
	}
	dirs, err := listInstalls(s.pins.root)
	if err != nil {
		return "", err
	}
	for _, dir := range dirs {
		if current == "" {
			m, err := readManifest(dir)
			if err != nil {
				return "", err
			}
			if m != nil {
				current, s.manifest, s.note = dir, m, m.Note
				continue
			}
		}
		if err := removeInstall(dir); err != nil {
			return "", err
		}
	}
	return current, nil
}

func (in *install) adoptLinks() error {
	entries, _ := os.ReadDir(in.dir)
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, guardPrefix) || strings.HasPrefix(name, trackPrefix) {
			pinned, err := link.LoadPinnedLink(filepath.Join(in.dir, name), nil)
			if err != nil {
				return fmt.Errorf("adopt the hook %s: %w", name, err)
			}
			in.links[name] = pinned
		}
	}
	return nil
}

func (in *install) pin() error {
	if err := in.maps.pin(in.dir); err != nil {
		return err
	}
	for name, l := range in.links {
		if err := pinAt(in.dir, name, l); err != nil {
			return fmt.Errorf("pin the hook %s: %w", name, err)
		}
	}
	return nil
}

func (in *install) close() {
	if in == nil {
		return
	}
	for _, l := range in.links {
		l.Close()
	}
	if in.survey != nil {
		in.survey.Close()
	}
	in.memory.close()
	in.maps.close()
}

func (p *predecessor) close() {
	if p != nil {
		p.processes.Close()
	}
}

func (in *install) active() uint64 { return atomic.LoadUint64(&in.state.Active) }

func (in *install) deactivate() { atomic.StoreUint64(&in.state.Active, 0) }

func (in *install) recordArguments(on bool) {
	var flag uint32
	if on {
		flag = 1
	}
	atomic.StoreUint32(&in.state.RecordsArguments, flag)
}

// setDetours leaves alone the count of awaited scripts, which the kernel side keeps in the same word.
func (in *install) setDetours(set, clear bpf.CDetour) {
	atomic.OrUint64(&in.state.Detours, uint64(set))
	atomic.AndUint64(&in.state.Detours, ^uint64(clear&(bpf.CDetourDETOUR_SCRIPT-1)))
}

func slotOf(generation uint64) uint32 {
	return uint32(generation / uint64(bpf.CGenerationBitGENERATION_SLOT) & 1)
}

// nextGeneration returns a new generation for the slot that is not in force.
func (in *install) nextGeneration() uint64 {
	const slot = uint64(bpf.CGenerationBitGENERATION_SLOT)
	return rand.Uint64()&^slot | ^in.active()&slot | 1
}

// stage fills a slot with a policy's tables.
func (in *install) stage(slot uint32, tables *layout.Tables, pages []manifestPage) error {
	return inParallel(
		func() error { return fillTable(in, bpf.CMapTrie, slot, tables.TrieKeys, tables.TrieValues) },
		func() error { return fillTable(in, bpf.CMapChunks, slot, tables.ChunkKeys, tables.ChunkValues) },
		func() error { return fillTable(in, bpf.CMapPieces, slot, tables.PieceKeys, tables.PieceValues) },
		func() error { return fillArray(in, bpf.CMapNodes, slot, tables.Nodes) },
		func() error { return fillArray(in, bpf.CMapPrograms, slot, tables.Programs) },
		func() error { return fillArray(in, bpf.CMapWords, slot, tables.Words) },
		func() error { return fillArray(in, bpf.CMapManifest, slot, pages) },
	)
}

// unstage frees a slot's tables.
func (in *install) unstage(slot uint32) error {
	var steps []func() error
	for name := range in.tables {
		steps = append(steps, func() error {
			if err := in.maps[name].Delete(slot); !errors.Is(err, ebpf.ErrKeyNotExist) {
				return err
			}
			return nil
		})
	}
	return inParallel(steps...)
}

// inParallel lets changes to tables share one wait for the programs that are running.
func inParallel(steps ...func() error) error {
	errs := make([]error, len(steps))
	var all sync.WaitGroup
	for i, step := range steps {
		all.Go(func() { errs[i] = step() })
	}
	all.Wait()
	return errors.Join(errs...)
}

func fillArray[Value any](in *install, name string, slot uint32, values []Value) error {
	indexes := make([]uint32, len(values))
	for i := range indexes {
		indexes[i] = uint32(i)
	}
	return fillTable(in, name, slot, indexes, values)
}

func fillTable[Key, Value any](in *install, name string, slot uint32, keys []Key, values []Value) error {
	template := in.tables[name].Copy()
	template.MaxEntries = uint32(max(len(keys), 1))
	table, err := newMap(name, template)
	if err != nil {
		return fmt.Errorf("make the %s table: %w", name, err)
	}
	defer table.Close()
	if len(keys) > 0 {
		if _, err := table.BatchUpdate(keys, values, nil); err != nil {
			return fmt.Errorf("fill the %s table: %w", name, err)
		}
	}
	if err := in.maps[name].Put(slot, table); err != nil {
		return fmt.Errorf("put the %s table in place: %w", name, err)
	}
	return nil
}

// awaitReaders returns once every hook that was running has finished, as any change to a map of maps does.
func (in *install) awaitReaders() error {
	const spareSlot = 2
	return fillArray(in, bpf.CMapManifest, spareSlot, []manifestPage{})
}
