package containers

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/host"
	"github.com/lintel/lintel/policy"
)

// view is a container's file tree. It holds the root open, so it is the same before and after the runtime's
// pivot_root, and stays readable while the container ends.
type view struct {
	policy.View
	root      int
	rootMount int
	process   policy.View

	mutex  sync.Mutex
	mounts []filetree.Mount
}

// openView looks at a container through one of its threads.
func openView(hostRoot string, pid int, a Announcement) (*view, error) {
	process, err := host.OfProcess(pid)
	if err != nil {
		return nil, err
	}
	root, err := inRoot(fmt.Sprintf("/proc/%d/root", pid), cmp.Or(a.RootFS, "/"), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return nil, fmt.Errorf("open the root of process %d: %w", pid, err)
	}
	if a.RootFS == "" {
		root = leaveChroot(root, hostRoot)
	}
	v := &view{View: host.New(fmt.Sprintf("/proc/self/fd/%d", root)), root: root, process: process}
	// The mount's id comes unasked, and a user's FUSE answers root only when it is asked for nothing.
	var status unix.Statx_t
	if err = unix.Statx(root, "", unix.AT_EMPTY_PATH, 0, &status); err == nil {
		v.rootMount = int(status.Mnt_id)
		v.mounts = beneath(a.mounts, v.rootMount)
		_, err = v.Mounts()
	}
	if err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

// leaveChroot trades a process's root for the top of its mount namespace. It keeps one that only a chroot parts from the host's.
func leaveChroot(root int, hostRoot string) int {
	path, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", root))
	depth := strings.Count(strings.TrimSuffix(path, "/"), "/")
	if depth == 0 {
		return root
	}
	top, err := unix.Openat(root, strings.Repeat("../", depth), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return root
	}
	var own, hosts unix.Stat_t
	if unix.Fstat(top, &own) == nil && unix.Stat(hostRoot+"/", &hosts) == nil && own.Dev == hosts.Dev && own.Ino == hosts.Ino {
		root, top = top, root
	}
	_ = unix.Close(root)
	return top
}

func (v *view) lastMounts() []filetree.Mount {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	return v.mounts
}

func (v *view) close() { _ = unix.Close(v.root) }

// Mounts keeps its last answer once the process has gone, or a chroot has hidden them from it.
func (v *view) Mounts() ([]filetree.Mount, error) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	all, err := v.process.Mounts()
	if mounts := beneath(all, v.rootMount); mounts != nil {
		v.mounts = mounts
	}
	switch {
	case v.mounts != nil:
		return v.mounts, nil
	case err != nil:
		return nil, err
	}
	return nil, errors.New("its processes have changed their root, which hides its mounts; restart it")
}

// beneath returns a mount and those under it, as a process whose root it is sees them.
func beneath(all []filetree.Mount, rootID int) (mounts []filetree.Mount) {
	byID := map[int]filetree.Mount{}
	for _, mount := range all {
		byID[mount.ID] = mount
	}
	root := byID[rootID]
	for _, mount := range all {
		above := mount
		// The old root lies on top of the new one for a moment, and is no part of the container.
		for range all {
			if above.Point == root.Point {
				break
			}
			above = byID[above.Parent]
		}
		if above.ID == rootID {
			mount.Point = filepath.Join("/", strings.TrimPrefix(mount.Point, root.Point))
			mounts = append(mounts, mount)
		}
	}
	return mounts
}
