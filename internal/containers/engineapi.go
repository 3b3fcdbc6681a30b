package containers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
)

const (
	// apiTimeout is long because an engine holds a container's lock for as long as that takes to start or stop.
	apiTimeout = time.Minute
	// apiInterval is how often a socket that is not there is looked for.
	apiInterval = 500 * time.Millisecond
	pastEvents  = 24 * time.Hour
	// dockerExitTime is how long a Docker that has hung up is given to remove its pid file.
	dockerExitTime = 30 * time.Second
)

var errNotRunning = errors.New("it is not running, or has no /run/docker.pid")

// engineAPI follows the names that Docker gives, or Podman, which serves the same API.
type engineAPI struct {
	*Tracker
	engine  string
	sockets []string
	// pidFiles show whether the engine runs. Without that check, connecting would have systemd start it.
	pidFiles []string
}

func (t *Tracker) dockerAPI() *engineAPI {
	e := &engineAPI{Tracker: t, engine: docker, sockets: sockets(t.options.DockerSocket, "/run/docker.sock")}
	if t.options.DockerSocket == "" {
		e.pidFiles = []string{"/run/docker.pid", "/run/snap.docker/docker.pid"}
	}
	return e
}

func (t *Tracker) podmanAPI() *engineAPI {
	return &engineAPI{Tracker: t, engine: podman, sockets: sockets(t.options.PodmanSocket, usualPodmanSocket)}
}

// runsSince tells one run of the engine from the next.
func (e *engineAPI) runsSince() (since time.Time, runs bool) {
	for _, path := range e.pidFiles {
		if info := e.options.stat(path); info != nil {
			return info.ModTime(), true
		}
	}
	return since, e.pidFiles == nil
}

func (e *engineAPI) follow(looked func()) {
	defer looked()
	for again := e.sockets != nil; again; again = e.pause(apiInterval) {
		switch since, runs := e.runsSince(); {
		case !e.options.exists(e.sockets[0]):
			e.links.remove(e.engine, viaAPI)
		case !runs:
			e.links.set(e.engine, viaAPI, errNotRunning)
		default:
			answered := false
			err := e.listen(func() { answered = true; looked() })
			e.links.set(e.engine, viaAPI, err)
			looked()
			if answered && e.pidFiles != nil {
				e.awaitExit(since)
			} else {
				e.pause(retryInterval)
			}
		}
		looked()
	}
}

// awaitExit leaves an engine that is on its way out alone. A connection in its last moments would start it again.
func (e *engineAPI) awaitExit(since time.Time) {
	for until := time.Now().Add(dockerExitTime); time.Now().Before(until); {
		if now, _ := e.runsSince(); !now.Equal(since) || !e.pause(apiInterval) {
			return
		}
	}
}

func (t *Tracker) connect(socket string) (*client.Client, error) {
	return client.New(client.WithHost("unix://"+socket),
		client.WithDialContext(func(ctx context.Context, _, _ string) (net.Conn, error) { return t.options.dial(ctx, socket) }),
		// Left alone, it reports to the global providers of a program that embeds the agent.
		client.WithTraceProvider(tracenoop.NewTracerProvider()), client.WithTraceOptions(otelhttp.WithMeterProvider(metricnoop.NewMeterProvider())))
}

// listen lists the containers and then follows their events, until something fails.
func (e *engineAPI) listen(looked func()) error {
	api, err := e.connect(e.sockets[0])
	if err != nil {
		return err
	}
	defer api.Close()
	ctx, fail := context.WithCancelCause(e.ctx)
	defer fail(nil)
	e.links.set(e.engine, viaAPI, errors.New("it has not answered yet"))
	silence := time.AfterFunc(apiTimeout, func() { fail(fmt.Errorf("no answer in %s", apiTimeout)) })
	// The events come first, so that nothing falls between them and the list. Past ones name what came and went with no sensor.
	since := fmt.Sprint(time.Now().Add(-pastEvents).Unix())
	stream := api.Events(ctx, client.EventsListOptions{Since: since, Filters: client.Filters{}.Add("type", "container").Add("event", "create", "start", "rename", "die")})
	listed, err := time.Now(), e.list(ctx, api)
	if silence.Stop(); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	e.links.set(e.engine, viaAPI, nil)
	looked()
	for {
		select {
		case err := <-stream.Err:
			return fmt.Errorf("its events have ended: %w", err)
		case event := <-stream.Messages:
			told := named(e.engine, event.Actor.ID, event.Actor.Attributes["name"], event.Actor.Attributes["image"], nil)
			switch e.name(told.Workload); {
			case event.TimeNano < listed.UnixNano():
			case event.Action == events.ActionDie:
				e.sweep()
			case event.Action == events.ActionRename:
				e.rename(told.ID, told.Name)
			}
		}
	}
}

func (e *engineAPI) list(ctx context.Context, api *client.Client) error {
	all, err := api.ContainerList(ctx, client.ContainerListOptions{All: true})
	// The newest come first, and are the ones to keep.
	for _, c := range slices.Backward(all.Items) {
		// Docker's links give a container more names, each beneath another's.
		if own := slices.IndexFunc(c.Names, func(name string) bool { return strings.LastIndexByte(name, '/') <= 0 }); own >= 0 {
			told := named(e.engine, c.ID, c.Names[own], c.Image, nil)
			e.name(told.Workload)
			e.rename(told.ID, told.Name)
		}
	}
	return err
}

func (t *Tracker) askSocketForLabels(ctx context.Context, socket, id string) (map[string]string, error) {
	api, err := t.connect(socket)
	if err != nil {
		return nil, err
	}
	defer api.Close()
	answer, err := api.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	if err != nil || answer.Container.Config == nil {
		return nil, err
	}
	return answer.Container.Config.Labels, nil
}
