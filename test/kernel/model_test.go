package kernel

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/eval"
	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/testutil/guest"
	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/sensor"
)

// model does random things to a small tree, and compares each of the kernel's verdicts with the evaluator's.
// It is every program itself, which saves a round trip: "self" always, "more" while its thread's real user is 1000,
// and "fenced" while that is 65534.
type model struct {
	*world
	random     *rand.Rand
	tree       string
	identities map[int]eval.Identity
	mounts     []string
	// seen holds what was at the ends of the current operation, and above them, or nil for nothing.
	seen       map[string]*filetree.FileInfo
	source     string
	operations []string
	// changePolicy and mayMount are nil and false where the test has taken the sensor away.
	changePolicy func()
	mayMount     bool
	// onAttempt, unless it is nil, is told of each operation's outcome, and of whether the evaluator refuses it.
	onAttempt func(uid int, operation, from, to string, outcome error, isRefused bool)
	// layers is the number over which each policy's rules are spread.
	layers int
	// isDeep gives some paths a "**", and copies counts the moves that failed for one.
	isDeep   bool
	copies   int
	compared int
	refusals int
	// objections counts a refusal once for each layer that makes it.
	objections int
	// unasked counts the further layers that object to an exchange, of which the kernel may ask only about one half.
	unasked uint64
	// refusedPaths holds the ends of the calls that have failed since the records were last compared.
	refusedPaths []string
	isRecording  bool
	moves        int
	history      [20][]any
}

// plainTree spares the evaluator looking at the tree, which has no symlinks. What has not been seen is a directory.
type plainTree struct {
	policy.View
	root string
	seen map[string]*filetree.FileInfo
}

func (v plainTree) Lstat(path string) (filetree.FileInfo, error) {
	switch info, isSeen := v.seen[path]; {
	case info != nil:
		return *info, nil
	case isSeen:
		return filetree.FileInfo{}, fs.ErrNotExist
	case path == "/":
		return filetree.FileInfo{Mode: fs.ModeDir | 0o755}, nil
	case strings.HasPrefix(path, v.root):
		return filetree.FileInfo{Mode: fs.ModeDir, UID: 1}, nil
	}
	return v.View.Lstat(path)
}

// see notes a file as it is before an operation, or for one that is not there its directory.
func (m *model) see(path string) {
	var stat unix.Stat_t
	if m.seen[path] = nil; unix.Lstat(path, &stat) != nil {
		m.see(filepath.Dir(path))
	} else if m.seen[path] = (&filetree.FileInfo{UID: stat.Uid}); stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		m.seen[path].Mode = fs.ModeDir
	}
}

var modelUsers = []int{0, 1000, 1000, 65534}

func newModel(w *world, seed uint64) *model {
	guest.FavourThroughput(w.T)
	m := &model{world: w, random: rand.New(rand.NewPCG(seed, 2)), tree: w.dir + "/tree", mayMount: true, layers: 1, operations: modelOperations, seen: map[string]*filetree.FileInfo{}}
	w.host.Files = plainTree{w.host.Files, w.dir, m.seen}
	w.check(os.Mkdir(m.tree, 0o755))
	if seed%2 == 1 {
		w.mount("-t tmpfs tmpfs $D/tree")
	}
	m.changePolicy, m.isRecording = m.newPolicy, true
	m.newPolicy()
	return m
}

var modelNames = []string{"a", "b", "ab"}

var modelPatterns = []string{"*", "a*", "*b", "a*b"}

func (m *model) child(dir string) string {
	return dir + "/" + modelNames[m.random.IntN(len(modelNames))]
}

func (m *model) path() string {
	path := m.child(m.tree)
	for range m.random.IntN(4) {
		path = m.child(path)
	}
	return path
}

// pattern is a path, in half of which some names are replaced.
func (m *model) pattern() string {
	names, wild := strings.Split(strings.TrimPrefix(m.path(), m.tree), "/"), m.random.IntN(2) == 0
	for i := 1; i < len(names); i++ {
		if wild && m.random.IntN(2) == 0 && (i > 1 || len(names) > 2) {
			names[i] = modelPatterns[m.random.IntN(len(modelPatterns))]
		}
	}
	if m.isDeep && m.random.IntN(3) == 0 {
		names = slices.Insert(names, 1+m.random.IntN(len(names)-1), "**")
	}
	return m.tree + strings.Join(names, "/")
}

// existing returns the longest start of a random path that is there, and a name that could be made.
func (m *model) existing() (there string, isDir bool, free string) {
	var stat unix.Stat_t
	there = m.path()
	for free = m.child(there); unix.Lstat(there, &stat) != nil; there = filepath.Dir(there) {
		free = there
	}
	if isDir = stat.Mode&unix.S_IFMT == unix.S_IFDIR; !isDir {
		free = m.child(filepath.Dir(there))
	}
	return there, isDir, free
}

