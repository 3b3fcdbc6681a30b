package containers

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/host"
)

// cgroup is a container's cgroup v2 directory.
type cgroup struct {
	dir string
	id  uint64
	// owner is the user to whom a cgroup above it is delegated, or 0.
	owner uint32
}

func cgroupRoot(hostRoot string) string {
	root := filepath.Join(hostRoot, "sys/fs/cgroup")
	// A hybrid host has version 2 beside the controllers of version 1.
	if _, err := os.Stat(filepath.Join(root, "unified/cgroup.procs")); err == nil {
		return filepath.Join(root, "unified")
	}
	return root
}

func openCgroup(hostRoot, dir string) (cgroup, error) {
	var status unix.Stat_t
	if err := unix.Stat(dir, &status); err != nil {
		return cgroup{}, &fs.PathError{Op: "stat", Path: dir, Err: err}
	}
	c := cgroup{dir: dir, id: status.Ino}
	for above, root := filepath.Dir(dir), cgroupRoot(hostRoot); len(above) > len(root); above = filepath.Dir(above) {
		if unix.Stat(above, &status) == nil && status.Uid != 0 && int(status.Uid) != os.Geteuid() {
			c.owner = status.Uid
		}
	}
	return c, nil
}

// containerID is "" for a cgroup that is no container's.
func (c cgroup) containerID() string {
	if parent := filepath.Base(filepath.Dir(c.dir)); host.ContainerID(parent) == "" {
		return host.ContainerID(parent + "/" + filepath.Base(c.dir))
	}
	return host.ContainerID(filepath.Base(c.dir))
}

// cgroupDirOf finds the directory that a process is in.
func cgroupDirOf(hostRoot string, pid int) (string, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	if err != nil {
		return "", err
	}
	_, path, _ := strings.Cut("\n"+string(text), "\n0::")
	path, _, _ = strings.Cut(path, "\n")
	// The path starts at our own cgroup namespace's root, wherever that is, so try it at each depth.
	path = globEscaper.Replace(filepath.Clean("/" + path))
	const deepest = 8
	for depth := range deepest {
		dirs, _ := filepath.Glob(filepath.Join(globEscaper.Replace(cgroupRoot(hostRoot)), strings.Repeat("/*", depth), path))
		for _, dir := range dirs {
			if _, err := os.Stat(filepath.Join(dir, "cgroup.events")); err == nil && slices.Contains(membersOf(dir), pid) {
				return dir, nil
			}
		}
	}
	return "", fmt.Errorf("process %d has no cgroup of its own under /sys/fs/cgroup; container rules need cgroup v2", pid)
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// findCgroup finds a container's cgroup from one of its processes.
func findCgroup(hostRoot string, pid int, containerID string) (cgroup, error) {
	dir, err := cgroupDirOf(hostRoot, pid)
	if err != nil {
		return cgroup{}, err
	}
	return openCgroup(hostRoot, containersOwn(dir, containerID))
}

// containersOwn cuts off the cgroups that a container has made beneath the one named for it.
func containersOwn(dir, containerID string) string {
	// A short id may be part of any name.
	const fullLength = 64
	before, after, found := strings.Cut(dir, containerID)
	if !found || len(containerID) < fullLength {
		return dir
	}
	rest, _, _ := strings.Cut(after, "/")
	return before + containerID + rest
}

// listCgroups returns the outermost ones that are named for a container.
func listCgroups(hostRoot string) (found []cgroup) {
	walkCgroups(cgroupRoot(hostRoot), func(dir string) bool {
		if (cgroup{dir: dir}).containerID() == "" {
			return true
		}
		if c, err := openCgroup(hostRoot, dir); err == nil {
			found = append(found, c)
		}
		return false
	})
	return found
}

// walkCgroups visits a cgroup, and those beneath it if visit says so. Any may go meanwhile.
// Most have no children and dozens of files, and their count of links spares listing those.
func walkCgroups(dir string, visit func(dir string) (descends bool)) {
	const childless = 2
	var status unix.Stat_t
	if !visit(dir) || unix.Stat(dir, &status) != nil || status.Nlink == childless {
		return
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			walkCgroups(dir+"/"+entry.Name(), visit)
		}
	}
}

// empty is false when it cannot tell, so that a passing error drops no rules.
func (c cgroup) empty() bool {
	events, err := os.ReadFile(filepath.Join(c.dir, "cgroup.events"))
	return os.IsNotExist(err) || strings.Contains(string(events), "populated 0")
}

func membersOf(dir string) []int { return idsIn(filepath.Join(dir, "cgroup.procs")) }

// threads returns those in the cgroup and beneath it.
func (c cgroup) threads() (ids []int) {
	walkCgroups(c.dir, func(dir string) bool {
		ids = append(ids, idsIn(filepath.Join(dir, "cgroup.threads"))...)
		return true
	})
	return ids
}

func idsIn(path string) (pids []int) {
	members, _ := os.ReadFile(path)
	for member := range strings.FieldsSeq(string(members)) {
		pid, _ := strconv.Atoi(member)
		pids = append(pids, pid)
	}
	return pids
}

// firstProcess returns the oldest process in the cgroup or beneath it, or 0.
func (c cgroup) firstProcess() (pid int) {
	var oldest uint64
	walkCgroups(c.dir, func(dir string) bool {
		for _, candidate := range membersOf(dir) {
			if started, err := startTime(candidate); err == nil && (pid == 0 || started < oldest || started == oldest && candidate < pid) {
				pid, oldest = candidate, started
			}
		}
		return true
	})
	return pid
}

// expandSlice turns systemd's "a-b.slice:crio:ID" into "a.slice/a-b.slice/crio-ID.scope". Any other is a path already.
func expandSlice(cgroupsPath string) (path string) {
	parts := strings.Split(cgroupsPath, ":")
	if len(parts) != 3 {
		return cgroupsPath
	}
	slice := strings.TrimSuffix(parts[0], ".slice")
	for i, letter := range slice + "-" {
		if letter == '-' {
			path = filepath.Join(path, slice[:i]+".slice")
		}
	}
	return filepath.Join(path, parts[1]+"-"+parts[2]+".scope")
}
