package kernel

import (
	"os/exec"
	"sync/atomic"
	"syscall"
	"testing"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/bpf"
)

// crowd stands in for so many of root's processes that only this many entries are left. Forking them takes minutes.
func (w *world) crowd(left int) {
	open := func(name string) *ebpf.Map {
		m, err := ebpf.LoadPinnedMap(w.sh("echo "+pinDir+"/v1/install-*/"+name), nil)
		w.check(err)
		w.Cleanup(func() { m.Close() })
		return m
	}
	memory, err := unix.Mmap(open("state").FD(), 0, int(unsafe.Sizeof(bpf.CState{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	w.check(err)
	defer func() { w.check(unix.Munmap(memory)) }()
	count := (*uint32)(unsafe.Pointer(&memory[unsafe.Offsetof(bpf.CState{}.Processes)]))
	keys := make([]uint64, int(bpf.CLimitMAX_PROCESSES)-int(atomic.LoadUint32(count))-left)
	for i := range keys {
		keys[i] = uint64(i + 1)
	}
	_, err = open("processes").BatchUpdate(keys, make([]bpf.CProcess, len(keys)), nil)
	w.check(err)
	atomic.AddUint32(count, uint32(len(keys)))
}

func TestOneUserCannotFillTheTableOfProcesses(t *testing.T) {
	w := pinnedWorld(t)
	const text = `programs: {user: {user: user, only_connects: []}}
rules: {keys: {files: [$D/srv/keys], read: [$D/bin/reader]}}`
	w.enforce(text)
	w.crowd(40)
	hog := w.start("$D/bin/other", asUser)
	if outcomes := hog.outcomes("repeat 45 zombie"); outcomes[allowed] != 20 || outcomes[syscall.EAGAIN] != 25 {
		t.Errorf("with 40 entries free, a user's forks gave %v", outcomes)
	}
	w.wantExit(allowed, "$D/bin/reader"+readKey)
	w.wantExit(allowed, "$D/bin/reader"+readKey, func(command *exec.Cmd) {
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 1001}}
	})

	w.options.Audit = true
	w.enforce(text)
	hog.wantOnly(allowed, "repeat 45 zombie")
	if w.stats().Errors["process_table_full"] == 0 {
		t.Error("the processes that found no room were not counted")
	}
	hog.end()
	eventually(t, "the user's entries are free again", func() bool { return w.stats().Tracked <= int(bpf.CLimitMAX_PROCESSES)-40 })
}
