package lintelreceiver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/receiver"

	"github.com/lintel/lintel/agent"
	"github.com/lintel/lintel/telemetry"
)

// runningAgent is an *agent.Agent, but for tests that have no kernel.
type runningAgent interface {
	Stop()
	Wait() error
}

type startFunc func(context.Context, agent.Options) (runningAgent, error)

// sharedReceiver is one sensor. The Collector starts it, and shuts it down, once for each signal.
type sharedReceiver struct {
	start     startFunc
	options   agent.Options
	exporters *telemetry.Exporters
	pipelines *pipelines
	forget    func()
	signals   int

	// hosts has one for each signal that has started, since each has a status of its own.
	hosts     []component.Host
	unhealthy atomic.Bool

	agent    runningAgent
	stopping sync.Once
	// stopAsked is closed by Shutdown, and stopped once the agent has stopped and stopErr is set.
	stopAsked, stopped chan struct{}
	stopErr            error
}

func newSharedReceiver(set receiver.Settings, config *Config, start startFunc, forget func()) (*sharedReceiver, error) {
	settings, err := config.settings()
	if err != nil {
		return nil, err
	}
	r := &sharedReceiver{start: start, forget: forget, stopAsked: make(chan struct{}), stopped: make(chan struct{})}
	if r.pipelines, err = newPipelines(set); err != nil {
		return nil, err
	}
	log := newLog(set.Logger)
	r.exporters = &telemetry.Exporters{
		Name: "the Collector's pipeline", MetricInterval: config.interval(log), OnResource: r.pipelines.setResource,
	}
	r.options = agent.Options{
		Settings: settings, Version: lintelVersion(), Exporters: r.exporters, Embedded: true, Log: log, OnHealth: r.reportHealth,
	}
	return r, nil
}

// Start puts the policy in force with the last signal, since only then are all the pipelines sure to be running.
func (r *sharedReceiver) Start(ctx context.Context, host component.Host) error {
	if r.hosts = append(r.hosts, host); len(r.hosts) != r.signals {
		return nil
	}
	started, err := r.start(ctx, r.options)
	if err != nil {
		return err
	}
	r.agent = started
	go r.awaitStop()
	return nil
}

var errStoppedByCommand = errors.New(`"lintel stop" or "lintel unload" asked for it`)

func (r *sharedReceiver) awaitStop() {
	defer close(r.stopped)
	err := r.agent.Wait()
	select {
	case <-r.stopAsked:
		r.stopErr = err
	default:
		// It is not fatal: the Collector's other pipelines are none of the sensor's business.
		err = fmt.Errorf("the sensor has stopped until the Collector restarts or reloads: %w", cmp.Or(err, errStoppedByCommand))
		r.options.Log.Error(err.Error())
		r.report(componentstatus.NewPermanentErrorEvent(err))
	}
}

// Shutdown stops the sensor with the first signal, while all the pipelines can still take its last words.
func (r *sharedReceiver) Shutdown(ctx context.Context) (err error) {
	r.stopping.Do(func() {
		r.forget()
		if close(r.stopAsked); r.agent == nil {
			return
		}
		r.agent.Stop()
		select {
		case <-r.stopped:
			err = r.stopErr
		case <-ctx.Done():
			err = fmt.Errorf("waiting for the sensor to stop: %w", ctx.Err())
		}
	})
	return err
}

// reportHealth passes on only changes. The Collector itself reports the start and the shutdown.
func (r *sharedReceiver) reportHealth(health agent.Health, problem error) {
	switch {
	case health == agent.NotEnforcing && !r.unhealthy.Swap(true):
		r.report(componentstatus.NewRecoverableErrorEvent(fmt.Errorf("the policy is not being enforced: %w", problem)))
	case health == agent.Enforcing && r.unhealthy.Swap(false):
		r.report(componentstatus.NewEvent(componentstatus.StatusOK))
	}
}

func (r *sharedReceiver) report(event *componentstatus.Event) {
	for _, host := range r.hosts {
		componentstatus.ReportStatus(host, event)
	}
}

// lintelVersion is that of the module, and not the Collector's.
func lintelVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == "github.com/lintel/lintel" {
				return cmp.Or(module.Replace, module).Version
			}
		}
	}
	return ""
}
