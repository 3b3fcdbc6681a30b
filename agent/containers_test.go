package agent

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/containers"
	"github.com/lintel/lintel/internal/settings"
	"github.com/lintel/lintel/internal/status"
	"github.com/lintel/lintel/policy"
)

func (rigTracker) Status() status.Containers { return status.Containers{} }

func TestTheTrackerLearnsWhereARuleCannotHold(t *testing.T) {
	r := newRig(t)
	r.write("policy.yaml", "{version: 1, rules: {host: {files: /srv/two}, db: {container: {name: db}, files: /srv/two}, web: {container: {name: web}, files: /srv/one}, twin: {container: {name: w*}, files: /srv/one}}}")
	update := r.start().state().update
	// The runtime may ask again after the first change has been made.
	for range 2 {
		err := update([]policy.Container{{ID: "1", Name: "web", Files: r.files("/")}, {ID: "2", Name: "db", Files: r.files("/")}}, true)
		if unheld, _ := errors.AsType[containers.Unheld](err); len(unheld) != 1 || !strings.Contains(unheld["1"].Error(), `rule "web" (`) {
			t.Fatalf("got %#v", err)
		}
	}
	if len(r.state().onHost.Containers) != 2 || r.status().Policy.Lagging != "" {
		t.Errorf("the change is not in force: %+v", r.status())
	}
}

func TestOnlyASelectedContainerCostsARecompile(t *testing.T) {
	r := newRig(t)
	r.write("policy.yaml", selectingPolicy)
	update := r.start().state().update
	web, other := policy.Container{ID: "1", Name: "web", Files: r.files("/")}, policy.Container{ID: "2", Files: r.files("/")}
	again, named := web, other
	again.Files, named.Name = r.files("/"), "web"
	for _, step := range []struct {
		what       string
		running    []policy.Container
		admitting  bool
		recompiles int
	}{
		{"another starts", []policy.Container{other}, false, 0},
		{"a selected one is found", []policy.Container{web, other}, false, 1},
		{"the other ends", []policy.Container{web}, false, 0},
		{"the selected one asks to start", []policy.Container{web}, true, 1},
		{"it runs again", []policy.Container{again, other}, false, 1},
		{"the other gets a name that is selected", []policy.Container{again, named}, false, 1},
		{"both end", nil, false, 1},
	} {
		before := r.count("recompile")
		if r.check(update(step.running, step.admitting)); r.count("recompile")-before != step.recompiles {
			t.Errorf("%s: %d recompiles, want %d", step.what, r.count("recompile")-before, step.recompiles)
		}
	}
}

// settingsSpy notes the settings with which containers are followed.
type settingsSpy struct {
	*rig
	seen *settings.Settings
}

func (s settingsSpy) trackContainers(given settings.Settings, k kernel, log *slog.Logger) tracker {
	*s.seen = given
	return s.rig.trackContainers(given, k, log)
}

func TestARestartCannotTakeContainersOutOfTheLock(t *testing.T) {
	r := newRig(t)
	r.signer("owner")
	r.values["lock_key"] = r.path("owner.pub")
	r.start().Stop()
	r.check(r.Wait())

	r.values["host_root"], r.values["audit"] = r.dir, "true"
	for _, socket := range []string{"cri_socket", "nri_socket", "docker_socket", "podman_socket"} {
		r.values[socket] = "off"
	}
	var seen settings.Settings
	given, err := ParseSettings(r.values)
	r.check(err)
	again, err := start(t.Context(), Options{Settings: given, Stdout: &r.records}, settingsSpy{r, &seen}, r.timing)
	r.check(err)
	again.Stop()
	if r.check(again.Wait()); seen.HostRoot != "/" || seen.Audit || seen.CRISocket+seen.NRISocket+seen.DockerSocket+seen.PodmanSocket != "" {
		t.Errorf("containers are followed with %+v", seen)
	}
}
