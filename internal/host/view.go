// Package host reads the real host for the policy compiler: its files, mounts and processes.
//
// It is in layer 3, and may import that layer, policy and layer 1.
package host

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/policy"
)

type view struct {
	root      string
	mountinfo string
	// servers is as of the last reading of the mounts.
	servers atomic.Pointer[map[filetree.Mount]*server]

	// changes is mountinfo, kept open because the kernel tells it of each change.
	mu      sync.Mutex
	changes *os.File
	version uint64
	// notifier is made when a directory is first watched.
	notifier *notifier
}

func newView(root, mountinfo string) *view {
	v := &view{root: root, mountinfo: mountinfo}
	v.servers.Store(new(map[filetree.Mount]*server))
	return v
}

// MountsVersion changes whenever the mounts do. It is 0 if that cannot be told without reading them.
func (v *view) MountsVersion() uint64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.changes == nil {
		// With os.Open, Go's own poller would take the notifications.
		fd, err := unix.Open(v.mountinfo, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return 0
		}
		v.changes, v.version = os.NewFile(uintptr(fd), v.mountinfo), 1
	}
	if ready, err := unix.Poll([]unix.PollFd{{Fd: int32(v.changes.Fd()), Events: unix.POLLPRI}}, 0); ready != 0 || err != nil {
		v.version++
	}
	return v.version
}

// New returns the host's file tree, which this process sees at root.
// With any root but "/", the mounts are those of process 1.
func New(root string) policy.View {
	root = strings.TrimRight(root, "/")
	if root == "" {
		return newView("", "/proc/self/mountinfo")
	}
	return newView(root, "/proc/1/mountinfo")
}

// OfProcess returns the file tree that a process sees, for as long as it lives.
func OfProcess(pid int) (policy.View, error) {
	dir := "/proc/" + strconv.Itoa(pid)
	if _, err := os.Stat(dir + "/root/"); err != nil {
		return nil, fmt.Errorf("reach the files of process %d: %w", pid, err)
	}
	return newView(dir+"/root", dir+"/mountinfo"), nil
}

func (v *view) Mounts() ([]filetree.Mount, error) {
	file, err := os.Open(v.mountinfo)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	infos, err := mountinfo.GetMountsFromReader(file, nil)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", v.mountinfo, err)
	}
	mounts := make([]filetree.Mount, len(infos))
	for i, info := range infos {
		mounts[i] = filetree.Mount{
			ID: info.ID, Parent: info.Parent, Type: info.FSType, Root: info.Root, Point: info.Mountpoint,
			Device: filetree.Device{Major: uint32(info.Major), Minor: uint32(info.Minor)},
		}
		if info.FSType == "overlay" {
			mounts[i].UpperDir, mounts[i].WorkDir = option(info.VFSOptions, "upperdir"), option(info.VFSOptions, "workdir")
		}
	}
	v.servers.Store(new(serversOf(v.root, mounts, *v.servers.Load())))
	return mounts, nil
}

// option returns a mount option's value, in which the kernel has written awkward bytes in octal.
func option(options, name string) string {
	for item := range strings.SplitSeq(options, ",") {
		value, found := strings.CutPrefix(item, name+"=")
		if !found {
			continue
		}
		var plain []byte
		for ; value != ""; value = value[1:] {
			letter := value[0]
			if letter == '\\' && len(value) > 3 {
				if code, err := strconv.ParseUint(value[1:4], 8, 8); err == nil {
					letter, value = byte(code), value[3:]
				}
			}
			plain = append(plain, letter)
		}
		return string(plain)
	}
	return ""
}

// reach returns a name for the path that the kernel will take: with root in front it may be too long for one.
func (v *view) reach(path string) (name string, release func()) {
	if name = v.root + path; len(name) < unix.PathMax {
		return name, func() {}
	}
	cut := strings.LastIndexByte(name[:unix.PathMax], '/')
	dir, err := unix.Open(name[:cut], unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return name[:cut] + "/.", func() {}
	}
	return "/proc/self/fd/" + strconv.Itoa(dir) + name[cut:], func() { _ = unix.Close(dir) }
}

func (v *view) Lstat(path string) (filetree.FileInfo, error) {
	if err := v.checkServers(path); err != nil {
		return filetree.FileInfo{}, err
	}
	name, release := v.reach(path)
	defer release()
	info, err := os.Lstat(name)
	if err != nil {
		return filetree.FileInfo{}, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	return filetree.FileInfo{
		Mode: info.Mode(), UID: stat.Uid, GID: stat.Gid, Inode: stat.Ino, Links: uint64(stat.Nlink), //nolint:unconvert // It has 32 bits on arm64.
		Changed: stat.Ctim.Nano(),
		Device:  filetree.Device{Major: unix.Major(stat.Rdev), Minor: unix.Minor(stat.Rdev)},
	}, nil
}

func (v *view) ReadLink(path string) (string, error) {
	if err := v.checkServers(path); err != nil {
		return "", err
	}
	name, release := v.reach(path)
	defer release()
	return os.Readlink(name)
}

// open does not wait for a FIFO that was swapped in, nor follow a symlink.
func (v *view) open(path string, flags int) (*os.File, error) {
	if err := v.checkServers(path); err != nil {
		return nil, err
	}
	name, release := v.reach(path)
	defer release()
	return os.OpenFile(name, flags|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_NOCTTY, 0)
}

func (v *view) ReadDir(path string) ([]string, error) {
	dir, err := v.open(path, unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}

func (v *view) ReadStart(path string, limit int) ([]byte, error) {
	file, err := v.open(path, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "read", Path: path, Err: fs.ErrInvalid}
	}
	return io.ReadAll(io.LimitReader(file, int64(limit)))
}

// Generation returns the number that tells a file from a later one with its inode's, or 0 if the filesystem does not say.
func (v *view) Generation(path string) uint32 {
	const getVersion = 0x80087601 // FS_IOC_GETVERSION
	file, err := v.open(path, 0)
	if err != nil {
		return 0
	}
	defer file.Close()
	generation, _ := unix.IoctlGetInt(int(file.Fd()), getVersion)
	return uint32(generation)
}
