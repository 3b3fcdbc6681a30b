// Package containers follows the host's containers, so that rules can select them and records can name them.
//
// The kernel holds a new container at its first exec, and the tracker learns who it is from its bundle and its engine.
// NRI and the OCI hook announce one before that. A scan of the cgroups finds those that run already.
// A container is gone once its cgroup is empty.
//
// It is in layer 5, and may import that layer, sensor and the layers beneath.
package containers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/sensor"
)

const (
	sweepInterval = time.Second
	retryInterval = 2 * time.Second
	// mostPerUser bounds what one user's rootless containers cost the sensor.
	mostPerUser = 256
	// lookTimeout bounds how long an engine that hangs can hold up the sensor's start, or a reload.
	lookTimeout = 10 * time.Second
)

// Options configure a Tracker.
type Options struct {
	// HostRoot is where the host's / is.
	HostRoot string
	// RunDir holds the hook's socket, and what the next run must know of running containers.
	RunDir string
	// The sockets are host paths. Left empty, the usual places are tried. Off tries none.
	CRISocket, NRISocket, DockerSocket, PodmanSocket string
	// Audit lets a container start whose rules are not in force.
	Audit bool
	Gate  Gate
	// Wait is how long the kernel holds a container, or 0 if it holds none.
	Wait time.Duration
	Log  *slog.Logger
}

// Update takes the containers that exist. admitting is set when a selected one waits to start. It may return Unheld.
type Update func(running []policy.Container, admitting bool) error

// Tracker keeps the list of live containers.
type Tracker struct {
	options Options
	names   *names
	links   links
	nri     *nriPlugin
	waits   waits
	turns   turns

	ctx    context.Context
	update Update
	policy atomic.Pointer[policy.Policy]
	// changed wakes the publisher, which takes all the changes made so far in one step.
	changed chan struct{}
	// looks takes requests for a scan of the cgroups.
	looks chan func()

	mutex     sync.Mutex
	live      map[string]*container
	pods      pods
	dead      []*container
	waiting   []chan error
	admitting bool
}

// New returns a tracker that does nothing until Start.
func New(options Options) *Tracker {
	t := &Tracker{options: options, names: newNames(), live: map[string]*container{}, changed: make(chan struct{}, 1), looks: make(chan func())}
	t.nri = &nriPlugin{tracker: t, sockets: sockets(options.NRISocket, "/run/nri/nri.sock")}
	return t
}

// Start calls update with the containers that exist, and again on each change until the context ends.
func (t *Tracker) Start(ctx context.Context, update Update) error {
	t.ctx, t.update = ctx, update
	t.addRemembered()
	go t.followCgroups()
	t.followEngines()
	if err := t.publish(); err != nil {
		return err
	}
	go func() {
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-t.changed:
				_ = t.publish() // The caller of Start reports its own failures.
			}
		}
	}()
	go t.repeat(sweepInterval, t.sweep)
	return nil
}

// followEngines returns once each engine has listed its containers, or has failed to.
func (t *Tracker) followEngines() {
	var looking sync.WaitGroup
	for _, follow := range []func(looked func()){t.lookNow, t.dockerAPI().follow, t.podmanAPI().follow, t.followPodLabels} {
		looking.Add(1)
		go follow(sync.OnceFunc(looking.Done))
	}
	looked := make(chan struct{})
	go func() { looking.Wait(); close(looked) }()
	select {
	case <-looked:
	case <-time.After(lookTimeout):
	}
}

// SetPolicy tells the tracker which policy is in force. Runtimes can announce containers after the first call.
func (t *Tracker) SetPolicy(p *policy.Policy) {
	if t.policy.Swap(p) == nil {
		if err := t.serveHook(); err != nil {
			t.options.Log.Warn("the OCI hook cannot reach this sensor", "error", err)
		}
		t.nri.connect()
		go t.repeat(retryInterval, t.nri.connect)
		go t.repeat(retryInterval, t.logWarnings)
		go t.followHolds()
	}
	if hasSelectors(p) {
		// The hold has only just begun, and the scan may have put off a container that started before it.
		go t.lookNow(func() {})
	}
	t.wake()
	t.logWarnings()
}

// pause reports whether the tracker is to go on.
func (t *Tracker) pause(interval time.Duration) bool {
	select {
	case <-t.ctx.Done():
		return false
	case <-time.After(interval):
		return true
	}
}

func (t *Tracker) repeat(interval time.Duration, do func()) {
	for t.pause(interval) {
		do()
	}
}

// addRunning takes a container that has started without asking. It returns only a failure that leaves one without its rules.
func (t *Tracker) addRunning(a Announcement) error {
	a.Late = true
	err := t.add(a)
	if err == nil {
		return nil
	}
	t.name(a.Workload)
	// A short job may be over by the time that its engine has told of it.
	if p := t.policy.Load(); p == nil || !p.Selects(a.container()) || hasEnded(a.PID) {
		return nil
	}
	return err
}

