package main

import (
	"encoding/binary"
	"encoding/hex"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

func closed(fd int, err error) error {
	if err == nil {
		must(unix.Close(fd))
	}
	return err
}

func opening(flags int) operation {
	return func(a []string) error { return closed(unix.Open(a[0], flags|unix.O_CLOEXEC, 0o644)) }
}

// through does an operation on a descriptor that is only open for reading.
func through(do func(fd int, a []string) error) operation {
	return func(a []string) error {
		fd, err := unix.Open(a[0], unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		return do(fd, a[1:])
	}
}

func openHandle(mount int, handle string, flags int) (int, error) {
	packed := value(hex.DecodeString(handle))
	return unix.OpenByHandleAt(mount, unix.NewFileHandle(int32(binary.NativeEndian.Uint32(packed)), packed[4:]), flags)
}

func ioctl(fd int, command uintptr, argument unsafe.Pointer) error {
	return errnoOf(unix.Syscall(unix.SYS_IOCTL, uintptr(fd), command, uintptr(argument)))
}

// An access ACL with an entry for the owner, one named user, the group, the mask and others.
var acl = value(hex.DecodeString("02000000" + "01000600ffffffff" + "02000400e8030000" + "04000400ffffffff" + "10000400ffffffff" + "20000400ffffffff"))

const (
	getExtendedFlags = 0x801c581f
	setExtendedFlags = 0x401c5820
	createSubvolume  = 0x5000940e
	destroySubvolume = 0x5000940f
	noDumpFlag       = 0x40
)

func subvolume(command uintptr) operation {
	return func(a []string) error {
		return through(func(fd int, _ []string) error {
			var request [4096]byte
			copy(request[8:], filepath.Base(a[0]))
			return ioctl(fd, command, unsafe.Pointer(&request))
		})([]string{filepath.Dir(a[0])})
	}
}

var fileOperations = map[string]operation{
	"read":          opening(unix.O_RDONLY),
	"list":          opening(unix.O_RDONLY | unix.O_DIRECTORY),
	"write":         opening(unix.O_WRONLY),
	"read-write":    opening(unix.O_RDWR),
	"append":        opening(unix.O_WRONLY | unix.O_APPEND),
	"open-ioctl":    opening(unix.O_ACCMODE),
	"open-truncate": opening(unix.O_RDONLY | unix.O_TRUNC),
	"create":        opening(unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL),
	"create-read":   opening(unix.O_RDONLY | unix.O_CREAT),
	"tmpfile":       opening(unix.O_WRONLY | unix.O_TMPFILE),
	"open-path":     opening(unix.O_PATH),
	"openat2": func(a []string) error {
		return closed(unix.Openat2(unix.AT_FDCWD, a[0], &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_CLOEXEC}))
	},
	"reopen": func(a []string) error {
		fd := value(unix.Open(a[0], unix.O_PATH|unix.O_CLOEXEC, 0))
		defer unix.Close(fd)
		return closed(unix.Open("/proc/self/fd/"+strconv.Itoa(fd), unix.O_RDONLY, 0))
	},
	// The path may be longer than PATH_MAX.
	"read-deep": func(a []string) error {
		names := strings.Split(a[0], "/")
		dir := value(unix.Open("/", unix.O_PATH, 0))
		for _, name := range names[1 : len(names)-1] {
			next := value(unix.Openat(dir, name, unix.O_PATH, 0))
			must(unix.Close(dir))
			dir = next
		}
		defer unix.Close(dir)
		return closed(unix.Openat(dir, names[len(names)-1], unix.O_RDONLY, 0))
	},
	"handle": func(a []string) error {
		handle, _, err := unix.NameToHandleAt(unix.AT_FDCWD, a[0], 0)
		output = hex.EncodeToString(append(binary.NativeEndian.AppendUint32(nil, uint32(handle.Type())), handle.Bytes()...))
		return err
	},
	"read-handle": through(func(mount int, a []string) error { return closed(openHandle(mount, a[0], unix.O_RDONLY)) }),
	"run-handle": through(func(mount int, a []string) error {
		fd := value(openHandle(mount, a[0], unix.O_PATH))
		defer unix.Close(fd)
		return runDescriptor(fd, a[1:])
	}),
	"stat":     func(a []string) error { return unix.Stat(a[0], &unix.Stat_t{}) },
	"chdir":    func(a []string) error { return unix.Chdir(a[0]) },
	"chroot":   func(a []string) error { return unix.Chroot(a[0]) },
	"readlink": func(a []string) error { _, err := os.Readlink(a[0]); return err },

	"truncate": func(a []string) error { return unix.Truncate(a[0], 0) },
	"unlink":   func(a []string) error { return unix.Unlink(a[0]) },
	"mkdir":    func(a []string) error { return unix.Mkdir(a[0], 0o755) },
	"rmdir":    func(a []string) error { return unix.Rmdir(a[0]) },
	"mkfifo":   func(a []string) error { return unix.Mkfifo(a[0], 0o644) },
	"mknod":    func(a []string) error { return unix.Mknod(a[0], unix.S_IFCHR|0o644, int(unix.Mkdev(1, 5))) },
	"symlink":  func(a []string) error { return unix.Symlink("anywhere", a[0]) },
	"link":     func(a []string) error { return unix.Link(a[0], a[1]) },
	"rename":   func(a []string) error { return unix.Rename(a[0], a[1]) },
	"exchange": func(a []string) error {
		return unix.Renameat2(unix.AT_FDCWD, a[0], unix.AT_FDCWD, a[1], unix.RENAME_EXCHANGE)
	},
	"link-tmpfile": func(a []string) error {
		fd := value(unix.Open(a[0], unix.O_WRONLY|unix.O_TMPFILE, 0o644))
		defer unix.Close(fd)
		return unix.Linkat(fd, "", unix.AT_FDCWD, a[1], unix.AT_EMPTY_PATH)
	},
	"bind-socket": func(a []string) error {
		fd := value(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0))
		defer unix.Close(fd)
		return unix.Bind(fd, &unix.SockaddrUnix{Name: a[0]})
	},
	"chmod":       func(a []string) error { return unix.Chmod(a[0], 0o755) },
	"chown":       func(a []string) error { return unix.Chown(a[0], 1000, 1000) },
	"touch":       func(a []string) error { return unix.UtimesNano(a[0], make([]unix.Timespec, 2)) },
	"setxattr":    func(a []string) error { return unix.Setxattr(a[0], "trusted.note", []byte("new"), 0) },
	"removexattr": func(a []string) error { return unix.Removexattr(a[0], "trusted.note") },
	"setacl":      func(a []string) error { return unix.Setxattr(a[0], "system.posix_acl_access", acl, 0) },
	"removeacl":   func(a []string) error { return unix.Removexattr(a[0], "system.posix_acl_access") },
	"fchmod":      through(func(fd int, _ []string) error { return unix.Fchmod(fd, 0o755) }),
	"fchown":      through(func(fd int, _ []string) error { return unix.Fchown(fd, 1000, 1000) }),
	"fsetxattr":   through(func(fd int, _ []string) error { return unix.Fsetxattr(fd, "trusted.note", []byte("new"), 0) }),
	"chattr": through(func(fd int, _ []string) error {
		flags := value(unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)) | noDumpFlag
		return ioctl(fd, unix.FS_IOC_SETFLAGS, unsafe.Pointer(&flags))
	}),
	"chattr-extended": through(func(fd int, _ []string) error {
		var attributes [7]uint32
		must(ioctl(fd, getExtendedFlags, unsafe.Pointer(&attributes)))
		return ioctl(fd, setExtendedFlags, unsafe.Pointer(&attributes))
	}),
	"enable-verity": through(func(fd int, _ []string) error {
		request := unix.FsverityEnableArg{Version: 1, Hash_algorithm: unix.FS_VERITY_HASH_ALG_SHA256, Block_size: 4096}
		if err := ioctl(fd, unix.FS_IOC_ENABLE_VERITY, unsafe.Pointer(&request)); err != nil {
			return err
		}
		digest := [36]byte{2: 32}
		must(ioctl(fd, unix.FS_IOC_MEASURE_VERITY, unsafe.Pointer(&digest)))
		output = hex.EncodeToString(digest[4:])
		return nil
	}),
	"subvolume":        subvolume(createSubvolume),
	"delete-subvolume": subvolume(destroySubvolume),
	"mount": func(a []string) error {
		if a[2] == "bind" {
			return unix.Mount(a[0], a[1], "", unix.MS_BIND, "")
		}
		return unix.Mount(a[0], a[1], a[2], 0, strings.Join(a[3:], ","))
	},
	"umount": func(a []string) error { return unix.Unmount(a[0], 0) },
}
