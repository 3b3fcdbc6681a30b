package kernel

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/testutil/guest"
)

// slowProgram is a file whose server stalls the first read after an exec of it has passed the hooks.
type slowProgram struct {
	fs.MemRegularFile
	stall func()
}

func (p *slowProgram) Read(ctx context.Context, file fs.FileHandle, into []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	caller, _ := fuse.FromContext(ctx)
	if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", caller.Pid)); string(name) == "slow\n" {
		p.stall()
	}
	return p.MemRegularFile.Read(ctx, file, into, offset)
}

func TestAFenceHoldsAProgramWhoseExecSpansItsLoad(t *testing.T) {
	guest.SkipWithoutModules(t)
	w := newWorld(t).site()
	w.sh("grep -qw fuse /proc/filesystems || modprobe fuse; mkdir $D/fs")
	text, err := os.ReadFile(actorPath)
	w.check(err)
	stalled, released := make(chan struct{}), make(chan struct{})
	program := &slowProgram{fs.MemRegularFile{Data: text, Attr: fuse.Attr{Mode: 0o755}}, sync.OnceFunc(func() { close(stalled); <-released })}
	root, forever := new(fs.Inode), time.Hour
	server, err := fs.Mount(w.expand("$D/fs"), root, &fs.Options{
		MountOptions: fuse.MountOptions{DirectMountStrict: true}, EntryTimeout: &forever,
		OnAdd: func(ctx context.Context) {
			root.AddChild("slow", root.NewPersistentInode(ctx, program, fs.StableAttr{}), false)
		},
	})
	w.check(err)
	t.Cleanup(func() { w.check(server.Unmount()) })

	const fenced = "programs: {web: {exe: %s, only_writes: [/dev/null]}}"
	w.enforce(fmt.Sprintf(fenced, "$D/bin/web"))
	compiled, err := w.compile(fmt.Sprintf(fenced, "$D/fs/slow"))
	slow := w.start("$D/bin/other")
	slow.become("$D/fs/slow")
	<-stalled
	time.AfterFunc(300*time.Millisecond, func() { close(released) })
	w.apply(compiled, err)
	slow.want(refused, "write $D/site/page")
}

// pageOutHeap keeps swapping this process's heap out, until the function that it returns is called.
func (w *world) pageOutHeap() (stop func()) {
	w.sh("dd if=/dev/zero of=$D/swap bs=1M count=128 && mkswap $D/swap && swapon $D/swap")
	w.Cleanup(func() { w.sh("swapoff $D/swap; rm $D/swap") })
	self, err := procfs.Self()
	w.check(err)
	areas, err := self.ProcMaps()
	w.check(err)
	ctx, cancel := context.WithCancel(w.Context())
	var paging sync.WaitGroup
	paging.Go(func() {
		for ctx.Err() == nil {
			for _, area := range areas {
				if area.Inode == 0 {
					_, _, _ = unix.Syscall(unix.SYS_MADVISE, area.StartAddr, area.EndAddr-area.StartAddr, unix.MADV_PAGEOUT) // Some areas cannot be.
				}
			}
		}
	})
	return func() { cancel(); paging.Wait() }
}

func TestRunningProcessesAreIdentifiedWhileTheSensorIsSwappedOut(t *testing.T) {
	w := newWorld(t).keys()
	w.programs("$D/bin/confined")
	var readers, confined []*actor
	// A long variable gives each copy of the strings a page that nothing else brings back in.
	padded := func(command *exec.Cmd) { command.Env = []string{"PATH=" + strings.Repeat("/bin:", 1400)} }
	for range 20 {
		readers, confined = append(readers, w.start("$D/bin/reader", padded)), append(confined, w.start("$D/bin/confined", padded))
	}
	const programs = "\nprograms: {c: {exe: $D/bin/confined, args: [%s], only_runs: []}}"
	w.enforce("rules: {keys: {files: [$D/srv/keys], read: [$D/bin/other]}}" + fmt.Sprintf(programs, "idle"))
	compiled, err := w.compile(keysPolicy + fmt.Sprintf(programs, "serve"))
	stop := w.pageOutHeap()
	w.apply(compiled, err)
	stop()
	for i := range readers {
		readers[i].want(allowed, "read $D/srv/keys/key")
		confined[i].want(refused, "run /bin/true")
	}
}

func TestARuleOnProcDoesNotKeepRunningProcessesFromBeingIdentified(t *testing.T) {
	w := newWorld(t).keys()
	w.programs("$D/bin/confined")
	reader, confined := w.start("$D/bin/reader"), w.start("$D/bin/confined")
	const hidden = "  hidden: {files: [/proc/*/environ]}\n"
	w.enforce("rules:\n" + hidden)
	w.enforce(keysPolicy + hidden + "programs: {c: {exe: $D/bin/confined, only_runs: []}}")
	w.wantEvents()
	reader.want(allowed, "read $D/srv/keys/key")
	confined.want(refused, "run /bin/true")
}

func TestARunningProcessWhoseStringsCannotBeReadIsConfinedAndHasNoGrants(t *testing.T) {
	for _, name := range []string{"cmdline", "environ"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).keys()
			w.programs("$D/bin/confined")
			reader, confined := w.start("$D/bin/reader"), w.start("$D/bin/confined")
			for _, a := range []*actor{reader, confined} {
				// Not even root can read this file.
				w.mount("--bind /proc/sys/vm/drop_caches /proc/" + a.pid() + "/" + name)
			}
			w.enforce(keysPolicy + "programs: {c: {exe: $D/bin/confined, args: [serve], only_runs: []}}")
			reader.want(refused, "read $D/srv/keys/key")
			confined.want(refused, "run /bin/true")
		})
	}
}
