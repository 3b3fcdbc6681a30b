package kernel

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/sensor"
)

// model does random things to a small tree, and compares each of the kernel's verdicts with the evaluator's.
type model struct {
	*world
	random *rand.Rand
	// The second actor is granted more.
	actors     [2]*actor
	identities [2]policy.Identity
	mounts     []string
	// changePolicy and mayMount are nil and false where the test has taken the sensor away.
	changePolicy func()
	mayMount     bool
	compared     int
	refusals     int
	history      []string
}

func newModel(w *world, seed uint64) *model {
	w.programs("$D/bin/0", "$D/bin/1")
	w.sh("mkdir -p $D/tree")
	if seed%2 == 1 {
		w.mount("-t tmpfs tmpfs $D/tree")
	}
	m := &model{world: w, random: rand.New(rand.NewPCG(seed, 2)), mayMount: true}
	m.actors = [2]*actor{w.start("$D/bin/0"), w.start("$D/bin/1")}
	m.changePolicy = m.newPolicy
	m.newPolicy()
	return m
}

func (m *model) path() string {
	path := m.dir + "/tree"
	for range 1 + m.random.IntN(4) {
		path += "/" + string("abc"[m.random.IntN(3)])
	}
	return path
}

// existing returns the longest start of a random path that is there, and the name after it.
func (m *model) existing() (there, next string) {
	for next = m.path(); ; next = there {
		there = filepath.Dir(next)
		if unix.Lstat(next, &unix.Stat_t{}) == nil {
			return next, next + "/" + string("abc"[m.random.IntN(3)])
		}
		if unix.Lstat(there, &unix.Stat_t{}) == nil {
			return there, next
		}
	}
}

func (m *model) newPolicy() {
	rights := []string{"write: [$D/bin/1]", "write: [$D/bin/1], read: [everyone]", "write: [$D/bin/1], read: [$D/bin/0]", "write: [everyone]", "read: [$D/bin/1]"}
	text, used := "rules:\n  keep: {files: [$D/keep], read: [$D/bin/0, $D/bin/1]}\n", map[string]bool{}
	for i := range 6 {
		if path := m.path(); !used[path] {
			used[path] = true
			text += fmt.Sprintf("  r%d: {files: [%s], %s}\n", i, path, rights[m.random.IntN(len(rights))])
		}
	}
	m.enforce(text)
	m.identify(text)
}

func (m *model) identify(change string) {
	m.history = append(m.history, change)
	for i, a := range m.actors {
		m.identities[i] = m.compiled.Identify(policy.Process{Executable: a.command.Path})
	}
}

func (m *model) toggleMount() {
	if len(m.mounts) > 0 {
		m.check(unix.Unmount(m.mounts[0], 0))
		m.mounts = nil
	} else if there, _ := m.existing(); there != m.dir+"/tree" && unix.Mount("tmpfs", there, "tmpfs", 0, "") == nil {
		m.mounts = []string{there}
	}
	m.recompile()
	m.identify(fmt.Sprint("mounts: ", m.mounts))
}

var modelOperations = []string{"read", "read", "read", "write", "mkdir", "mkdir", "create", "unlink", "rmdir", "link", "rename", "exchange"}

// run returns the first disagreement. Each stretch leaves out some kinds of operation, which could hide another's fault.
func (m *model) run(verdicts int) error {
	defer func() {
		for _, point := range m.mounts {
			m.check(unix.Unmount(point, 0))
		}
		m.mounts = nil
	}()
	for goal := m.compared + verdicts; m.compared < goal; {
		operations := append(slices.DeleteFunc(slices.Clone(modelOperations), func(string) bool { return m.random.IntN(3) == 0 }), "read")
		for range 400 {
			if err := m.step(operations[m.random.IntN(len(operations))]); err != nil {
				return fmt.Errorf("%w, after:\n%s", err, strings.Join(m.history[max(0, len(m.history)-20):], "\n"))
			}
		}
		m.history = m.history[max(0, len(m.history)-20):]
		if roll := m.random.IntN(4); roll < 2 && m.changePolicy != nil {
			m.changePolicy()
		} else if roll == 2 && m.mayMount {
			m.toggleMount()
		}
	}
	return nil
}

