package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/testutil/toolcache"
	"github.com/lintel/lintel/internal/testutil/transcript"
)

const (
	bootTimeout = 5 * time.Minute
	exitTimeout = 30 * time.Second
)

// machine is a QEMU process, and the port that leads to the agent in it.
type machine struct {
	command *exec.Cmd
	port    net.Conn
	console transcript.Buffer
	exited  chan struct{}
}

func boot(ctx context.Context, arch architecture, kernel string, disk *os.File, options Options) (*machine, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "port"), os.NewFile(uintptr(pair[1]), "port")
	defer ours.Close()
	m := &machine{command: exec.Command(arch.qemu, qemuArguments(arch, kernel, options)...), exited: make(chan struct{})}
	m.command.Stdout, m.command.Stderr = &m.console, &m.console
	m.command.ExtraFiles = []*os.File{theirs, disk}
	m.command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if m.port, err = net.FileConn(ours); err == nil {
		err = m.command.Start()
	}
	_ = theirs.Close()
	if err != nil {
		return nil, err
	}
	go func() {
		defer close(m.exited)
		_ = m.command.Wait()
	}()
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = m.port.Close() })()
	if _, err := m.port.Read(make([]byte, 1)); err != nil {
		m.stop()
		return nil, fmt.Errorf("the guest did not boot: %w\n%s", cmp.Or(ctx.Err(), err), m.console.String())
	}
	return m, nil
}

func (m *machine) stop() {
	_ = m.command.Process.Kill()
	<-m.exited
	_ = m.port.Close()
}

// stoppedError explains a broken port. It waits for QEMU, whose last lines may still be on their way.
func (m *machine) stoppedError(cause error) error {
	select {
	case <-m.exited:
	case <-time.After(exitTimeout):
	}
	return fmt.Errorf("the guest stopped: %w\n%s", cause, m.console.String())
}

func baseArguments(arch architecture, kernel string) []string {
	return []string{"-machine", arch.board, "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-serial", "stdio", "-kernel", kernel}
}

// qemuArguments has QEMU find the port at descriptor 3, and the disk at 4.
func qemuArguments(arch architecture, kernel string, options Options) []string {
	commandLine := append([]string{
		arch.kernelArgs, "loglevel=5", "panic=-1", "oops=panic", "root=/dev/nvme0n1", "rootwait", "rw",
		// An emulated CPU has no speculation to mitigate, and a busy host makes the guest's watchdogs bark.
		"mitigations=off", "nowatchdog", "rcupdate.rcu_cpu_stall_suppress=1",
		"cryptomgr.notests",
	}, options.KernelArgs...)
	if options.Debian {
		commandLine = append(commandLine, "systemd.show_status=error")
	} else {
		commandLine = append(commandLine, "init="+agentPath)
	}
	if options.Clock == RealTime {
		// The emulator is slow to clear memory and to find code at new addresses. Instruction counts keep Debian's defaults.
		commandLine = append(commandLine, "init_on_alloc=0", "norandmaps")
		// If the disk's interrupt is lost, the driver finds the finished request only once this has passed.
		commandLine = append(commandLine, "nvme_core.io_timeout=60")
	} else {
		// An instruction clock can jump while the guest waits for the disk.
		commandLine = append(commandLine, "nvme_core.io_timeout=86400")
	}
	if options.Clock == RealTime && arch.native() {
		commandLine = append(commandLine, hostClockRate()...)
	}
	arguments := append(baseArguments(arch, kernel),
		"-append", strings.Join(commandLine, " "),
		"-m", strconv.Itoa(cmp.Or(options.MemoryMiB, 2048)),
		"-drive", "if=none,id=root,format=raw,cache=unsafe,file=/proc/self/fd/4",
		"-device", "nvme,drive=root,serial=root",
		"-chardev", "socket,id=agent,fd=3",
		"-device", "virtio-serial-pci,max_ports=2",
		"-device", "virtserialport,chardev=agent,nr=1",
	)
	cpus := cmp.Or(os.Getenv("GUEST_CPUS"), "2")
	switch {
	case options.Clock == InstructionsOnly:
		return append(arguments, "-accel", "tcg", "-cpu", arch.cpu, "-smp", "1", "-icount", "shift=0,sleep=off")
	case arch.native() && kvmWorks(arch, kernel):
		return append(arguments, "-accel", "kvm", "-cpu", "host", "-smp", cpus)
	case options.Clock == InstructionsUnlessKVM:
		return append(arguments, "-accel", "tcg", "-cpu", arch.cpu+arch.misemulated, "-smp", "1", "-icount", "shift=0,sleep=on")
	}
	return append(arguments, "-accel", "tcg,thread=multi", "-cpu", arch.cpu+arch.misemulated, "-smp", cpus)
}

// hostClockRate tells an x86 guest how fast the counter that it shares with the host runs. If the guest has to measure that
// on a busy host, it can be out by a factor of a hundred. The host's BogoMIPS are twice the rate in MHz.
func hostClockRate() []string {
	proc, _ := procfs.NewDefaultFS()
	if cpus, err := proc.CPUInfo(); runtime.GOARCH == "amd64" && err == nil && len(cpus) > 0 && cpus[0].BogoMips > 0 {
		return []string{fmt.Sprintf("tsc_early_khz=%.0f", cpus[0].BogoMips*500)}
	}
	return nil
}

// kvmWorks boots a kernel to find out, because under some hypervisors /dev/kvm opens and then a guest hangs.
// The answer is kept until the host restarts.
func kvmWorks(arch architecture, kernel string) bool {
	if unix.Access("/dev/kvm", unix.R_OK|unix.W_OK) != nil {
		return false
	}
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	dir, err := toolcache.Dir("kvm-"+toolcache.Key(string(bootID)), func(dir string) error {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		arguments := append(baseArguments(arch, kernel), "-accel", "kvm", "-cpu", "host", "-m", "512", "-append", "quiet panic=-1 "+arch.kernelArgs)
		output, err := exec.CommandContext(ctx, arch.qemu, arguments...).CombinedOutput()
		if err != nil || !strings.Contains(string(output), "Unable to mount root") {
			progress("KVM cannot boot a kernel here, so guests are emulated")
			return nil
		}
		return os.WriteFile(filepath.Join(dir, "works"), nil, 0o644)
	})
	if err == nil {
		_, err = os.Stat(filepath.Join(dir, "works"))
	}
	return err == nil
}

func checkTools(arch architecture, options Options) error {
	needed := []string{arch.qemu, "mke2fs", "depmod", "apt-get", "dpkg-deb"}
	if options.Debian {
		needed = append(needed, "mmdebstrap", "fakeroot", "debugfs")
	}
	if missing := slices.DeleteFunc(needed, func(name string) bool { return tool(name).Err == nil }); len(missing) > 0 {
		return errors.New("a guest needs " + strings.Join(missing, ", ") + `: run "make setup"`)
	}
	return nil
}

// tool also looks in /usr/sbin, which is not on an ordinary user's PATH.
func tool(name string, arguments ...string) *exec.Cmd {
	if path, err := exec.LookPath("/usr/sbin/" + name); err == nil {
		name = path
	}
	return exec.Command(name, arguments...)
}

func progress(format string, arguments ...any) {
	fmt.Fprintf(os.Stderr, "guest: "+format+"\n", arguments...)
}