func (t *Tracker) add(a Announcement) error {
	_, _, changed, err := t.merge(a)
	if changed {
		t.wake()
	}
	return err
}

// merge returns all that is now known of the container, and whether that is news to the policy.
func (t *Tracker) merge(a Announcement) (c *container, known Announcement, changed bool, err error) {
	if c, err = open(t.options.HostRoot, a); err != nil {
		return nil, a, false, err
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	switch old := t.live[c.key()]; {
	case old != nil && old.cgroup.id == c.cgroup.id && old.isRunning():
		c.view.close()
		c = old
	case old != nil:
		t.dead = append(t.dead, old)
	case c.cgroup.owner != 0 && t.countOwnedBy(c.cgroup.owner) >= mostPerUser:
		c.view.close()
		return nil, a, false, fmt.Errorf("its user has %d containers already", mostPerUser)
	}
	t.live[c.key()] = c
	if !a.LacksLabels {
		c.lacksLabels.Store(false)
	}
	changed = c.hear(a)
	if pod, isKnown := t.pods.told[c.known.PodUID]; isKnown {
		changed = c.hear(pod) || changed
	}
	t.store(c)
	return c, c.known, changed, nil
}

func (t *Tracker) countOwnedBy(user uint32) (count int) {
	for _, c := range t.live {
		if c.cgroup.owner == user {
			count++
		}
	}
	return count
}

// store keeps a container's name for its records, and all of it for the next sensor.
func (t *Tracker) store(c *container) {
	if first := t.live[c.id]; first == nil || first == c {
		t.names.add(c.known.Workload)
	}
	c.known.LacksLabels, c.known.mounts = c.lacksLabels.Load(), c.view.lastMounts()
	if err := remember(t.options.RunDir, c.key(), c.known); err != nil {
		t.options.Log.Warn("a restarted sensor may not know this container", "container", c.id, "error", err)
	}
}

// revise adds a source's word to the running containers that it is about.
func (t *Tracker) revise(a Announcement, isAbout func(*container) bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, c := range t.live {
		owner := c.known.Owner
		if c.cgroup.owner == 0 && isAbout(c) && (c.hear(a) || c.known.Owner != owner) {
			t.store(c)
			t.wake()
		}
	}
}

func (t *Tracker) rename(id, name string) {
	t.revise(Announcement{Source: viaAPI, Workload: sensor.Workload{Name: name}}, func(c *container) bool { return c.id == id })
}

// runIn returns the container that is known to run in a cgroup, or nil.
func (t *Tracker) runIn(cgroupID uint64) *container {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, c := range t.live {
		if c.cgroup.id == cgroupID {
			return c
		}
	}
	return nil
}

func (t *Tracker) sweep() {
	if t.dropEnded() {
		t.wake()
	}
}

func (t *Tracker) dropEnded() (dropped bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for id, c := range t.live {
		if c.cgroup.empty() {
			delete(t.live, id)
			forget(t.options.RunDir, id)
			// Its last records may still be on their way.
			t.names.get(c.id)
			t.dead, dropped = append(t.dead, c), true
		}
	}
	return dropped
}

func (t *Tracker) wake() {
	select {
	case t.changed <- struct{}{}:
	default:
	}
}

func (t *Tracker) publish() error {
	t.mutex.Lock()
	var list []policy.Container
	var unadmitted []*container
	for _, key := range slices.Sorted(maps.Keys(t.live)) {
		c := t.live[key]
		if list = append(list, c.forPolicy()); !c.isAdmitted {
			unadmitted = append(unadmitted, c)
		}
	}
	p := t.policy.Load()
	spared := t.pods.unselected(t.live, p)
	waiting, admitting, dead := t.waiting, t.admitting, t.dead
	t.waiting, t.admitting, t.dead = nil, false, nil
	t.mutex.Unlock()

	err := t.update(list, admitting)
	if unheld, partly := errors.AsType[Unheld](err); p != nil && (err == nil || partly) {
		// From now on these need no sensor to run another process.
		for _, c := range unadmitted {
			c.isAdmitted = (c.late || unheld[c.key()] == nil) && t.options.Gate.Admit(p.Digest, c.cgroup.id)
		}
		t.options.Gate.SparePods(p.Digest, spared)
	}
	for _, c := range dead {
		c.view.close()
	}
	for _, done := range waiting {
		done <- err
	}
	return err
}

func (t *Tracker) waitUntilPublished(ctx context.Context, admitting bool) error {
	done := make(chan error, 1)
	t.mutex.Lock()
	t.waiting, t.admitting = append(t.waiting, done), t.admitting || admitting
	t.mutex.Unlock()
	t.wake()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return errors.New("there was not enough time")
	}
}