// leaf goes down from a path until nothing is beneath. Without it, what lies deeper than the random paths
// reach would never be removed, and the tree would fill up and stay so.
func (m *model) leaf(path string, isDir bool) (string, bool) {
	first := m.random.IntN(len(modelNames))
	for i := range modelNames {
		var stat unix.Stat_t
		if child := path + "/" + modelNames[(first+i)%len(modelNames)]; unix.Lstat(child, &stat) == nil {
			return m.leaf(child, stat.Mode&unix.S_IFMT == unix.S_IFDIR)
		}
	}
	return path, isDir
}

func (m *model) sourceWith(fences, rules string) string {
	self, err := os.Executable()
	m.check(err)
	return fmt.Sprintf(`programs:
  self: {exe: %s}
  more: {exe: %[1]s, user: user}
  fenced: {exe: %[1]s, user: 65534, %s}
  mine: {owner: true}
  my_more: {exe: %[1]s, user: user, owner: true}
rules:
  keep: {files: [$D/keep], read: [self, more, my_more], refuse: [fenced]}
%[3]s`, self, fences, rules)
}

func (m *model) enforceRules(fences, rules string) {
	self, err := os.Executable()
	m.check(err)
	m.source = m.sourceWith(fences, rules)
	m.enforce(m.source)
	m.identities = map[int]eval.Identity{}
	for _, uid := range modelUsers {
		m.identities[uid] = m.compiled.Identify(eval.Process{Executable: self, UID: uint32(uid)})
	}
	m.remember(fences, rules)
}

func (m *model) remember(what ...any) { m.history[m.compared%len(m.history)] = what }

func (m *model) newPolicy() { m.enforceRules(m.drawPolicy()) }

func (m *model) drawPolicy() (string, string) {
	rights := []string{
		"write: [more]", "write: [more], read: [everyone]", "write: [more], read: [self]", "write: [self]", "read: [more]",
		"write: [mine]", "write: [my_more], read: [self]", "write: [everyone], refuse: [fenced]",
	}
	if m.layers > 1 {
		rights = append(rights, "write: [everyone]", "write: [more], action: audit", "action: audit")
	}
	rules := ""
	for layer := range m.layers {
		if layer > 0 {
			rules += "---\nversion: 1\nrules:\n"
		}
		used := map[string]bool{}
		for i := range 3 + 3/m.layers {
			if path := m.pattern(); !used[path] {
				used[path] = true
				rules += fmt.Sprintf("  r%d_%d: {files: [%s], %s}\n", layer, i, path, rights[m.random.IntN(len(rights))])
			}
		}
	}
	// A third of the policies have no fence, and so take the shortest way through an open.
	var fences []string
	for _, key := range [][]string{{}, {}, {"only_reads"}, {"only_writes"}, {"only_reads", "only_writes"}, {"only_reads", "only_writes"}}[m.random.IntN(6)] {
		paths := []string{m.child(m.tree), m.pattern(), m.pattern()}
		slices.Sort(paths)
		fences = append(fences, fmt.Sprintf("%s: [%s]", key, strings.Join(slices.Compact(paths), ", ")))
	}
	return strings.Join(fences, ", "), rules
}

func (m *model) toggleMount() {
	if len(m.mounts) > 0 {
		m.check(unix.Unmount(m.mounts[0], 0))
		m.mounts = nil
	} else if there, _, _ := m.existing(); there != m.tree && unix.Mount("tmpfs", there, "tmpfs", 0, "") == nil {
		m.mounts = []string{there}
	}
	if m.random.IntN(2) == 0 {
		m.follow()
		return
	}
	// The kernel is told nothing, and must agree with an evaluator that knows of the mount.
	parsed, err := policy.Parse(policy.Source{Data: []byte("version: 1\n" + m.expand(m.source))})
	m.check(err)
	m.compiled, err = policy.Compile(parsed, m.host, m.options)
	m.check(err)
}

var modelOperations = []string{
	"read", "read", "read", "write", "mkdir", "mkdir", "create", "read-or-create", "write-or-create", "remove", "remove",
	"link", "rename", "exchange", "chown",
}

// run returns the first disagreement.
func (m *model) run(verdicts int) error {
	defer func() {
		for _, point := range m.mounts {
			m.check(unix.Unmount(point, 0))
		}
		m.mounts = nil
	}()
	for goal := m.compared + verdicts; m.compared < goal; {
		if err := m.stretch(); err != nil {
			return err
		}
		if roll := m.random.IntN(4); roll < 2 && m.changePolicy != nil {
			m.changePolicy()
		} else if m.mayMount {
			m.toggleMount()
		}
	}
	return nil
}

