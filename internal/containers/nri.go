package containers

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"

	"github.com/lintel/lintel/sensor"
)

var usualNRISockets = []string{"/run/nri/nri.sock"}

const nriConnectTimeout = 10 * time.Second

type nriPlugin struct {
	tracker   *Tracker
	sockets   []string
	connected atomic.Bool
	// failure is the last one logged.
	failure string
}

// connect returns once the runtime will announce each new container, or has failed to agree to.
func (p *nriPlugin) connect() {
	if p.connected.Load() || !slices.ContainsFunc(p.sockets, isSocket) {
		return
	}
	log := p.tracker.options.Log
	switch err := p.register(); {
	case err == nil:
		p.failure = ""
		log.Info("connected to the container runtime through NRI")
	case err.Error() != p.failure:
		p.failure = err.Error()
		log.Warn("could not connect through NRI, and will keep trying", "error", err)
	}
}

func (p *nriPlugin) register() error {
	t := p.tracker
	session := &nriSession{tracker: t, synchronized: make(chan struct{})}
	plugin, err := stub.New(session, stub.WithPluginName("lintel"), stub.WithPluginIdx("90"),
		stub.WithSocketPath(p.sockets[0]), stub.WithLogger(nriLog{t.options.Log}), stub.WithOnClose(func() {}))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(t.ctx)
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
	p.connected.Store(true)
	go func() {
		err := <-ended
		p.connected.Store(false)
		if t.ctx.Err() == nil {
			t.options.Log.Warn("the NRI connection has closed", "error", err)
			t.warnOfLateRules()
		}
	}()
	return nil
}

// nriSession answers the runtime on one connection.
type nriSession struct {
	tracker      *Tracker
	synchronized chan struct{}
}

func (s *nriSession) Synchronize(_ context.Context, pods []*api.PodSandbox, containers []*api.Container) ([]*api.ContainerUpdate, error) {
	podsByID := map[string]*api.PodSandbox{}
	for _, pod := range pods {
		podsByID[pod.GetId()] = pod
	}
	var running []Announcement
	for _, c := range containers {
		if c.GetPid() != 0 && c.GetState() != api.ContainerState_CONTAINER_STOPPED {
			running = append(running, fromNRI(podsByID[c.GetPodSandboxId()], c))
		}
	}
	s.tracker.addRunning(running)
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
	return s.tracker.admit(ctx, fromNRI(pod, c))
}

func fromNRI(pod *api.PodSandbox, c *api.Container) Announcement {
	return Announcement{
		Workload: sensor.Workload{
			ID: c.GetId(), Name: c.GetName(), Image: cmp.Or(first(c.GetAnnotations(), imageKeys), c.GetImage().GetName()),
			Namespace: pod.GetNamespace(), Pod: pod.GetName(), PodUID: pod.GetUid(),
		},
		Labels: mergeLabels(pod.GetLabels(), c.GetLabels()),
		PID:    int(c.GetPid()),
	}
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