func (m *model) step(operation string) error {
	which := m.random.IntN(2)
	who := m.identities[which]
	there, next := m.existing()
	request := []string{operation, there}
	verdict := m.compiled.DecideFile(who, policy.Write, there)
	switch operation {
	case "read":
		verdict = m.compiled.DecideFile(who, policy.Read, there)
	case "mkdir", "create":
		request[1], verdict = next, m.compiled.DecideFile(who, policy.Write, next)
	case "link", "rename", "exchange":
		onto, beside := m.existing()
		if operation != "exchange" && m.random.IntN(4) > 0 {
			onto = beside
		}
		request = append(request, onto)
		if operation != "link" {
			verdict = m.compiled.DecideMove(who, there, onto)
		} else if verdict.Allowed {
			verdict = m.compiled.DecideFile(who, policy.Write, onto)
		}
	}
	if operation != "read" && slices.ContainsFunc(request[1:], m.isOffLimits) || len(request) == 3 && isSameFile(request[1], request[2]) {
		return nil
	}
	errno := m.actors[which].do(request...)
	// The kernel gave up before it asked for a verdict, or after it got its way.
	if errno != allowed && errno != refused {
		return nil
	}
	m.compared++
	m.history = append(m.history, fmt.Sprint(which, request, describe(errno)))
	if errno == refused {
		m.refusals++
	}
	if verdict.Allowed != (errno == allowed) {
		return fmt.Errorf("wrong verdict: the evaluator says %+v", verdict)
	}
	return nil
}

// isOffLimits keeps the tree's root in place, and the mounts where the compiled policy has them.
func (m *model) isOffLimits(path string) bool {
	return path == m.dir+"/tree" || slices.ContainsFunc(m.mounts, func(point string) bool { return strings.HasPrefix(point+"/", path+"/") })
}

// Renaming a file onto another name of its own does nothing, and asks nobody.
func isSameFile(a, b string) bool {
	first, errA := os.Lstat(a)
	second, errB := os.Lstat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func TestModel(t *testing.T) {
	for _, entries := range []int{0, 4, sensor.DefaultCacheEntries} {
		t.Run(fmt.Sprint(entries, " entries"), func(t *testing.T) {
			s := openSensor(t, sensor.Options{CacheEntries: entries})
			compared, refusals := 0, 0
			for seed := range uint64(scale(2, 34)) {
				m := newModel(newWorldWith(t, s), seed)
				if err := m.run(scale(1500, 10000)); err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
				compared, refusals = compared+m.compared, refusals+m.refusals
			}
			if refusals < compared/20 || refusals > compared*19/20 {
				t.Errorf("%d of %d operations were refused, which shows too little of one side", refusals, compared)
			}
			t.Logf("%d verdicts agreed, of which %d were refusals", compared, refusals)
		})
	}
}

func TestModelFindsEachMissingInvalidation(t *testing.T) {
	pins := "/sys/fs/bpf/model"
	t.Cleanup(func() { _ = sensor.Unload(pins) })
	for _, c := range []struct {
		name    string
		takeOut func(*model)
	}{
		{"policy change", func(m *model) {
			active := m.activeGeneration(m.sh("echo " + pins + "/v1/install-*/state"))
			m.mayMount = false
			// Two changes come back to the same slot, where the old generation then passes for the new.
			m.changePolicy = func() {
				old := active.Load()
				m.enforce("rules: {keep: {files: [$D/other], read: [$D/bin/0, $D/bin/1]}}")
				m.newPolicy()
				active.Store(old)
			}
		}},
		{"directory move", detach(pins, "track-move_*")},
		{"freed inode", detach(pins, "track-inode_freed-*")},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newModel(newWorldWith(t, openSensor(t, sensor.Options{CacheEntries: sensor.DefaultCacheEntries, PinDir: pins})), 1)
			c.takeOut(m)
			err := m.run(200000)
			if err == nil {
				t.Fatalf("%d verdicts showed no fault", m.compared)
			}
			t.Logf("found after %d verdicts", m.compared)
		})
	}
}

// detach has the sensor let go of its hooks, so that removing a pin takes one out. The next sensor puts it back.
func detach(pins, pattern string) func(*model) {
	return func(m *model) {
		m.changePolicy, m.mayMount = nil, false
		m.check(m.sensor.Close())
		m.sh("rm " + pins + "/v1/install-*/" + pattern)
	}
}

func (w *world) activeGeneration(pin string) *atomic.Uint64 {
	state, err := ebpf.LoadPinnedMap(pin, nil)
	w.check(err)
	defer state.Close()
	memory, err := unix.Mmap(state.FD(), 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	w.check(err)
	w.Cleanup(func() { w.check(unix.Munmap(memory)) })
	return (*atomic.Uint64)(unsafe.Pointer(&memory[0]))
}