// stretch leaves out some kinds of operation, which could hide another's fault.
func (m *model) stretch() error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	operations := append(slices.DeleteFunc(slices.Clone(m.operations), func(string) bool { return m.random.IntN(3) == 0 }), "read")
	objections, unreported := m.objections, m.unreported()
	for range scale(500, 3000) {
		if err := m.step(operations[m.random.IntN(len(operations))]); err != nil {
			return fmt.Errorf("%w, after %v, with mounts at %v", err, slices.Concat(m.history[m.compared%len(m.history):], m.history[:m.compared%len(m.history)]), m.mounts)
		}
	}
	return m.compareRecords(uint64(m.objections-objections), m.unreported()-unreported)
}

func (m *model) unreported() (count uint64) {
	if !m.isRecording {
		return 0
	}
	stats := m.stats()
	return stats.Suppressed["rate_limit"] + stats.Lost["ring_full"]
}

// compareRecords wants a violation from each layer that has refused a call, and no other refusal.
func (m *model) compareRecords(refusals, unreported uint64) error {
	defer func() { m.refusedPaths, m.unasked = nil, 0 }()
	if !m.isRecording {
		return nil
	}
	violations := uint64(0)
	for _, event := range m.events() {
		if event.Action == policy.Audit || event.Kind == sensor.Shadow {
			continue
		}
		if event.Kind != sensor.Violation || !slices.Contains(m.refusedPaths, event.Path) {
			return fmt.Errorf("wrong record: no call failed for %q", summary(event))
		}
		violations += event.Count
	}
	// What is not reported may have been an audit, which only layered policies have.
	if violations > refusals+m.unasked || violations+unreported < refusals || m.layers == 1 && violations+unreported != refusals {
		return fmt.Errorf("wrong records: %d refusals, %d reported and %d counted", refusals, violations, unreported)
	}
	return nil
}

// dropCaches has the kernel forget which names exist. It is slow, so it comes before only some operations.
func (m *model) dropCaches(operation string) {
	oneIn := 400
	if openFlags[operation]&unix.O_CREAT != 0 {
		oneIn = 20
	}
	if m.isRecording && m.random.IntN(oneIn) == 0 {
		m.check(os.WriteFile("/proc/sys/vm/drop_caches", []byte("2"), 0))
	}
}

func (m *model) step(operation string) error {
	there, isDir, free := m.existing()
	from, to := there, ""
	switch operation {
	case "mkdir", "create":
		from = free
	case "read-or-create", "write-or-create":
		if isDir {
			from = free
		}
	case "remove":
		from, isDir = m.leaf(there, isDir)
	case "link", "rename", "exchange":
		onto, _, beside := m.existing()
		if to = beside; operation == "exchange" || m.random.IntN(4) == 0 {
			to = onto
		}
	}
	if operation != "read" && m.isOffLimits(from) || to != "" && (m.isOffLimits(to) || isSameFile(from, to)) {
		return nil
	}
	defer clear(m.seen)
	if m.see(from); to != "" {
		m.see(to)
	}
	uid := modelUsers[m.random.IntN(len(modelUsers))]
	m.dropCaches(operation)
	m.setRealUser(uid)
	err := attempt(operation, from, to, isDir)
	m.setRealUser(0)
	evaluate := sync.OnceValue(func() eval.Verdict { return m.evaluateBy(m.compiled, m.identities[uid], operation, from, to) })
	if m.onAttempt != nil {
		m.onAttempt(uid, operation, from, to, err, evaluate().Refused())
	}
	if errors.Is(err, unix.EXDEV) && deviceOf(filepath.Dir(from)) == deviceOf(filepath.Dir(to)) {
		m.remember(uid, operation, from, to, err)
		if m.copies++; !evaluate().MustCopy {
			return errors.New("wrong verdict: the evaluator would not have it copied")
		}
	}
	// The kernel gave up before it asked for a verdict, or after it got its way.
	if err != nil && !errors.Is(err, refused) {
		return nil
	}

	m.remember(uid, operation, from, to, err)
	if m.compared++; err != nil {
		m.refusals++
		m.refusedPaths = append(m.refusedPaths, from, to)
	} else if to != "" && operation != "link" && (isDir || operation == "exchange" && m.seen[to].Mode.IsDir()) {
		m.moves++
	}
	verdict := evaluate()
	if refusers := len(verdict.Refusers()); operation == "exchange" && refusers > 0 {
		// If the way back moves only a file, the kernel lets that pass, and reports on the way there.
		refusers = max(refusers, len(m.compiled.DecideMove(m.identities[uid], from, to).Refusers()))
		m.objections, m.unasked = m.objections+1, m.unasked+uint64(refusers-1)
	} else {
		m.objections += refusers
	}
	if verdict.Refused() != (err != nil) || verdict.MustCopy && operation != "exchange" {
		return fmt.Errorf("wrong verdict: the evaluator says %+v", verdict)
	}
	return nil
}

