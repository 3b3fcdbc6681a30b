package main

import (
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/host"
	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/sensor"
)

const (
	mountPoint    = "/srv/keys/disk"
	containerRule = "  models: {container: {name: web}, files: [/models, /run/*.key], read: [/busybox]}\n"
	// Each kind of change is made this often, and the middle cost counts.
	changesOfAKind = 5
)

var changeKinds = []string{"a mount beneath a rule", "its unmount", "a selected container's start", "its end"}

// benchFollow counts the instructions from a change of the host until the kernel has it.
func benchFollow(r *report) error {
	large, err := limitsPolicy()
	if err != nil {
		return err
	}
	if err := shell("mkdir -p " + mountPoint); err != nil {
		return err
	}
	small, smallErr := costsOfChanges(smallPolicy, (*sensor.Sensor).Follow)
	followed, followedErr := costsOfChanges(large, (*sensor.Sensor).Follow)
	whole, wholeErr := costsOfChanges(large, (*sensor.Sensor).Recompile)
	if err := errors.Join(smallErr, followedErr, wholeErr); err != nil {
		return err
	}
	r.begin("Millions of instructions to follow a change", "small policy", "at the limits", "looking afresh", "target")
	for i, kind := range changeKinds {
		millions := func(costs []float64) string { return fmt.Sprintf("%.0f", costs[i]/1e6) }
		r.row(kind, millions(small), millions(followed), millions(whole),
			r.target(kind, small[i] <= 30e6, "30")+r.target(kind+", at the limits", followed[i] <= 400e6, ", 400"))
	}
	return r.end()
}

func costsOfChanges(text string, compile func(*sensor.Sensor, policy.Host) (*policy.Compiled, error)) (middle []float64, err error) {
	onHost := policy.Host{Files: sensor.HostFiles("/")}
	s, err := startSensor(text+containerRule, sensor.DefaultCacheEntries)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	var endContainer func() error
	changes := []func() error{
		func() error { return unix.Mount("tmpfs", mountPoint, "tmpfs", 0, "") },
		func() error { return unix.Unmount(mountPoint, 0) },
		func() (err error) { onHost.Containers, endContainer, err = startContainer(); return err },
		func() error { onHost.Containers = nil; return endContainer() },
	}
	costs := make([][]float64, len(changes))
	for range changesOfAKind {
		for i, change := range changes {
			if err := change(); err != nil {
				return nil, err
			}
			runtime.GC()
			before := ownInstructions()
			compiled, err := compile(s, onHost)
			if err == nil {
				err = s.Apply(compiled)
			}
			if costs[i] = append(costs[i], ownInstructions()-before); err != nil {
				return nil, err
			}
			if err := proveCover(onHost); err != nil {
				return nil, err
			}
		}
	}
	for _, all := range costs {
		slices.Sort(all)
		middle = append(middle, all[len(all)/2])
	}
	return middle, nil
}

func ownInstructions() float64 {
	var spent unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &spent) // Every process has this clock.
	return float64(spent.Nano())
}

// startContainer runs a process on an overlay, as an engine does.
func startContainer() (running []policy.Container, end func() error, err error) {
	const options = "lowerdir=/bin/,upperdir=/layers/fs,workdir=/layers/work"
	if err := shell("modprobe overlay; mkdir -p /layers/fs/models /layers/work /layers/root; mount -t overlay -o " + options + " overlay /layers/root"); err != nil {
		return nil, nil, err
	}
	process := exec.Command("/busybox", "sleep", "1000")
	process.SysProcAttr = &syscall.SysProcAttr{Chroot: "/layers/root"}
	if err := process.Start(); err != nil {
		return nil, nil, err
	}
	pid := process.Process.Pid
	files, err := host.OfProcess(pid)
	// Like the tracker's view, this one keeps no file of the container's open.
	files = struct{ policy.View }{files}
	return []policy.Container{{ID: fmt.Sprint(pid), Name: "web", Cgroup: uint64(pid), Files: files}}, func() error {
		err := process.Process.Kill()
		_ = process.Wait() // It was killed.
		return errors.Join(err, unix.Unmount("/layers/root", 0))
	}, err
}

// proveCover keeps a change that was not followed from looking cheap.
func proveCover(onHost policy.Host) error {
	fd, err := unix.Open("/layers/fs/models", unix.O_RDONLY, 0)
	if err == nil {
		unix.Close(fd)
	}
	if errors.Is(err, unix.EACCES) != (onHost.Containers != nil) {
		return fmt.Errorf("with %d containers, opening one's layer gave: %w", len(onHost.Containers), err)
	}
	return proveRefusal()
}
