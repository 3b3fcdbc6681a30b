package sensor

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/features"
	"golang.org/x/sys/unix"
)

// Check is one thing that the sensor needs of a host.
type Check struct {
	Name string
	OK   bool
	// Required is set when nothing can be enforced without it.
	Required bool
	// Detail says what was found. Fix says how to mend it.
	Detail string
	Fix    string
	// Log is the verifier's whole log, if it rejected a program.
	Log string
}

// Probe says what this host can enforce. It attaches nothing that could refuse an operation, and can run beside a sensor.
func Probe() []Check {
	checks := append(requirements(), checkPins())
	if !slices.ContainsFunc(checks, func(c Check) bool { return c.Required && !c.OK }) {
		checks = append(checks, tryKernel()...)
	}
	return append(checks, checkKernelTypes()...)
}

func requirements() []Check {
	return []Check{checkPrivileges(), checkFeatures(), checkLockdown(), checkBTF(), checkLSM(), checkFtrace(), checkProcesses()}
}

func required(name string, ok bool, good, bad, fix string) Check {
	if ok {
		return Check{Name: name, OK: true, Required: true, Detail: good}
	}
	return Check{Name: name, Required: true, Detail: bad, Fix: fix}
}

func hasCapability(capability int) bool {
	var sets [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return sets[capability/32].Effective>>(capability%32)&1 != 0
}

func checkPrivileges() Check {
	has := hasCapability
	return required("privileges", has(unix.CAP_SYS_ADMIN) || has(unix.CAP_BPF) && has(unix.CAP_PERFMON),
		"this process may load BPF programs", "this process may not load BPF programs",
		"run it as root, or in a container with CAP_SYS_ADMIN, CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH and CAP_KILL")
}

// lacksHelper is false if the kernel cannot be asked, which other checks explain.
func lacksHelper(helper asm.BuiltinFunc) bool {
	err := features.HaveProgramHelper(ebpf.RawTracepoint, helper)
	// The library passes the verifier's EINVAL on if it does not find the reason at the end of the log, as from Linux 7.3.
	return errors.Is(err, ebpf.ErrNotSupported) || errors.Is(err, unix.EINVAL)
}

// checkFeatures asks for the newest that the programs use. A kernel that has them has the older ones too.
func checkFeatures() Check {
	var missing []string
	for _, feature := range []struct {
		name   string
		helper asm.BuiltinFunc
	}{
		{"bpf_get_current_task_btf", asm.FnGetCurrentTaskBtf},
		{"bpf_loop", asm.FnLoop},
		{"bpf_ringbuf_reserve_dynptr", asm.FnRingbufReserveDynptr},
	} {
		if lacksHelper(feature.helper) {
			missing = append(missing, feature.name)
		}
	}
	var name unix.Utsname
	_ = unix.Uname(&name)
	linux := "Linux " + unix.ByteSliceToString(name.Release[:])
	return required("kernel", missing == nil, linux, linux+" lacks the BPF helpers "+strings.Join(missing, ", "),
		"boot Linux 6.1 or later, or a kernel to which they were backported")
}

// checkLockdown asks the verifier too, since securityfs may not be mounted.
// It asks for the older helper, into which the library turns the newer where that is refused.
func checkLockdown() Check {
	modes, _ := readSetting("/sys/kernel/security/lockdown")
	return required("lockdown", !strings.Contains(modes, "[confidentiality]") && !lacksHelper(asm.FnProbeRead),
		"BPF programs may read kernel memory", "lockdown=confidentiality forbids BPF programs to read kernel memory",
		"boot with lockdown=integrity, which still keeps root from changing the kernel")
}

func checkBTF() Check {
	const path = "/sys/kernel/btf/vmlinux"
	return required("btf", exists(path), "the kernel describes its own types", "the kernel has no BTF at "+path,
		"boot a kernel that was built with CONFIG_DEBUG_INFO_BTF=y, and mount sysfs")
}

// activeLSMs is empty when securityfs is not mounted.
func activeLSMs() string {
	list, _ := readSetting("/sys/kernel/security/lsm")
	return list
}

func checkLSM() Check {
	list := activeLSMs()
	if list == "" {
		return required("lsm", true, "securityfs is not mounted, so only the canary can tell", "", "")
	}
	return required("lsm", slices.Contains(strings.Split(list, ","), "bpf"), "bpf is in the kernel's lsm= list",
		"bpf is not in the kernel's lsm= list, so no policy would be enforced", lsmFix(list))
}

func checkFtrace() Check {
	setting, _ := readSetting("/proc/sys/kernel/ftrace_enabled")
	return required("ftrace", setting != "0", "ftrace is on", "kernel.ftrace_enabled is 0, which stops every BPF LSM program",
		"run \"sysctl kernel.ftrace_enabled=1\"")
}

func checkProcesses() Check {
	const initialNamespace = "pid:[4026531836]"
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return required("processes", namespace == initialNamespace, "this process sees all the host's processes",
		"this process does not see the host's processes", "run it in the host's PID namespace (hostPID: true, or --pid=host), with /proc mounted")
}

func checkPins() Check {
	dir := filepath.Dir(DefaultPinDir)
	return required("bpffs", isBPFFilesystem(dir), "a BPF filesystem is mounted at "+dir, "no BPF filesystem is mounted at "+dir, mountFix)
}

func checkKernelTypes() []Check {
	kernel, err := readKernel()
	if err != nil {
		return nil
	}
	optional := func(name string, ok bool, good, bad, fix string) Check {
		check := required(name, ok, good, bad, fix)
		check.Required = false
		return check
	}
	showsMoves, err := kernel.showsMoves()
	return []Check{
		// Without privileges only the types can tell.
		optional("cache", showsMoves || err != nil, "directory moves can be followed, so the cache can be used", withoutMoves, ""),
		optional("verity", kernel.inodesHoldDigests() || kernel.mustBeAskedForDigests(), "fs-verity digests can be read",
			"fs-verity digests cannot be read in this kernel, so a program with \"verity\" gets no grants",
			"boot a kernel with CONFIG_FS_VERITY=y, or leave \"verity\" out"),
	}
}
