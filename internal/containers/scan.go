package containers

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	scanTick = 200 * time.Millisecond
	// fullScanInterval catches a cgroup that came as another went, which leaves their number the same.
	fullScanInterval = 30 * time.Second
	// scanRest keeps a host with very many cgroups from spending more than a small share of one CPU here.
	scanRest = 20

	mayLackRules = "a running container may lack its rules"
)

// sighting is a container's cgroup that the scan has seen.
type sighting struct {
	cgroup
	// busy is held by the goroutine that has the fields below.
	busy      sync.Mutex
	seen, due time.Time
	isSettled bool
	failure   string
}

// followCgroups finds the containers that no hold has stopped: those older than the policy, and all where it has no selector.
func (t *Tracker) followCgroups() {
	sightings := map[uint64]*sighting{}
	var count string
	var scanned, rested time.Time
	for {
		var looked func()
		select {
		case <-t.ctx.Done():
			return
		case looked = <-t.looks:
		case <-time.After(scanTick):
		}
		isAsked := looked != nil
		now, _ := os.ReadFile(filepath.Join(cgroupRoot(t.options.HostRoot), "cgroup.stat"))
		if began := time.Now(); isAsked || began.After(rested) && (string(now) != count || began.Sub(scanned) > fullScanInterval) {
			t.scan(sightings)
			count, scanned, rested = string(now), began, time.Now().Add(scanRest*time.Since(began))
		}
		var settling sync.WaitGroup
		for _, s := range sightings {
			if isAsked || s.isDue() {
				settling.Go(func() { t.settle(s) })
			}
		}
		if isAsked {
			go func() { settling.Wait(); looked() }()
		}
	}
}

// lookNow calls looked once each container that runs now has been added, or has failed to be.
func (t *Tracker) lookNow(looked func()) {
	select {
	case t.looks <- looked:
	case <-t.ctx.Done():
		looked()
	}
}

// CatchUp returns once the containers that run now have their rules, or an engine has been too slow to name one.
func (t *Tracker) CatchUp() {
	if !hasSelectors(t.policy.Load()) {
		return
	}
	looking, looked := context.WithTimeout(t.ctx, lookTimeout)
	go t.lookNow(looked)
	<-looking.Done()
	_ = t.waitUntilPublished(t.ctx, false) // The caller of Start reports its own failures.
}

func (s *sighting) isDue() bool {
	if !s.busy.TryLock() {
		return false
	}
	defer s.busy.Unlock()
	return !s.isSettled && time.Now().After(s.due)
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
	s.busy.Lock()
	defer s.busy.Unlock()
	if s.isSettled = s.isSettled || t.identifiedIn(s.id) != nil; s.isSettled {
		return
	}
	var err error
	t.turns.take(s.owner, func() { err = t.addSighted(s.cgroup) })
	s.due = time.Now().Add(min(time.Since(s.seen)/4, fullScanInterval))
	// Any step can fail because a process has just ended, so only the outcome counts.
	s.isSettled = errors.Is(err, errIgnored) || t.identifiedIn(s.id) != nil
	if err != nil && !s.isSettled && !s.empty() && err.Error() != s.failure && hasSelectors(t.policy.Load()) {
		s.failure = err.Error()
		t.options.Log.Warn(mayLackRules, "container", s.containerID(), "error", err)
	}
}

// identifiedIn is runIn for a container of which nothing remains to be learnt.
func (t *Tracker) identifiedIn(cgroupID uint64) *container {
	if c := t.runIn(cgroupID); c != nil && !c.lacksLabels.Load() {
		return c
	}
	return nil
}

func (t *Tracker) addSighted(group cgroup) error {
	pid := group.firstProcess()
	switch runs, err := runsItsProgram(pid); {
	case errors.Is(err, errEnded):
		return nil
	case !runs:
		return err
	}
	ctx, cancel := context.WithTimeout(t.ctx, apiTimeout)
	defer cancel()
	a, err := t.identify(ctx, group, pid, func(Announcement) bool { return true })
	switch {
	case err == nil:
		return t.addRunning(a)
	case errors.Is(err, errIgnored):
	case a.Engine == podman && a.Unnamed == "":
		// Only its labels are missing.
		a.LacksLabels = true
		return cmp.Or(t.addRunning(a), err)
	case a.ID != "" && group.owner == 0:
		t.name(a.Workload)
	}
	return err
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
