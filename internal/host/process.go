package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/eval"
)

const initialUserNamespace = "user:[4026531837]"

// Stat reads /proc/PID/stat.
func Stat(pid int) (procfs.ProcStat, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return process.Stat()
}

// IsMissing takes in ESRCH, which a file in /proc gives once its process has gone.
func IsMissing(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) }

// Process reads the facts of a live process. A seccomp listener does not show in /proc, and is left unset.
func Process(pid int) (eval.Process, error) {
	process, err := readProcess(pid)
	if err != nil {
		return eval.Process{}, fmt.Errorf("read process %d: %w", pid, err)
	}
	return process, nil
}

func readProcess(pid int) (process eval.Process, err error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return process, err
	}
	dir := fmt.Sprintf("/proc/%d/", pid)
	if process.Executable, err = os.Readlink(dir + "exe"); err != nil {
		return process, err
	}
	process.Executable = strings.TrimSuffix(process.Executable, " (deleted)")
	if process.Cwd, err = proc.Cwd(); err != nil {
		return process, err
	}
	if process.Args, err = proc.CmdLine(); err != nil {
		return process, err
	}
	// Only the sensor may read that of a process with grants.
	if process.Env, err = proc.Environ(); err != nil && !errors.Is(err, fs.ErrPermission) {
		return process, err
	}
	status, err := proc.NewStatus()
	if err != nil {
		return process, err
	}
	process.UID, process.Groups = uint32(status.UIDs[0]), []uint32{uint32(status.GIDs[0]), uint32(status.GIDs[1])}
	if text, err := os.ReadFile(dir + "status"); err == nil {
		process.Traced = !strings.Contains(string(text), "\nTracerPid:\t0\n")
		_, groups, _ := strings.Cut(string(text), "\nGroups:")
		groups, _, _ = strings.Cut(groups, "\n")
		for group := range strings.FieldsSeq(groups) {
			id, _ := strconv.ParseUint(group, 10, 32)
			process.Groups = append(process.Groups, uint32(id))
		}
	}
	text, _ := os.ReadFile(dir + "loginuid")
	if login, err := strconv.ParseUint(string(text), 10, 32); err == nil && login != math.MaxUint32 {
		process.Login = new(uint32(login))
	}
	process.UserNamespace = isInUntrustedNamespace(dir)
	groups, _ := proc.Cgroups()
	for _, group := range groups {
		if group.HierarchyID == 0 {
			process.Unit, process.ContainerID = UnitOf(group.Path), ContainerID(group.Path)
		}
	}
	process.Verity = VerityDigest(dir + "exe")
	return process, nil
}

// isInUntrustedNamespace is false in a user namespace that the host's root has made, and that has no say over the mounts.
func isInUntrustedNamespace(dir string) bool {
	if namespace, err := os.Readlink(dir + "ns/user"); err != nil || namespace == initialUserNamespace {
		return false
	}
	for _, name := range []string{"ns/user", "ns/mnt"} {
		namespace, err := os.Open(dir + name)
		if err != nil {
			return true
		}
		defer namespace.Close()
		// For a user namespace this gives its parent.
		above, err := unix.IoctlRetInt(int(namespace.Fd()), unix.NS_GET_USERNS)
		if err != nil {
			return true
		}
		defer unix.Close(above)
		owner, _ := unix.IoctlGetUint32(int(namespace.Fd()), unix.NS_GET_OWNER_UID)
		if name, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", above)); name != initialUserNamespace || owner != 0 {
			return true
		}
	}
	return false
}

// UnitOf returns the topmost cgroup that is no slice.
func UnitOf(cgroup string) string {
	for name := range strings.SplitSeq(cgroup, "/") {
		if name != "" && !strings.HasSuffix(name, ".slice") {
			return name
		}
	}
	return ""
}

// Engines end the name of a container's cgroup with its id, and may name the cgroup of its monitor likewise.
var containerCgroup = regexp.MustCompile(`([0-9a-f]{64})(?:\.scope)?$`)

// ContainerID returns the id of the outermost container in a cgroup's path, or "".
func ContainerID(cgroup string) string {
	parent := ""
	for name := range strings.SplitSeq(cgroup, "/") {
		match := containerCgroup.FindStringSubmatch(name)
		isPodmansPod := match != nil && name == match[1] && parent == "libpod_parent"
		if match != nil && !isPodmansPod && !strings.Contains(name, "-conmon-") {
			return match[1]
		}
		parent = name
	}
	return ""
}

// VerityDigest returns a file's SHA-256 fs-verity digest, or nil.
func VerityDigest(path string) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	// A struct fsverity_digest: the algorithm, the size, and room for the digest.
	var answer [4 + 32]byte
	binary.NativeEndian.PutUint16(answer[2:], 32)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), unix.FS_IOC_MEASURE_VERITY, uintptr(unsafe.Pointer(&answer))); errno != 0 {
		return nil
	}
	return answer[4:]
}
