package kernel

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/sensor"
)

const pinDir = "/sys/fs/bpf/test"

func pinnedWorld(t *testing.T) *world {
	t.Cleanup(func() {
		if err := sensor.Unload(pinDir); err != nil {
			t.Error(err)
		}
	})
	return newWorldWith(t, openSensor(t, sensor.Options{CacheEntries: 1024, PinDir: pinDir})).keys()
}

func (w *world) restart(cacheEntries int) {
	w.Helper()
	w.check(w.sensor.Close())
	w.sensor = openSensor(w.T, sensor.Options{CacheEntries: cacheEntries, PinDir: pinDir})
}

func TestEnforcementOutlivesTheSensor(t *testing.T) {
	w := pinnedWorld(t)
	w.sensor.SetNote([]byte("signed"))
	w.enforce(keysPolicy)
	if _, err := sensor.Open(sensor.Options{PinDir: pinDir}); !errors.Is(err, sensor.ErrRunning) || !errors.Is(sensor.Unload(pinDir), sensor.ErrRunning) {
		t.Errorf("a second sensor: %v", err)
	}
	other := w.start("$D/bin/other")
	other.want(refused, readKey)
	w.events()
	w.check(w.sensor.Close())

	other.want(refused, "list $D/srv/keys")
	w.wantExit(allowed, "$D/bin/reader"+readKey)
	if note, err := sensor.Note(pinDir); string(note) != "signed" {
		t.Errorf("the note is %q: %v", note, err)
	}
	w.restart(1024)
	w.wantEvents("violation keys deny read $D/srv/keys")
	w.enforce(keysPolicy)
	if count := w.violations()["keys"]; count != 2 {
		t.Errorf("the counter is at %d, want 2", count)
	}

	// Removed pins are put back.
	w.sh("rm -r " + pinDir + "/v1")
	w.sh("touch $D/in-the-way; ln -s $D/in-the-way " + pinDir + "/v1")
	if err := w.sensor.Verify(); !errors.Is(err, sensor.ErrNotPinned) {
		t.Errorf("with no way to pin: %v", err)
	}
	w.sh("rm " + pinDir + "/v1")
	w.check(w.sensor.Verify())
	w.check(w.sensor.Close())
	other.want(refused, readKey)

	w.check(sensor.Unload(pinDir))
	other.want(allowed, readKey)
	if _, err := sensor.Note(pinDir); !errors.Is(err, fs.ErrNotExist) || w.sh("ls /sys/fs/bpf | grep -c test || true") != "0" {
		t.Errorf("something is left after unloading: %v", err)
	}
}

// Another size of cache makes another build: its maps differ, and it shares nothing but the ledger.
func TestAnUpgradeLeavesNoGapAndDoublesNothing(t *testing.T) {
	w := pinnedWorld(t)
	const text = `
programs: {p: {exe: $D/bin/reader, inherit: true}}
rules:
  keys: {files: [$D/srv/keys], read: [p]}
  watched: {files: [$D/srv/keys2], action: audit}
`
	w.enforce(text)
	// Only the install before knows that this was once the reader.
	const nice = "/usr/bin/nice -n 15 "
	heir := w.start(nice + "$D/bin/reader exec $D/bin/other")
	other, watched, starter := w.start(nice+"$D/bin/other"), w.start(nice+"$D/bin/other"), w.start(nice+"$D/bin/other")
	heir.want(allowed, "loop"+readKey)
	other.want(allowed, "loop"+readKey)
	watched.want(allowed, "loop read $D/srv/keys2/key")
	starter.want(allowed, "loop run $D/bin/reader run $D/bin/other"+readKey)

	// This one is given up before it is in force.
	w.restart(4096)
	w.restart(2048)
	w.enforce(text)
	heir.want(allowed, readKey)

	heir.wantOnly(allowed, "stop")
	starter.wantOnly(allowed, "stop")
	refusals, audits := other.wantOnly(refused, "stop"), watched.wantOnly(allowed, "stop")
	if counts := w.violations(); counts["keys"] != uint64(refusals) || counts["watched"] != uint64(audits) {
		t.Errorf("counted %v for %d refusals and %d audits", counts, refusals, audits)
	}
	w.wantBooksBalance(0, w.events())
	if left := w.sh("ls " + pinDir + "/v1"); !strings.HasSuffix(left, "-2048\nledger") || strings.Count(left, "install") != 1 {
		t.Errorf("pinned: %q", left)
	}
}

