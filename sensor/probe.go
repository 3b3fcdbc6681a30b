package sensor

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"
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
}

// Probe says what this host can enforce. It loads nothing that could refuse an operation, and can run beside a sensor.
func Probe() []Check {
	checks := append(requirements(), checkPins())
	if !slices.ContainsFunc(checks, func(c Check) bool { return c.Required && !c.OK }) {
		checks = append(checks, checkCanary())
	}
	return append(checks, checkKernelTypes()...)
}

func requirements() []Check {
	return []Check{checkPrivileges(), checkVersion(), checkBTF(), checkLSM(), checkFtrace(), checkProcesses()}
}

func required(name string, ok bool, good, bad, fix string) Check {
	if ok {
		return Check{Name: name, OK: true, Required: true, Detail: good}
	}
	return Check{Name: name, Required: true, Detail: bad, Fix: fix}
}

func checkPrivileges() Check {
	var sets [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	has := func(capability int) bool { return sets[capability/32].Effective>>(capability%32)&1 != 0 }
	return required("privileges", has(unix.CAP_SYS_ADMIN) || has(unix.CAP_BPF) && has(unix.CAP_PERFMON),
		"this process may load BPF programs", "this process may not load BPF programs",
		"run it as root, or in a container with CAP_SYS_ADMIN, CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH")
}

func checkVersion() Check {
	var name unix.Utsname
	_ = unix.Uname(&name)
	release := unix.ByteSliceToString(name.Release[:])
	var major, minor int
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor)
	least := 1
	if runtime.GOARCH == "arm64" {
		least = 4
	}
	return required("kernel", major > 6 || major == 6 && minor >= least, "Linux "+release,
		"Linux "+release+" is too old", fmt.Sprintf("boot Linux 6.%d or later", least))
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

// checkCanary attaches the one hook that refuses nothing but this process's own probe.
func checkCanary() Check {
	err := tryCanary()
	if err != nil {
		detail, fix, _ := strings.Cut(err.Error(), "; ")
		return required("canary", false, "", detail, fix)
	}
	return required("canary", true, "the kernel ran an LSM program, and it refused the canary", "", "")
}

func tryCanary() error {
	s, err := Open(Options{})
	if err != nil {
		return err
	}
	defer s.Close()
	if err := s.attach(canaryHook); err != nil {
		return explain(err)
	}
	return s.canary.try(s.install)
}

func checkKernelTypes() []Check {
	kernel, err := btf.LoadKernelSpec()
	if err != nil {
		return nil
	}
	optional := func(name string, ok bool, good, bad, fix string) Check {
		check := required(name, ok, good, bad, fix)
		check.Required = false
		return check
	}
	var move *btf.Func
	var inode *btf.Struct
	hasDigests := kernel.TypeByName("inode", &inode) == nil &&
		slices.ContainsFunc(inode.Members, func(m btf.Member) bool { return m.Name == "i_verity_info" })
	return []Check{
		optional("cache", kernel.TypeByName("__d_move", &move) == nil, "directory moves can be followed, so the cache can be used",
			"directory moves cannot be followed in this kernel", "set cache.entries to 0"),
		optional("verity", hasDigests, "fs-verity digests can be read",
			"fs-verity digests cannot be read in this kernel, so a program with \"verity\" gets no grants",
			"boot a kernel with CONFIG_FS_VERITY=y, or leave \"verity\" out"),
	}
}
