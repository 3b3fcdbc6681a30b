package containers

import (
	"cmp"
	"errors"
	"fmt"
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

func openView(pid int, rootFS string) (*view, error) {
	process, err := host.OfProcess(pid)
	if err != nil {
		return nil, err
	}
	root, err := inRoot(fmt.Sprintf("/proc/%d/root", pid), cmp.Or(rootFS, "/"), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return nil, fmt.Errorf("open the root of process %d: %w", pid, err)
	}
	v := &view{View: host.New(fmt.Sprintf("/proc/self/fd/%d", root)), root: root, process: process}
	// The mount's id comes unasked, and a user's FUSE answers root only when it is asked for nothing.
	var status unix.Statx_t
	if err = unix.Statx(root, "", unix.AT_EMPTY_PATH, 0, &status); err == nil {
		v.rootMount = int(status.Mnt_id)
		_, err = v.Mounts()
	}
	if err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

func (v *view) close() { _ = unix.Close(v.root) }

// Mounts keeps its last answer once the process has gone.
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
	return nil, errors.New("the container's root is not among its mounts")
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