// setRealUser changes this thread alone, and leaves it root in all else.
func (m *model) setRealUser(uid int) {
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, uintptr(uid), 0, 0); errno != 0 {
		m.Fatal(errno)
	}
}

func attempt(operation, from, to string, isDir bool) error {
	switch operation {
	case "mkdir":
		return unix.Mkdir(from, 0o755)
	case "chown":
		return passOn(from)
	case "link":
		return unix.Link(from, to)
	case "rename":
		return unix.Rename(from, to)
	case "exchange":
		return unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_EXCHANGE)
	case "remove":
		if isDir {
			return unix.Rmdir(from)
		}
		return unix.Unlink(from)
	}
	fd, err := unix.Open(from, openFlags[operation], 0o644)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

// passOn gives a file to the next of the users.
func passOn(path string) error {
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		return err
	}
	return unix.Lchown(path, map[uint32]int{0: 1000, 1000: 65534, 65534: 0}[stat.Uid], -1)
}

var openFlags = map[string]int{
	"read": unix.O_RDONLY, "write": unix.O_WRONLY, "create": unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL,
	"read-or-create": unix.O_RDONLY | unix.O_CREAT, "write-or-create": unix.O_WRONLY | unix.O_CREAT,
}

func (m *model) evaluateBy(by *policy.Compiled, who eval.Identity, operation, from, to string) eval.Verdict {
	if operation == "read-or-create" && m.seen[from] != nil {
		operation = "read"
	}
	switch operation {
	case "read":
		return by.DecideFile(who, policy.Read, from)
	case "link":
		return by.DecideLink(who, from, to)
	case "exchange":
		// The kernel asks about the way back first.
		if verdict := by.DecideMove(who, to, from); verdict.Refused() {
			return verdict
		}
		fallthrough
	case "rename":
		return by.DecideMove(who, from, to)
	}
	return by.DecideFile(who, policy.Write, from)
}

// isOffLimits keeps the tree's root in place, and the mounts where the compiled policy has them.
func (m *model) isOffLimits(path string) bool {
	return path == m.tree || slices.ContainsFunc(m.mounts, func(point string) bool { return strings.HasPrefix(point+"/", path+"/") })
}

func deviceOf(path string) uint64 {
	var stat unix.Stat_t
	_ = unix.Lstat(path, &stat)
	return stat.Dev
}

// Renaming a file onto another name of its own does nothing, and asks nobody.
func isSameFile(a, b string) bool {
	var first, second unix.Stat_t
	return unix.Lstat(b, &second) == nil && unix.Lstat(a, &first) == nil && first.Ino == second.Ino && first.Dev == second.Dev
}

func TestModel(t *testing.T) {
	// The trie's test has the cache off too.
	for _, entries := range []int{sensor.DefaultCacheEntries, 4, 0}[:scale(1, 3)] {
		t.Run(fmt.Sprint(entries, " entries"), func(t *testing.T) {
			s := openSensor(t, sensor.Options{CacheEntries: entries})
			var m *model
			compared, refusals, moves := 0, 0, 0
			for seed := range uint64(scale(1, 12)) {
				m = newModel(newWorldWith(t, s), seed+uint64(entries))
				if err := m.run(scale(3000, 28000)); err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
				compared, refusals, moves = compared+m.compared, refusals+m.refusals, moves+m.moves
			}
			if refusals < compared/20 || refusals > compared*19/20 {
				t.Errorf("%d of %d operations were refused, which shows too little of one side", refusals, compared)
			}
			emptied := m.stats().Cache.Invalidations["directory_moved"]
			if entries == sensor.DefaultCacheEntries && (emptied == 0 || int(emptied) >= moves) {
				t.Errorf("%d of %d directory moves emptied the cache, which shows too little of one side", emptied, moves)
			}
			t.Logf("%d verdicts agreed, of which %d were refusals; %d of %d directory moves emptied the cache", compared, refusals, emptied, moves)
		})
	}
}

