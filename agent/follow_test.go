package agent

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lintel/lintel/internal/testutil/dnstest"
	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/sensor"
)

func TestAChangeOfTheHostIsTriedUntilItIsFollowed(t *testing.T) {
	for _, step := range []string{"recompile", "apply"} {
		t.Run(step, func(t *testing.T) {
			r, told := newRig(t), atomic.Int32{}
			r.options.OnRecompile = func() { told.Add(1) }
			r.start()
			r.await("the host has been looked at", func() bool { return r.count("mounts") > 3 })
			if r.count("recompile") != 0 {
				t.Error("it recompiles for a host that has not changed")
			}
			r.fail(step)
			r.extraMounts.Add(1)
			r.await("it has tried again", func() bool { return r.count("recompile") > 3 })
			if status := r.status(); !status.Enforcing || status.Policy.Lagging != "injected fault" || status.Policy.Stale != "" {
				t.Errorf("%+v", status)
			}
			r.on(step, nil)
			r.await("it has caught up", func() bool { return r.status().Policy.Lagging == "" })
			r.Stop()
			r.check(r.Wait())
			if told.Load() < 4 {
				t.Errorf("OnRecompile was called %d times", told.Load())
			}
			if reports := r.recordsWith(map[string]any{"lintel.cause": "host", "severity": "ERROR"}); len(reports) != 1 {
				t.Errorf("the failure has these records: %v", reports)
			}
		})
	}
}

func TestAHostThatHangsShows(t *testing.T) {
	r := newRig(t)
	r.timing.step = shortStep
	release := r.start().hang("mounts")
	r.await("it shows", func() bool { return strings.Contains(r.status().Policy.Lagging, "it is stuck") })
	release()
	r.await("it has caught up", func() bool { return r.status().Policy.Lagging == "" })
}

const selectingPolicy = "{version: 1, rules: {one: {container: {name: web}, files: /srv/one}}}"

func TestContainersAreAnsweredOnceTheirRulesHold(t *testing.T) {
	r := newRig(t).start()
	update, web := r.state().update, []policy.Container{{ID: "1", Name: "web", Files: r.files("/")}}
	if r.check(update(web, false)); r.count("recompile") != 0 {
		t.Error("it recompiles a policy that selects no container")
	}
	r.write("policy.yaml", selectingPolicy)
	if r.check(r.Reload()); len(r.state().onHost.Containers) != 1 {
		t.Error("the new policy was compiled without the container that was running")
	}
	if r.check(update(nil, false)); len(r.state().onHost.Containers) != 0 {
		t.Error("the answer came before the change")
	}
	r.fail("apply")
	r.wantError(update(web, false), "injected")

	r.events <- []sensor.Event{{Kind: sensor.Violation, ID: "e", Count: 1, Process: sensor.Process{Workload: sensor.Workload{ID: "1"}}}}
	r.awaitRecord(map[string]any{"event": "lintel.policy.violation", "container.name": "named 1"})
}

func TestAContainerThatStartsDuringAReloadIsNotMissed(t *testing.T) {
	r := newRig(t).start()
	release := r.hang("apply")
	r.write("policy.yaml", selectingPolicy)
	go func() { _ = r.Reload() }()
	r.await("the reload is being applied", func() bool { return r.count("apply") == 2 })
	changed := containersChanged{[]policy.Container{{ID: "1", Name: "web", Files: r.files("/")}}, false, newAnswer()}
	r.loop.send(changed)
	release()
	if r.check(<-changed.applied); len(r.state().onHost.Containers) != 1 {
		t.Error("the container has no rules")
	}
}

func TestNamesAreFollowedAndOutlastAnOutage(t *testing.T) {
	r := newRig(t)
	server := dnstest.Start(t)
	server.Set(t, "kms.test 1 A 192.0.2.1")
	r.values["dns.servers"], r.values["dns.grace"], r.values["persist"] = server.Address.String(), "0s", "true"
	r.write("policy.yaml", "{version: 1, rules: {kms: {addresses: kms.test}}}")
	answers := func() string { return fmt.Sprint(r.state().onHost.Names["kms.test"]) }
	if r.start(); answers() != "[192.0.2.1]" {
		t.Errorf("it started with %s", answers())
	}
	server.Set(t, "kms.test 1 A 192.0.2.2")
	r.await("the new answer holds", func() bool { return answers() == "[192.0.2.2]" })
	server.Set(t)
	r.awaitRecord(map[string]any{"lintel.cause": "dns", "error.type": "resolve"})
	r.Stop()
	r.check(r.Wait())
	r.start().await("the name is seen to fail", func() bool { return strings.Contains(r.status().Unresolved["kms.test"], "SERVFAIL") })
	if answers() != "[192.0.2.2]" {
		t.Errorf("after a restart the answers are %s", answers())
	}
	r.write("policy.yaml", "{version: 1, rules: {kms: {addresses: [kms.test, '"+server.Address.String()+"']}}}")
	r.wantError(r.Reload(), "would stop Lintel itself from working")
}

func (r *rig) probe(path string) int {
	reply := httptest.NewRecorder()
	r.loop.web.server.Handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
	return reply.Code
}

func TestHealthFollowsTheCanary(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*rig){"fails": func(r *rig) { r.fail("verify") }, "hangs": func(r *rig) { r.hang("verify") }} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.timing.step = shortStep
			spoil(r.start())
			r.await("it is unhealthy", func() bool { return r.probe("/healthz") == http.StatusServiceUnavailable })
			if now := r.loop.published.Load(); now.problem == nil || r.probe("/readyz") != http.StatusServiceUnavailable {
				t.Errorf("%+v", now)
			}
			r.on("verify", nil)
			if status := r.status(); !status.Enforcing || !status.Telemetry.Enforcing || r.probe("/readyz") != http.StatusOK {
				t.Errorf("%+v", status)
			}
			if health := r.state().health; !slices.Equal(health, []Health{Enforcing, NotEnforcing, Enforcing}) {
				t.Errorf("the program was told %v", health)
			}
		})
	}
}

func TestAFailureToPinIsNotAFailureToEnforce(t *testing.T) {
	r := newRig(t).start()
	r.on("verify", func() error { return fmt.Errorf("%w: read-only file system", sensor.ErrNotPinned) })
	if status := r.status(); !status.Enforcing || !strings.Contains(fmt.Sprint(status.Warnings), "would end with this process: read-only") {
		t.Errorf("%+v", status)
	}
	if health := r.state().health; r.probe("/healthz") != http.StatusOK || !slices.Equal(health, []Health{Enforcing}) {
		t.Errorf("the watchdog was told %v", health)
	}
	if r.on("verify", nil); r.status().Warnings != nil {
		t.Error("the warning stays")
	}
}
