package sensor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/tables"
)

// ledger is the counters and events, which every install shares.
type ledger struct {
	maps   mapSet
	shared *bpf.CLedger
	memory mapping
}

func openLedger(spec spec, pins *pins) (_ *ledger, err error) {
	l := &ledger{}
	if l.maps, err = spec.open(pins.dir(ledgerDir), ledgerMaps); err != nil {
		return nil, err
	}
	if l.shared, l.memory, err = mapValue[bpf.CLedger](l.maps[ledgerMap]); err != nil {
		l.close()
		return nil, err
	}
	if l.shared.Id == 0 {
		l.shared.Created, l.shared.Id = uint64(time.Now().UnixNano()), rand.Uint64()|1
	}
	if err := l.takeOverRelaxation(); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *ledger) pin(pins *pins) error { return l.maps.pin(pins.dir(ledgerDir)) }

func (l *ledger) close() {
	if l != nil {
		l.memory.close()
		l.maps.close()
	}
}

// claim tells the kernel side that this process is the sensor.
func (l *ledger) claim() error {
	self, err := procfs.Self()
	if err != nil {
		return err
	}
	stat, err := self.Stat()
	if err != nil {
		return err
	}
	var name [bpf.CLimitPIECE_BYTES]byte
	executable, _ := self.Executable() // Without it, only a sensor with the usual name gets past the hold.
	copy(name[:], filepath.Base(executable))
	atomic.StoreUint64(&l.shared.SensorName, binary.LittleEndian.Uint64(name[:]))
	l.showLife()
	atomic.StoreUint32(&l.shared.CompilerThread, 0)
	atomic.StoreUint64(&l.shared.SensorStart, stat.Starttime)
	atomic.StoreUint32(&l.shared.SensorPid, uint32(os.Getpid()))
	return nil
}

func (l *ledger) disclaim() { atomic.StoreUint64(&l.shared.SensorStart, 0) }

// asCompiler runs read on a thread that may read what the policy protects, such as a directory with a wildcard in it.
func (l *ledger) asCompiler(read func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	atomic.StoreUint32(&l.shared.CompilerThread, uint32(unix.Gettid()))
	defer atomic.StoreUint32(&l.shared.CompilerThread, 0)
	read()
}

// register enters a filesystem under an id that no other will ever have.
func (l *ledger) register(device filetree.Device, id uint32, uncacheable bool) error {
	atomic.StoreUint32(&l.shared.LastFilesystem, max(id, atomic.LoadUint32(&l.shared.LastFilesystem)))
	entry := bpf.CFilesystem{Id: id}
	if uncacheable {
		entry.Uncacheable = 1
	}
	err := l.maps[bpf.CMapFilesystems].Put(device.Kernel(), &entry)
	if errors.Is(err, unix.E2BIG) {
		return fmt.Errorf("this policy and the one in force cover more than %d filesystems; narrow their paths", bpf.CLedgerLimitMAX_FILESYSTEMS)
	} else if err != nil {
		return fmt.Errorf("register a filesystem: %w", err)
	}
	return nil
}

func (l *ledger) unregister(device filetree.Device) error {
	if err := l.maps[bpf.CMapFilesystems].Delete(device.Kernel()); !errors.Is(err, ebpf.ErrKeyNotExist) {
		return err
	}
	return nil
}

// keepFilesystems forgets the others, whose files then need no path.
func (l *ledger) keepFilesystems(ids map[filetree.Device]uint32) error {
	return deleteIf(l.maps[bpf.CMapFilesystems], func(device uint32, _ *bpf.CFilesystem) bool {
		return ids[filetree.DeviceOf(device)] == 0
	})
}

// addTallies makes the counters that a policy needs, since the kernel side must never fail to count.
func (l *ledger) addTallies(wanted map[uint64]bool) error {
	present := map[uint64]bool{}
	if err := readAll(l.maps[bpf.CMapTallies], func(key uint64, _ *bpf.CTally) { present[key] = true }); err != nil {
		return err
	}
	var keys []uint64
	for key := range wanted {
		if !present[key] {
			keys = append(keys, key)
		}
	}
	if _, err := l.maps[bpf.CMapTallies].BatchUpdate(keys, make([]bpf.CTally, len(keys)), nil); len(keys) > 0 && err != nil {
		return fmt.Errorf("add the rules' counters: %w", err)
	}
	return nil
}

// dropTallies removes the counters that are not wanted and never counted. It returns the rules that still have one.
func (l *ledger) dropTallies(wanted map[uint64]bool) (rules map[uint64]bool, err error) {
	rules = map[uint64]bool{}
	return rules, deleteIf(l.maps[bpf.CMapTallies], func(key uint64, tally *bpf.CTally) bool {
		keep := wanted[key] || *tally != bpf.CTally{}
		if keep {
			rule, _ := tables.SplitTallyKey(key)
			rules[rule] = true
		}
		return !keep
	})
}
