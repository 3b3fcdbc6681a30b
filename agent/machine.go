package agent

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/containers"
	"github.com/lintel/lintel/internal/grants"
	"github.com/lintel/lintel/internal/host"
	"github.com/lintel/lintel/internal/runs"
	"github.com/lintel/lintel/internal/settings"
	"github.com/lintel/lintel/internal/status"
	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/sensor"
)

// machine is all of the kernel and the host that needs privileges, or that a test cannot make misbehave.
type machine interface {
	// note returns what the run before left in the kernel.
	note(pinDir string) ([]byte, error)
	openKernel(sensor.Options) (kernel, error)
	files(root string) policy.View
	// boot returns this boot's id, or "" if it cannot be read, and its clock, by which the kernel ends relaxations.
	boot() (id string, uptime time.Duration)
	// watchMounts calls changed when the mounts change, and at least at each interval, until ctx ends.
	watchMounts(ctx context.Context, root string, interval time.Duration, log *slog.Logger, changed func() (mattered bool))
	// canHold reports whether a container that waits could be let go on.
	canHold() bool
	trackContainers(settings.Settings, kernel, *slog.Logger) tracker
	// soleExecutable returns this process's, if that is the host's own file and no other sensor's lock can depend on it.
	soleExecutable(settings.Settings) (string, error)
}

// kernel is a *sensor.Sensor.
type kernel interface {
	runs.Kernel
	Compile(*policy.Policy, policy.Host, policy.CompileOptions) (*policy.Compiled, error)
	Follow(policy.Host) (*policy.Compiled, error)
	SetNote([]byte)
	Publish(*policy.Compiled) (cleared <-chan struct{}, err error)
	Verify() error
	Relax(d time.Duration, rule string) error
	Relaxations() []sensor.Relaxation
	Read(context.Context, func([]sensor.Event) error) error
	Stats() (sensor.Stats, error)
	TakeUses(keep func(uses []grants.Use, isComplete bool) error) error
	Warnings() []string
	Gate() *sensor.Gate
	Detach() error
	Close() error
}

// tracker is a *containers.Tracker.
type tracker interface {
	Start(ctx context.Context, update containers.Update) error
	SetPolicy(*policy.Policy)
	CatchUp()
	Describe(*sensor.Workload)
	Status() status.Containers
}

const (
	stormPause        = 40
	longestStormPause = 20 * time.Second
)

type realMachine struct{}

func (realMachine) note(pinDir string) ([]byte, error) { return sensor.Note(pinDir) }

func (realMachine) openKernel(options sensor.Options) (kernel, error) {
	opened, err := sensor.Open(options)
	if err != nil {
		return nil, err
	}
	return opened, nil
}

func (realMachine) files(root string) policy.View { return host.New(root) }

func (realMachine) boot() (string, time.Duration) {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	var uptime unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) // Every kernel with BPF LSM has this clock.
	return strings.TrimSpace(string(id)), time.Duration(uptime.Nano())
}

func (realMachine) canHold() bool { return sensor.CanHold() }

func (realMachine) soleExecutable(s settings.Settings) (string, error) {
	options, err := s.CompileOptions()
	if err == nil && options.Self == "" {
		err = errors.New("the sensor's executable is a container's, so sign an unload and replace the container")
	}
	if err != nil {
		return "", err
	}
	return options.Self, sensor.CheckAlone()
}

func (realMachine) trackContainers(s settings.Settings, k kernel, log *slog.Logger) tracker {
	return containers.New(containers.Options{
		HostRoot: string(s.HostRoot), RunDir: s.RunDir(), Audit: s.Audit, Log: log, Gate: k.Gate(), Wait: s.ContainerWait,
		CRISocket: string(s.CRISocket), NRISocket: string(s.NRISocket), DockerSocket: string(s.DockerSocket), PodmanSocket: string(s.PodmanSocket),
	})
}

func (realMachine) watchMounts(ctx context.Context, root string, interval time.Duration, log *slog.Logger, changed func() (mattered bool)) {
	path := "/proc/self/mountinfo"
	if root != "/" {
		path = "/proc/1/mountinfo"
	}
	// With no descriptor, poll only waits. os.Open is of no use: Go's own poller would take the notifications.
	mounts, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		log.Warn("new mounts are noticed by polling only", "path", path, "error", err)
	} else {
		defer unix.Close(mounts)
	}
	for ctx.Err() == nil {
		notified, _ := unix.Poll([]unix.PollFd{{Fd: int32(mounts), Events: unix.POLLPRI}}, int(interval.Milliseconds()))
		began := time.Now()
		// A storm of mounts gets half of one CPU, and far less if they are none of the policy's business.
		// The kernel covers a new filesystem meanwhile.
		if mattered := changed(); mattered || notified <= 0 {
			time.Sleep(min(time.Since(began), interval))
		} else {
			time.Sleep(min(stormPause*time.Since(began), longestStormPause))
		}
	}
}