func TestModelWithLayers(t *testing.T) {
	m := newModel(newWorld(t), 2)
	m.layers = 3
	m.newPolicy()
	m.check(m.run(scale(4000, 200000)))
	if m.objections == m.refusals || m.refusals > m.compared*19/20 {
		t.Errorf("%d objections in %d refusals of %d operations show too little of layers", m.objections, m.refusals, m.compared)
	}
	t.Logf("%d verdicts agreed, with %d objections in %d refusals", m.compared, m.objections, m.refusals)
}

func TestModelAtAnyDepth(t *testing.T) {
	w := newWorld(t)
	compared, copies := 0, 0
	for seed := range uint64(scale(2, 10)) {
		m := newModel(newWorldWith(t, w.sensor), seed)
		m.layers, m.isDeep = 1+int(seed%2), true
		m.newPolicy()
		if err := m.run(scale(2500, 20000)); err != nil {
			t.Fatalf("seed %d: %v, under\n%s", seed, err, m.source)
		}
		compared, copies = compared+m.compared, copies+m.copies
	}
	if copies == 0 {
		t.Error("no move had to be a copy")
	}
	t.Logf("%d verdicts agreed, and %d moves had to be copies", compared, copies)
}

func TestModelFindsEachMissingInvalidation(t *testing.T) {
	t.Cleanup(func() { _ = sensor.Unload(pinDir) })
	for _, c := range []struct {
		name    string
		takeOut func(*model)
	}{
		{"policy change", func(m *model) {
			state := m.kernelState(m.sh("echo " + pinDir + "/v1/install-*/state"))
			m.mayMount = false
			// With the old salts, the old entries pass for the new policy's.
			m.changePolicy = func() {
				old, slot := state.Epochs, state.Active/uint64(bpf.CGenerationBitGENERATION_SLOT)&1
				m.newPolicy()
				for i := range old {
					state.Epochs[i].Salts[1-slot] = old[i].Salts[slot]
				}
			}
		}},
		// This is what a check that found every move harmless would do.
		{"directory move", detach("track-move_*")},
		{"freed inode", func(m *model) {
			// Any directory move would empty the cache, and hide this fault.
			m.operations = []string{"mkdir", "mkdir", "remove", "remove", "read"}
			// The fault must show in a tree that has been in use, and not only in an empty one.
			m.changePolicy, m.mayMount = nil, false
			m.check(m.run(2000))
			detach("track-inode_freed-*")(m)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newModel(newWorldWith(t, openSensor(t, sensor.Options{CacheEntries: sensor.DefaultCacheEntries, PinDir: pinDir})), 1)
			// Dropping the kernel's caches would empty ours too, and hide the fault.
			m.isRecording = false
			c.takeOut(m)
			err := m.run(200000)
			if err == nil || !strings.HasPrefix(err.Error(), "wrong verdict") {
				t.Fatalf("%d verdicts showed no fault: %v", m.compared, err)
			}
			t.Logf("found after %d verdicts", m.compared)
		})
	}
}

// The kernel skips a tracing program in some cases, so neither of the two on a move may be needed for a right verdict.
func TestModelFindsNoFaultWhenOneHookOnMovesIsSkipped(t *testing.T) {
	guest.SkipUnlessSoak(t)
	for _, skipped := range []string{"track-move_starts-*", "track-move_ends-*"} {
		m := newModel(pinnedWorld(t), 1)
		detach(skipped)(m)
		m.check(m.run(10000))
	}
}

// detach has the sensor let go of its hooks, so that removing a pin takes one out. The next sensor puts it back.
func detach(pattern string) func(*model) {
	return func(m *model) {
		m.changePolicy, m.mayMount, m.isRecording = nil, false, false
		m.check(m.sensor.Close())
		for _, pin := range strings.Fields(m.sh("ls -r " + pinDir + "/v1/install-*/" + pattern)) {
			pinned, err := link.LoadPinnedLink(pin, nil)
			m.check(err)
			info, err := pinned.Info()
			m.check(errors.Join(err, pinned.Unpin(), pinned.Close()))
			// A move that met only one of its two hooks would turn the cache off, and hide the fault.
			eventually(m.T, "the hook is gone", func() bool {
				held, err := link.NewFromID(info.ID)
				return err != nil || held.Close() != nil
			})
		}
	}
}

func (w *world) kernelState(pin string) *bpf.CState {
	state, err := ebpf.LoadPinnedMap(pin, nil)
	w.check(err)
	defer state.Close()
	memory, err := unix.Mmap(state.FD(), 0, int(unsafe.Sizeof(bpf.CState{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	w.check(err)
	w.Cleanup(func() { w.check(unix.Munmap(memory)) })
	return (*bpf.CState)(unsafe.Pointer(&memory[0]))
}
