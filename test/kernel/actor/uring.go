package main

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// submission is a struct io_uring_sqe.
type submission struct {
	opcode, flags uint8
	_             uint16
	fd            int32
	second, first uintptr
	length        uint32
	operationFlag uint32
	_             [2]uint64
	third         uintptr
	_             uint64
}

const (
	ringConnect  = 16
	ringOpen     = 18
	ringRename   = 35
	ringUnlink   = 36
	ringMkdir    = 37
	ringSymlink  = 38
	ringLink     = 39
	ringSetxattr = 42
	// Has a kernel worker thread do it.
	ringAsync = 1 << 4
)

// pinned keeps the memory that submissions point to.
var pinned runtime.Pinner

func address[T any](pointer *T) uintptr {
	pinned.Pin(pointer)
	return uintptr(unsafe.Pointer(pointer))
}

func text(s string) uintptr { return address(value(unix.BytePtrFromString(s))) }

// submit does one operation through a new io_uring.
func submit(entry submission) error {
	defer pinned.Unpin()
	var parameters [30]uint32
	ring, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&parameters)), 0)
	must(errnoOf(0, 0, errno))
	defer unix.Close(int(ring))
	const tailOffset, completionsOffset, entriesAt = 11, 25, 0x10000000
	queues := value(unix.Mmap(int(ring), 0, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	defer unix.Munmap(queues) //nolint:errcheck // The test is over by then.
	entries := value(unix.Mmap(int(ring), entriesAt, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	defer unix.Munmap(entries) //nolint:errcheck // Likewise.

	entry.flags = ringAsync
	*(*submission)(unsafe.Pointer(&entries[0])) = entry
	*(*uint32)(unsafe.Pointer(&queues[parameters[tailOffset]])) = 1
	completed := (*uint32)(unsafe.Pointer(&queues[parameters[21]]))
	for *completed == 0 {
		_, _, _ = unix.Syscall6(unix.SYS_IO_URING_ENTER, ring, 1, 1, 1, 0, 0)
	}
	result := *(*int32)(unsafe.Pointer(&queues[parameters[completionsOffset]+8]))
	if result < 0 {
		return syscall.Errno(-result)
	}
	if entry.opcode == ringOpen {
		must(unix.Close(int(result)))
	}
	return nil
}

func ringPath(opcode uint8, length, flags uint32) operation {
	return func(a []string) error {
		return submit(submission{opcode: opcode, fd: unix.AT_FDCWD, first: text(a[0]), length: length, operationFlag: flags})
	}
}

func ringPair(opcode uint8) operation {
	return func(a []string) error {
		here := int32(unix.AT_FDCWD)
		return submit(submission{opcode: opcode, fd: here, first: text(a[0]), second: text(a[1]), length: uint32(here)})
	}
}

var ringOperations = map[string]operation{
	"uring-read":   ringPath(ringOpen, 0, unix.O_RDONLY),
	"uring-create": ringPath(ringOpen, 0o644, unix.O_WRONLY|unix.O_CREAT),
	"uring-unlink": ringPath(ringUnlink, 0, 0),
	"uring-mkdir":  ringPath(ringMkdir, 0o755, 0),
	"uring-rename": ringPair(ringRename),
	"uring-link":   ringPair(ringLink),
	"uring-symlink": func(a []string) error {
		return submit(submission{opcode: ringSymlink, fd: unix.AT_FDCWD, first: text("anywhere"), second: text(a[0])})
	},
	"uring-setxattr": func(a []string) error {
		return submit(submission{opcode: ringSetxattr, first: text("trusted.note"), second: text("new"), length: 3, third: text(a[0])})
	},
}
