package containers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"
	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/sensor"
)

const (
	nriConnectTimeout = 10 * time.Second
	// unknownNRIRuntime stands for one that has never said its name.
	unknownNRIRuntime = "NRI runtime"
)

type nriPlugin struct {
	tracker   *Tracker
	sockets   []string
	connected atomic.Bool
	// engine is the runtime's name as of the last connection, and failure is the last one logged.
	engine, failure string
}

// connect returns once the runtime will announce each new container, or has failed to agree to.
func (p *nriPlugin) connect() {
	t := p.tracker
	if p.connected.Load() || p.sockets == nil || !t.options.exists(p.sockets[0]) {
		return
	}
	switch err := p.register(); {
	case err == nil:
		p.failure = ""
		t.options.Log.Info("connected to the container runtime through NRI")
	case err.Error() != p.failure:
		p.failure = err.Error()
		t.links.set(cmp.Or(p.engine, unknownNRIRuntime), viaNRI, err)
		t.options.Log.Warn("could not connect through NRI, and will keep trying", "error", err)
	}
}

func (p *nriPlugin) register() error {
	t := p.tracker
	conn, err := t.options.dial(t.ctx, p.sockets[0])
	if err != nil {
		return err
	}
	session := &nriSession{tracker: t, synchronized: make(chan struct{})}
	plugin, err := stub.New(session, stub.WithPluginName("lintel"), stub.WithPluginIdx("90"),
		stub.WithConnection(conn), stub.WithLogger(nriLog{t.options.Log}), stub.WithOnClose(func() {}))
	if err != nil {
		return errors.Join(err, conn.Close())
	}
	ctx, cancel := context.WithCancel(t.ctx)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	ended := make(chan error, 1)
	go func() {
		ended <- plugin.Run(ctx)
		cancel()
	}()
	select {
	case err := <-ended:
		return fmt.Errorf("the runtime did not take the plugin: %w", err)
	case <-time.After(nriConnectTimeout):
		cancel()
		return fmt.Errorf("the runtime did not answer in %s", nriConnectTimeout)
	case <-session.synchronized:
	}
	p.engine = session.engine
	t.links.remove(unknownNRIRuntime, viaNRI)
	t.links.set(session.engine, viaNRI, nil)
	p.connected.Store(true)
	go func() {
		err := <-ended
		t.links.set(session.engine, viaNRI, errors.New("the connection has closed"))
		p.connected.Store(false)
		if t.ctx.Err() == nil {
			t.options.Log.Warn("the NRI connection has closed", "error", err)
		}
	}()
	return nil
}

// nriSession answers the runtime on one connection.
type nriSession struct {
	tracker      *Tracker
	engine       string
	synchronized chan struct{}
}

func (s *nriSession) Configure(_ context.Context, _, runtime, _ string) (api.EventMask, error) {
	// Some releases of containerd 2 give the end of their module's path.
	if s.engine = runtime; runtime == "v2" {
		s.engine = containerd
	}
	return 0, nil
}

func (s *nriSession) Synchronize(_ context.Context, pods []*api.PodSandbox, containers []*api.Container) ([]*api.ContainerUpdate, error) {
	podsByID := map[string]*api.PodSandbox{}
	for _, pod := range pods {
		podsByID[pod.GetId()] = pod
	}
	for _, c := range containers {
		// One that has yet to run its program is found when it does. A runtime takes one that is held for running.
		if a := s.announcement(podsByID[c.GetPodSandboxId()], c); a.PID != 0 && c.GetState() != api.ContainerState_CONTAINER_CREATED && !hasYetToExec(a.PID) {
			if err := s.tracker.addRunning(a); err != nil {
				s.tracker.options.Log.Warn(mayLackRules, "container", a.ID, "error", err)
			}
		} else {
			s.tracker.name(a.Workload)
		}
	}
	close(s.synchronized)
	return nil, nil
}

// StartContainer is called once the container's mounts are in place, and before its program starts.
func (s *nriSession) StartContainer(ctx context.Context, pod *api.PodSandbox, c *api.Container) error {
	// A runtime that gets no answer in time starts the container anyway, so refuse before that.
	if deadline, limited := ctx.Deadline(); limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)*3/4)
		defer cancel()
	}
	a := s.announcement(pod, c)
	err := s.tracker.admit(ctx, a)
	// CRI-O only logs a refusal. The process is still the runtime's own, waiting to become the container's program.
	if err != nil && s.engine == crio {
		if killErr := kill(a.PID); killErr != nil {
			s.tracker.options.Log.Error("CRI-O starts a refused container, and it could not be killed", "container", a.ID, "error", killErr)
		}
	}
	return err
}

func kill(pid int) error {
	if pid <= 0 {
		return errors.New("its process was not found")
	}
	if err := unix.Kill(pid, unix.SIGKILL); err != nil {
		return fmt.Errorf("%w; another user's process needs CAP_KILL", err)
	}
	return nil
}

func (s *nriSession) announcement(pod *api.PodSandbox, c *api.Container) Announcement {
	a := Announcement{
		Workload: sensor.Workload{ID: c.GetId(), Name: c.GetName(), Namespace: pod.GetNamespace(), Pod: pod.GetName(), PodUID: pod.GetUid()},
		Labels:   c.GetLabels(), PodLabels: pod.GetLabels(),
		Engine: s.engine, Source: viaNRI,
	}
	a.Image, a.ImageAliases = imageOf(c.GetAnnotations(), c.GetImage().GetName(), c.GetImage().GetDigest())
	if c.GetState() == api.ContainerState_CONTAINER_STOPPED {
		return a
	}
	// CRI-O up to 1.35 gives no pid.
	if a.PID = int(c.GetPid()); a.PID == 0 && c.GetLinux().GetCgroupsPath() != "" {
		a.PID = cgroup{dir: filepath.Join(cgroupRoot(s.tracker.options.HostRoot), expandSlice(c.GetLinux().GetCgroupsPath()))}.firstProcess()
	}
	return a
}

// nriLog keeps the library's chatter for the debug level. What matters comes back as an error.
type nriLog struct{ log *slog.Logger }

func (l nriLog) Debugf(_ context.Context, format string, arguments ...any) {
	l.log.Debug("NRI: " + fmt.Sprintf(format, arguments...))
}
func (l nriLog) Infof(ctx context.Context, format string, arguments ...any) {
	l.Debugf(ctx, format, arguments...)
}
func (l nriLog) Warnf(ctx context.Context, format string, arguments ...any) {
	l.Debugf(ctx, format, arguments...)
}
func (l nriLog) Errorf(ctx context.Context, format string, arguments ...any) {
	l.Debugf(ctx, format, arguments...)
}