func TestAnUpgradeNeedsOnlyWhatTheFormatFixes(t *testing.T) {
	w := pinnedWorld(t)
	const text = "programs: {p: {exe: $D/bin/reader, inherit: true}}\nrules: {keys: {files: [$D/srv/keys], read: [p]}}"
	w.enforce(text)
	heir, other := w.start("$D/bin/reader exec $D/bin/other"), w.start("$D/bin/other")
	w.check(w.sensor.Close())

	// This makes it the install of a build with a wider process entry, and with none of this build's other maps.
	old := pinDir + "/v1/install-7-another"
	w.sh("mv " + pinDir + "/v1/install-* " + old + "; cd " + old + "; rm cache sources adoptions peers; for m in trie chunks pieces nodes programs words; do mv $m old-$m; done")
	processes, err := ebpf.LoadPinnedMap(old+"/processes", nil)
	w.check(err)
	defer processes.Close()
	wider, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Hash, KeySize: 8, ValueSize: processes.ValueSize() + 20, MaxEntries: 16})
	w.check(err)
	defer wider.Close()
	var task uint64
	var entry []byte
	for entries := processes.Iterate(); entries.Next(&task, &entry); {
		w.check(wider.Put(task, append(entry, strings.Repeat("\xff", 20)...)))
	}
	w.check(errors.Join(processes.Unpin(), wider.Pin(old+"/processes")))

	w.restart(1024)
	other.want(refused, readKey)
	w.enforce(text)
	heir.want(allowed, readKey)
	other.want(refused, readKey)
	if left := w.sh("ls " + pinDir + "/v1"); !strings.HasPrefix(left, "install-8-") || strings.Count(left, "install") != 1 {
		t.Errorf("pinned: %q", left)
	}
}

func TestAFullProcessTableFailsClosed(t *testing.T) {
	w := pinnedWorld(t)
	w.programs("$D/bin/confined")
	w.enforce("programs: {c: {exe: $D/bin/confined, only_runs: []}}" + keysPolicy)
	reader := w.start("$D/bin/reader")
	processes, err := ebpf.LoadPinnedMap(w.sh("echo "+pinDir+"/v1/install-*/processes"), nil)
	w.check(err)
	defer processes.Close()
	fillers := make([]uint64, processes.MaxEntries())
	for i := range fillers {
		fillers[i] = uint64(i)
	}
	if _, err := processes.BatchUpdate(fillers, make([]bpf.CProcess, len(fillers)), nil); !errors.Is(err, syscall.E2BIG) {
		t.Fatalf("the table did not fill up: %v", err)
	}

	reader.want(allowed, readKey)
	reader.want(syscall.EAGAIN, "run $D/bin/other nothing")
	w.wantExit(refused, "$D/bin/reader"+readKey)
	w.wantExit(killed, "$D/bin/confined nothing")
	w.wantExit(allowed, "$D/bin/other read $D/srv/public")
	if counted := w.stats().Errors["process_table_full"]; counted < 3 {
		t.Errorf("%d failures were counted, want at least 3", counted)
	}
}

func TestAChangeThatFailsHalfWayLendsItsIdsToNoOtherProgram(t *testing.T) {
	w := pinnedWorld(t)
	w.enforce(keysPolicy)
	user := w.start("$D/bin/other", asUser)
	adoptions, err := ebpf.LoadPinnedMap(w.sh("echo "+pinDir+"/v1/install-*/adoptions"), nil)
	w.check(err)
	defer adoptions.Close()
	fillers := make([]uint64, adoptions.MaxEntries())
	for i := range fillers {
		fillers[i] = uint64(i)
	}
	_, err = adoptions.BatchUpdate(fillers, make([]bpf.CAdoption, len(fillers)), nil)
	w.check(err)

	// The survey identifies the user's process, and then has no room for what it must be told of its executable.
	failing, err := w.compile("programs: {a: {user: user}}\nrules: {keys: {files: [$D/srv/keys], read: [a, $D/bin/other]}}")
	w.check(err)
	if err := w.sensor.Apply(failing); !errors.Is(err, syscall.E2BIG) {
		t.Fatalf("the change gave %v", err)
	}
	w.restart(1024)
	w.enforce("programs: {b: {exe: $D/bin/b}}\nrules: {keys: {files: [$D/srv/keys], read: [b]}}")
	user.want(refused, readKey)
}

