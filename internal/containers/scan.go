package containers

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
)

const (
	scanTick = 200 * time.Millisecond
	// fullScanInterval catches a cgroup that came as another went, which leaves their number the same.
	fullScanInterval = 30 * time.Second
	// scanRest keeps a host with very many cgroups from spending more than a small share of one CPU here.
	scanRest = 20
)

// sighting is a container's cgroup that the scan has seen.
type sighting struct {
	cgroup
	// isBusy is set while another goroutine has the fields below.
	isBusy    atomic.Bool
	seen, due time.Time
	isSettled bool
	failure   string
}

// followCgroups finds the containers that no hold has stopped: those older than the policy, and all where it has no selector.
func (t *Tracker) followCgroups(looked func()) {
	var first sync.Once
	sightings := map[uint64]*sighting{}
	var count string
	var scanned, rested time.Time
	for again := true; again; again = t.pause(scanTick) {
		now, _ := os.ReadFile(filepath.Join(cgroupRoot(t.options.HostRoot), "cgroup.stat"))
		if began := time.Now(); began.After(rested) && (string(now) != count || began.Sub(scanned) > fullScanInterval) {
			t.scan(sightings)
			count, scanned, rested = string(now), began, time.Now().Add(scanRest*time.Since(began))
		}
		var settling sync.WaitGroup
		for _, s := range sightings {
			if !s.isBusy.Load() && !s.isSettled && time.Now().After(s.due) {
				s.isBusy.Store(true)
				settling.Go(func() { t.turns.take(s.owner, func() { t.settle(s) }); s.isBusy.Store(false) })
			}
		}
		first.Do(func() { go func() { settling.Wait(); looked() }() })
	}
}

func (t *Tracker) scan(sightings map[uint64]*sighting) {
	exists := map[uint64]bool{}
	for _, group := range listCgroups(t.options.HostRoot) {
		if exists[group.id] = true; sightings[group.id] == nil {
			sightings[group.id] = &sighting{cgroup: group, seen: time.Now()}
		}
	}
	maps.DeleteFunc(sightings, func(id uint64, _ *sighting) bool { return !exists[id] })
	t.options.Gate.Forget(func(id uint64) bool { return !exists[id] && t.runIn(id) == nil })
}

// settle adds a container once it runs its program. The longer that takes, the less often it tries.
func (t *Tracker) settle(s *sighting) {
	defer func() { s.due = time.Now().Add(min(time.Since(s.seen)/4, fullScanInterval)) }()
	if c := t.runIn(s.id); c != nil && !c.lacksLabels.Load() {
		s.isSettled = true
		return
	}
	pid := s.firstProcess()
	if !runsItsProgram(pid) {
		return
	}
	ctx, cancel := context.WithTimeout(t.ctx, apiTimeout)
	defer cancel()
	a, err := t.identify(ctx, s.cgroup, pid, func(Announcement) bool { return true })
	if s.isSettled = err == nil || errors.Is(err, errIgnored); err == nil {
		t.addRunning(a)
		return
	}
	if s.isSettled || s.empty() {
		return
	}
	if a.Engine == podman && a.Unnamed == "" {
		// Only its labels are missing.
		a.LacksLabels = true
		t.addRunning(a)
	} else if a.ID != "" && s.owner == 0 {
		t.name(a.Workload)
	}
	if p := t.policy.Load(); err.Error() != s.failure && hasSelectors(p) {
		s.failure = err.Error()
		t.options.Log.Warn("a running container is not fully identified, so a selector may miss it", "container", s.containerID(), "error", err)
	}
}

// turns lets each user have a few containers identified at a time, so that none can starve another, or root.
type turns struct{ byOwner sync.Map }

func (t *turns) take(owner uint32, work func()) {
	atOnce := 2
	if owner == 0 {
		atOnce = 16
	}
	value, _ := t.byOwner.LoadOrStore(owner, make(chan struct{}, atOnce))
	queue := value.(chan struct{})
	queue <- struct{}{}
	defer func() { <-queue }()
	work()
}
