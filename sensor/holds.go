package sensor

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/host"
)

// Hold is a process that waits at its exec, for its container's rules.
type Hold struct {
	PID int
	// Cgroup is the id of the container's.
	Cgroup uint64
	Waited time.Duration
	// IsOverdue is set once its next try will fail, unless the container has been admitted by then.
	IsOverdue bool
}

// anyCgroup stands for every container.
const anyCgroup = 0

func (l *ledger) showLife() { atomic.StoreUint64(&l.shared.SensorSeen, uint64(sinceBoot())) }

// setHoldLimit keeps the last limit under a policy that holds nothing, since the one before is still in force.
func (l *ledger) setHoldLimit(limit time.Duration) {
	if l.showLife(); limit > 0 {
		atomic.StoreUint64(&l.shared.HoldLimit, uint64(limit))
	}
}

// eachHold drops the entries of processes that were killed while they waited.
func (l *ledger) eachHold(visit func(pid int, hold *bpf.CHold)) {
	// Reading a map that this process holds open does not fail.
	_ = deleteIf(l.maps[bpf.CMapHolds], func(pid uint32, hold *bpf.CHold) bool {
		stat, err := host.Stat(int(pid))
		isGone := host.IsMissing(err) || err == nil && (stat.Starttime != hold.Started || stat.State == "Z")
		if !isGone {
			visit(int(pid), hold)
		}
		return isGone
	})
}

func (l *ledger) holds() (list []Hold) {
	now, limit := sinceBoot(), time.Duration(atomic.LoadUint64(&l.shared.HoldLimit))
	silence := now - time.Duration(atomic.LoadUint64(&l.shared.SensorSeen))
	l.eachHold(func(pid int, hold *bpf.CHold) {
		waited := max(now-time.Duration(hold.Since), 0)
		list = append(list, Hold{PID: pid, Cgroup: hold.Cgroup, Waited: waited, IsOverdue: max(waited, silence) > limit})
	})
	return list
}

// continueHeld has the waiting processes of a container try their exec again.
func (l *ledger) continueHeld(cgroup uint64) {
	l.eachHold(func(pid int, hold *bpf.CHold) {
		if cgroup == anyCgroup || cgroup == hold.Cgroup {
			_ = unix.Kill(pid, unix.SIGCONT) // It has ended, or the next round tries again.
		}
	})
}

func (l *ledger) holdStats() HoldStats {
	stats := HoldStats{Ended: atomic.LoadUint64(&l.shared.HoldsEnded), Time: time.Duration(atomic.LoadUint64(&l.shared.HoldTime))}
	for _, hold := range l.holds() {
		stats.Longest = max(stats.Longest, hold.Waited)
	}
	return stats
}

func (l *ledger) dismiss(unwanted func(cgroup uint64, admission bpf.CAdmission) bool) {
	_ = deleteIf(l.maps[bpf.CMapAdmissions], func(cgroup uint64, admission *uint32) bool { return unwanted(cgroup, bpf.CAdmission(*admission)) })
}

// openHolds opens as much of a pinned ledger as the holds need, without claiming it.
func (l *ledger) openHolds(dir string) (err error) {
	for _, name := range []string{ledgerMap, bpf.CMapHolds} {
		pinned, err := loadPinnedMap(dir, name)
		if err != nil {
			return err
		}
		l.maps[name] = pinned
	}
	l.shared, l.memory, err = mapValue[bpf.CLedger](l.maps[ledgerMap])
	return err
}

// PinnedHolds lists the processes that wait under pinDir, and reports whether a policy there has ever held containers.
func PinnedHolds(pinDir string) (holds []Hold, hasHeld bool) {
	l := &ledger{maps: mapSet{}}
	defer l.close()
	if l.openHolds(filepath.Join(pinDir, formatDir, ledgerDir)) != nil {
		return nil, false
	}
	return l.holds(), atomic.LoadUint64(&l.shared.HoldLimit) > 0
}

// EndWaits is for the time after the sensor with this pid, since nothing in the kernel can wake a stopped process. It has each container
// that waits under pinDir fail when its time is up, and tells onOverdue first. It returns once another sensor has started,
// or none can come to wait any more.
func EndWaits(pinDir string, lastSensor int, onOverdue func(Hold)) error {
	dir := filepath.Join(pinDir, formatDir, ledgerDir)
	l := &ledger{maps: mapSet{}}
	defer l.close()
	if err := l.openHolds(dir); errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var told []int
	for seen := atomic.LoadUint64(&l.shared.SensorSeen); ; time.Sleep(time.Second) {
		if !exists(dir) || int(atomic.LoadUint32(&l.shared.SensorPid)) != lastSensor {
			return nil
		}
		holds := l.holds()
		if len(holds) == 0 && uint64(sinceBoot()) > seen+atomic.LoadUint64(&l.shared.HoldLimit)+uint64(time.Second) {
			return nil
		}
		for _, hold := range holds {
			if hold.IsOverdue && !slices.Contains(told, hold.PID) {
				told = append(told, hold.PID)
				onOverdue(hold)
			}
		}
		l.continueHeld(anyCgroup)
	}
}
