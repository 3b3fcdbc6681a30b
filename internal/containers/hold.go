package containers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lintel/lintel/internal/host"
	"github.com/lintel/lintel/internal/status"
	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/sensor"
)

const holdTick = time.Second

// Gate is a *sensor.Gate.
type Gate interface {
	Await(ctx context.Context, limit time.Duration) []sensor.Hold
	Retry()
	IsLenient() bool
	Admit(digest string, cgroup uint64) bool
	Refuse(digest string, cgroup uint64) bool
	SparePods(digest string, cgroups []uint64)
	Forget(isGone func(cgroup uint64) bool)
	Exempt(read func())
}

// waits holds the containers that wait in the kernel, by cgroup.
type waits struct {
	mutex sync.Mutex
	all   map[uint64]*wait
}

type wait struct {
	since          time.Time
	id, reason     string
	isBusy, isTold bool
}

// followHolds answers each container that waits at its first exec.
func (t *Tracker) followHolds() {
	for retried := time.Now(); t.ctx.Err() == nil; {
		holds := t.options.Gate.Await(t.ctx, holdTick)
		t.noteHolds(holds)
		if time.Since(retried) >= holdTick {
			t.options.Gate.Retry()
			retried = time.Now()
		}
	}
}

func (t *Tracker) noteHolds(holds []sensor.Hold) {
	t.waits.mutex.Lock()
	defer t.waits.mutex.Unlock()
	before := t.waits.all
	t.waits.all = map[uint64]*wait{}
	for _, hold := range holds {
		w := cmp.Or(t.waits.all[hold.Cgroup], before[hold.Cgroup], &wait{since: time.Now().Add(-hold.Waited), reason: "its rules are being put in force"})
		t.waits.all[hold.Cgroup] = w
		// The next retry may be the last.
		if hold.Waited+holdTick >= t.options.Wait && !w.isTold && !t.options.Gate.IsLenient() {
			w.isTold = true
			t.options.Log.Error("a container has waited too long for its rules", "container", w.id, "reason", w.reason)
			Explain(hold.PID, "the container has waited "+t.options.Wait.String()+" for its rules: "+w.reason)
		}
		if !w.isBusy {
			w.isBusy = true
			go func() {
				err := t.answer(hold, w)
				t.waits.mutex.Lock()
				defer t.waits.mutex.Unlock()
				if w.isBusy = false; err != nil && err.Error() != w.reason {
					w.reason = err.Error()
					t.options.Log.Warn("a container waits for its rules", "container", w.id, "reason", err)
				}
			}()
		}
	}
}

// answer returns an error if the container has to go on waiting.
func (t *Tracker) answer(hold sensor.Hold, w *wait) error {
	digest := t.policy.Load().Digest
	dir, err := cgroupDirOf(t.options.HostRoot, hold.PID)
	if err != nil {
		return ignoreMissing(err)
	}
	id := host.ContainerID(dir)
	group, err := openCgroup(t.options.HostRoot, containersOwn(dir, id))
	if err != nil {
		return ignoreMissing(err)
	}
	if group.id != hold.Cgroup || id == "" {
		// The kernel has taken the cgroup of a container's monitor for the container's.
		t.options.Gate.Admit(digest, hold.Cgroup)
		return nil
	}
	t.waits.mutex.Lock()
	w.id = id
	t.waits.mutex.Unlock()
	first := group.firstProcess()
	t.turns.take(group.owner, func() { err = t.putHeldInForce(group, first, first != hold.PID) })
	problems, cannotHold := errors.AsType[policy.Problems](err)
	switch {
	case cannotHold && first == hold.PID:
		if err := t.refusal(id, problems); err != nil {
			Explain(hold.PID, err.Error())
		}
		t.options.Gate.Refuse(digest, group.id)
	// A container that runs already loses nothing by one more process.
	case err == nil, errors.Is(err, errIgnored), cannotHold:
		t.options.Gate.Admit(digest, group.id)
	case t.options.Audit:
		_ = t.refusal(id, err)
		t.options.Gate.Refuse(digest, group.id)
	case !group.empty():
		return err
	}
	return nil
}

func (t *Tracker) putHeldInForce(group cgroup, first int, isLate bool) error {
	ctx, cancel := context.WithTimeout(t.ctx, apiTimeout)
	defer cancel()
	if c := t.identifiedIn(group.id); c != nil {
		return t.awaitRules(ctx, c.key())
	}
	a, err := t.identify(ctx, group, first, t.turnsOnLabels)
	if err != nil {
		if a.ID != "" && group.owner == 0 {
			t.name(a.Workload)
		}
		return err
	}
	a.Late = isLate
	return t.putInForce(ctx, a)
}

// HeldWithNoSensor lists the containers that wait under the enforcement which an earlier run has left.
func HeldWithNoSensor(pinDir string) (held []status.Held) {
	holds, _ := sensor.PinnedHolds(pinDir)
	for _, hold := range holds {
		cgroups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", hold.PID))
		id := host.ContainerID(strings.ReplaceAll(string(cgroups), "\n", "/"))
		held = append(held, status.Held{ID: id, Since: time.Now().Add(-hold.Waited), Reason: "no sensor is running"})
	}
	return held
}

func ignoreMissing(err error) error {
	if host.IsMissing(err) {
		return nil
	}
	return err
}

func (w *waits) list() (held []status.Held) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, one := range slices.SortedFunc(maps.Values(w.all), func(a, b *wait) int { return a.since.Compare(b.since) }) {
		held = append(held, status.Held{ID: one.id, Since: one.since, Reason: one.reason})
	}
	return held
}
