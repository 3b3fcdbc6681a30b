package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() { runtime.LockOSThread() }

// spawn returns the error of the exec, or else the child's exit status as an errno.
func spawn(command *exec.Cmd) error {
	command.Stderr = os.Stderr
	var exit *exec.ExitError
	err := command.Run()
	if errors.As(err, &exit) {
		if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
			return syscall.Errno(128 + status.Signal())
		}
		return syscall.Errno(exit.ExitCode())
	}
	return err
}

func runDescriptor(fd int, args []string) error {
	return spawn(exec.Command(fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd), args...))
}

func become(a []string) error { return unix.Exec(a[0], a, os.Environ()) }

func mapped(memory []byte, err error) error {
	if err == nil {
		must(unix.Munmap(memory))
	}
	return err
}

func protecting(fd, flags int) error {
	memory := value(unix.Mmap(fd, 0, 4096, unix.PROT_READ, flags))
	defer unix.Munmap(memory) //nolint:errcheck // Nothing depends on it.
	return unix.Mprotect(memory, unix.PROT_READ|unix.PROT_EXEC)
}

func memfd(path string) int {
	fd := value(unix.MemfdCreate("payload", 0))
	value(unix.Write(fd, value(os.ReadFile(path))))
	return fd
}

var processOperations = map[string]operation{
	"nothing": func([]string) error { return nil },
	"run":     func(a []string) error { return spawn(exec.Command(a[0], a[1:]...)) },
	"exec":    become,
	"zombie":  func([]string) error { return discard(syscall.ForkExec("/bin/busybox", []string{"true"}, nil)) },
	// It ends with its input.
	"outlive-first-thread": func([]string) error {
		go func() { _, _ = io.Copy(io.Discard, os.Stdin); os.Exit(0) }()
		return errnoOf(unix.Syscall(unix.SYS_EXIT, 0, 0, 0))
	},
	"exec-in-thread": func(a []string) error {
		failed := make(chan error)
		go func() { failed <- become(a) }()
		return <-failed
	},
	"run-traced": func(a []string) error {
		command := exec.Command(a[0], a[1:]...)
		command.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
		if err := command.Start(); err != nil {
			return err
		}
		var status unix.WaitStatus
		value(unix.Wait4(command.Process.Pid, &status, 0, nil))
		must(unix.PtraceDetach(command.Process.Pid))
		value(unix.Wait4(command.Process.Pid, &status, 0, nil))
		return errnoOf(0, 0, syscall.Errno(status.ExitStatus()))
	},
	// The filter allows everything. Its listener is kept by a child, since the descriptor does not survive the exec.
	"run-under-listener": func(a []string) error {
		allow := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}
		must(errnoOf(unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER,
			uintptr(unsafe.Pointer(&unix.SockFprog{Len: 1, Filter: &allow})))))
		return spawn(exec.Command(a[0], a[1:]...))
	},
	"run-memfd": func(a []string) error {
		fd := memfd(a[0])
		defer unix.Close(fd)
		return runDescriptor(fd, a[1:])
	},
	"run-deleted": func(a []string) error {
		must(os.WriteFile(a[0]+".copy", value(os.ReadFile(a[0])), 0o755))
		file := value(os.Open(a[0] + ".copy"))
		defer file.Close()
		must(os.Remove(file.Name()))
		return runDescriptor(int(file.Fd()), a[1:])
	},
	"setuid": func(a []string) error { return syscall.Setuid(number(a[0])) },
	"visit-user": func(a []string) error {
		return errors.Join(syscall.Setresuid(number(a[0]), 0, 0), syscall.Setresuid(0, 0, 0))
	},
	"rename-self": func(a []string) error {
		defer pinned.Unpin()
		return unix.Prctl(unix.PR_SET_NAME, text(a[0]), 0, 0, 0)
	},
	"inflate-environment": inflateEnvironment,
	"claim-exe":           through(func(fd int, _ []string) error { return claimExecutable(fd) }),

	"map-exec": through(func(fd int, _ []string) error {
		return mapped(unix.Mmap(fd, 0, 4096, unix.PROT_READ|unix.PROT_EXEC, unix.MAP_PRIVATE))
	}),
	"map-writable-exec": through(func(fd int, _ []string) error {
		return mapped(unix.Mmap(fd, 0, 4096, unix.PROT_WRITE|unix.PROT_EXEC, unix.MAP_PRIVATE))
	}),
	"map-read": through(func(fd int, _ []string) error {
		return mapped(unix.Mmap(fd, 0, 4096, unix.PROT_READ, unix.MAP_PRIVATE))
	}),
	"protect-exec": through(func(fd int, _ []string) error { return protecting(fd, unix.MAP_PRIVATE) }),
	"map-anonymous": func([]string) error {
		return mapped(unix.Mmap(-1, 0, 4096, unix.PROT_READ|unix.PROT_EXEC, unix.MAP_PRIVATE|unix.MAP_ANON))
	},
	"protect-anonymous": func([]string) error { return protecting(-1, unix.MAP_PRIVATE|unix.MAP_ANON) },
	"map-memfd": func(a []string) error {
		fd := memfd(a[0])
		defer unix.Close(fd)
		return mapped(unix.Mmap(fd, 0, 4096, unix.PROT_READ|unix.PROT_EXEC, unix.MAP_SHARED))
	},

	// A seized process runs on, and is let go when this one exits.
	"attach": func(a []string) error { return unix.PtraceSeize(number(a[0])) },
	"peek-memory": func(a []string) error {
		var word [8]byte
		// Every actor is a copy of this program, so its globals are at the same addresses.
		remote := unix.RemoteIovec{Base: uintptr(unsafe.Pointer(&os.Args)), Len: 8}
		_, err := unix.ProcessVMReadv(number(a[0]), []unix.Iovec{{Base: &word[0], Len: 8}}, []unix.RemoteIovec{remote}, 0)
		return err
	},
	"take-descriptor": func(a []string) error {
		process := value(unix.PidfdOpen(number(a[0]), 0))
		defer unix.Close(process)
		return closed(unix.PidfdGetfd(process, 2, 0))
	},
	"signal": func(a []string) error { return unix.Kill(number(a[0]), syscall.Signal(number(a[1]))) },
	"signal-by-file": func(a []string) error {
		return withPipe(func(read, write int) error {
			for _, setting := range [][2]int{{unix.F_SETOWN, number(a[0])}, {unix.F_SETSIG, number(a[1])}, {unix.F_SETFL, unix.O_ASYNC}} {
				value(unix.FcntlInt(uintptr(read), setting[0], setting[1]))
			}
			return discard(unix.Write(write, payload))
		})
	},
	"limit": func(a []string) error {
		return unix.Prlimit(number(a[0]), unix.RLIMIT_CORE, &unix.Rlimit{}, nil)
	},
	"bpf": func([]string) error {
		// An array of one four-byte value.
		attributes := [4]uint32{unix.BPF_MAP_TYPE_ARRAY, 4, 4, 1}
		fd, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_MAP_CREATE, uintptr(unsafe.Pointer(&attributes)), unsafe.Sizeof(attributes))
		return closed(int(fd), errnoOf(0, 0, errno))
	},
	"bpf-map": func(a []string) error {
		attributes := [3]uint32{uint32(number(a[0]))}
		fd, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_MAP_GET_FD_BY_ID, uintptr(unsafe.Pointer(&attributes)), unsafe.Sizeof(attributes))
		return closed(int(fd), errnoOf(0, 0, errno))
	},
}