func TestStateOfAnUnknownFormatIsLeftAlone(t *testing.T) {
	const dir = "/sys/fs/bpf/future"
	w := newWorldWith(t, nil)
	w.sh("mkdir -p " + dir + "/v2")
	defer w.sh("rmdir " + dir + "/v2 " + dir)
	if _, err := sensor.Open(sensor.Options{PinDir: dir}); err == nil || !strings.Contains(err.Error(), `format "v2"`) {
		t.Error(err)
	}
}

// Up to Linux 7.2 this stops every LSM program. Later kernels refuse it.
func TestTheCanaryTellsWhatTurningFtraceOffDoes(t *testing.T) {
	const setting = "/proc/sys/kernel/ftrace_enabled"
	w := newWorld(t).keys()
	w.enforce(keysPolicy)
	other := w.start("$D/bin/other")
	switchErr := os.WriteFile(setting, []byte("0"), 0)
	verifyErr, outcome := w.sensor.Verify(), other.do(w.words(readKey)...)
	w.write(setting, "1")
	switch {
	case switchErr == nil && outcome == allowed:
		if verifyErr == nil || !strings.Contains(verifyErr.Error(), "sysctl kernel.ftrace_enabled=1") {
			t.Errorf("nothing is enforced, and the canary says: %v", verifyErr)
		}
		w.wantEvents()
	case errors.Is(switchErr, syscall.EOPNOTSUPP) && outcome == refused:
		w.check(verifyErr)
		w.wantEvents("violation keys deny read $D/srv/keys/key")
	default:
		t.Errorf("turning ftrace off gave %v, and then a read gave %s", switchErr, describe(outcome))
	}
	w.check(w.sensor.Verify())
	other.want(refused, readKey)
}

func TestTheLockKeepsRootFromTheSensor(t *testing.T) {
	w := pinnedWorld(t)
	w.files("$D/settings.yaml")
	self, err := os.Executable()
	w.check(err)
	w.enforce(keysPolicy)
	state, err := ebpf.LoadPinnedMap(w.sh("echo "+pinDir+"/v1/install-*/state"), nil)
	w.check(err)
	defer state.Close()
	info, err := state.Info()
	w.check(err)
	id, _ := info.ID()
	pid, root := strconv.Itoa(os.Getpid()), w.start("$D/bin/other")
	// The signal is SIGWINCH.
	reaches := []string{"signal " + pid + " 28", "limit " + pid, "peek-memory " + pid, "bpf-map " + strconv.Itoa(int(id))}
	writes := []string{"write /proc/sys/kernel/ftrace_enabled", "write $D/settings.yaml", "chmod " + self, "mkdir " + pinDir + "/new", "rmdir " + pinDir + "/new"}
	root.want(allowed, reaches...)
	root.want(allowed, writes...)

	w.options.Self, w.options.Lock = self, []string{w.expand("$D/settings.yaml")}
	w.enforce(keysPolicy)
	root.want(barred, reaches...)
	root.want(barred, "umount /sys/fs/bpf")
	// Were this delivered, it would end the test.
	root.want(allowed, "signal-by-file "+pid+" 9")
	root.want(refused, writes[:4]...)
	root.want(refused, "unlink "+w.sh("echo "+pinDir+"/v1/install-*/guard-file_open-*"), "rename "+pinDir+" /sys/fs/bpf/aside")
	root.want(allowed, "signal "+pid+" 0", "bpf", "read /proc/sys/kernel/ftrace_enabled")

	w.restart(1024)
	w.enforce(keysPolicy)
	root.want(barred, reaches...)
	w.check(w.sensor.Detach())
	root.want(allowed, readKey, reaches[0])
}
