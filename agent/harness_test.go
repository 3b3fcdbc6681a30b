package agent

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lintel/lintel/internal/containers"
	"github.com/lintel/lintel/internal/control"
	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/grants"
	"github.com/lintel/lintel/internal/host"
	"github.com/lintel/lintel/internal/settings"
	"github.com/lintel/lintel/internal/signing"
	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/internal/testutil/transcript"
	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/sensor"
)

// The tests export nowhere, whatever the developer's environment says.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			_ = os.Unsetenv(name)
		}
	}
	// Several tests do nothing but wait out a deadline.
	_ = flag.Set("test.parallel", "16")
	os.Exit(m.Run())
}

var errInjected = errors.New("injected fault")

// rig stands in for the kernel and the container runtimes, so that each step can be made to fail or hang.
// The compiler, the policy's files, DNS, the control socket and telemetry are real.
type rig struct {
	*testing.T
	*Agent
	dir          string
	options      Options
	values       map[string]string
	timing       timing
	records, log transcript.Buffer

	events      chan []sensor.Event
	extraMounts atomic.Int32

	mutex  sync.Mutex
	faults map[string]func() error
	calls  []string
	seen   rigState
}

// rigState is what the agent has done to the machine.
type rigState struct {
	opened           sensor.Options
	staged, inForce  *policy.Policy
	tracked          *policy.Policy
	stagedOn, onHost policy.Host
	stagedNote, note []byte
	health           []Health
	update           containers.Update
	uses             []grants.Use

	// The boot's clock moves only when a test says so. relaxedUntil is by that clock, and is never changed in place.
	bootID       string
	uptime       time.Duration
	relaxedUntil map[string]time.Duration
}

const (
	onePolicy = "{version: 1, rules: {one: {files: /srv/one}}}"
	twoPolicy = "{version: 1, rules: {one: {files: /srv/one}, two: {files: /srv/two}}}"
)

func newRig(t *testing.T) *rig {
	t.Parallel()
	return newSerialRig(t)
}

func newSerialRig(t *testing.T) *rig {
	// A socket's path must be short.
	dir, err := os.MkdirTemp("", "agent")
	r := &rig{T: t, dir: dir, faults: map[string]func() error{}, events: make(chan []sensor.Event)}
	r.check(err)
	r.seen.bootID = "first"
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	const often = 10 * time.Millisecond
	r.timing = timing{
		canary: often, host: often, policy: often, names: often, relaxation: often, uses: often, runs: often,
		step: time.Minute, resolve: time.Minute, writer: time.Minute, record: time.Minute, flush: time.Minute, lastReply: time.Second,
	}
	r.values = map[string]string{"policy": r.path("policy.yaml"), "state_dir": r.path("state"), "control_socket": r.path("socket"), "watch": "false", "exec": "false"}
	r.options = Options{Stdout: &r.records, Log: slog.New(slog.NewTextHandler(&r.log, nil)), OnHealth: func(h Health, _ error) {
		r.change(func(s *rigState) { s.health = slices.Compact(append(s.health, h)) })
	}}
	r.write("policy.yaml", onePolicy)
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) write(name, text string) {
	r.Helper()
	r.check(errors.Join(os.WriteFile(r.path("draft"), []byte(text), 0o600), os.Rename(r.path("draft"), r.path(name))))
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("%v\n%s", err, &r.log)
	}
}

func (r *rig) wantError(err error, part string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		r.Fatalf("got %v, want an error with %q", err, part)
	}
}

func (r *rig) tryStart() (err error) {
	r.options.Settings, err = ParseSettings(r.values)
	r.check(err)
	started, err := start(r.Context(), r.options, r, r.timing)
	if r.Agent = started; err == nil {
		r.Cleanup(func() { started.Stop(); _ = started.Wait() })
	}
	return err
}

func (r *rig) start() *rig {
	r.Helper()
	r.check(r.tryStart())
	return r
}

func (r *rig) call(command control.Command, sign signing.Signer) (control.Reply, error) {
	return control.Client{Socket: r.path("socket"), Sign: sign}.Call(r.Context(), command)
}

func (r *rig) status() *control.Status {
	r.Helper()
	reply, err := r.call(control.GetStatus, nil)
	r.check(err)
	return reply.Status
}

func (r *rig) await(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting until %s\n%s", what, &r.log)
		}
	}
}

// recordsWith returns the records on stdout that have these values.
func (r *rig) recordsWith(want map[string]any) (found []map[string]any) {
	for line := range strings.Lines(r.records.String()) {
		var record map[string]any
		r.check(json.Unmarshal([]byte(line), &record))
		if slices.IndexFunc(slices.Collect(maps.Keys(want)), func(key string) bool { return record[key] != want[key] }) < 0 {
			found = append(found, record)
		}
	}
	return found
}

func (r *rig) awaitRecord(want map[string]any) {
	r.Helper()
	r.await("there is such a record", func() bool { return len(r.recordsWith(want)) > 0 })
}

func (r *rig) change(do func(*rigState)) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	do(&r.seen)
}

func (r *rig) state() (now rigState) {
	r.change(func(s *rigState) { now = *s })
	return now
}

func (r *rig) wantRules(count int) {
	r.Helper()
	if inForce := r.state().inForce; inForce == nil || len(inForce.Rules) != count {
		r.Fatalf("the policy in force is %+v, want one with %d rules", inForce, count)
	}
}

// on has a step call fault first, and fail with its error. A nil fault mends the step.
func (r *rig) on(step string, fault func() error) {
	r.change(func(*rigState) { r.faults[step] = fault })
}

func (r *rig) fail(step string) { r.on(step, func() error { return errInjected }) }

// hang holds a step up until the returned function is called, or the test ends.
func (r *rig) hang(step string) (release func()) {
	released := make(chan struct{})
	r.on(step, func() error { <-released; return nil })
	release = sync.OnceFunc(func() { close(released) })
	r.Cleanup(release)
	return release
}

func (r *rig) count(step string) (times int) {
	r.change(func(*rigState) {
		times = len(slices.DeleteFunc(slices.Clone(r.calls), func(call string) bool { return call != step }))
	})
	return times
}

func (r *rig) step(name string, do func(*rigState)) error {
	var fault func() error
	r.change(func(*rigState) { r.calls, fault = append(r.calls, name), r.faults[name] })
	if fault != nil {
		if err := fault(); err != nil {
			return err
		}
	}
	if do != nil {
		r.change(do)
	}
	return nil
}

func (r *rig) note(string) ([]byte, error) {
	err := r.step("note", nil)
	if note := r.state().note; note != nil || err != nil {
		return note, err
	}
	return nil, fs.ErrNotExist
}

func (r *rig) openKernel(options sensor.Options) (kernel, error) {
	if err := r.step("open", func(s *rigState) { s.opened = options }); err != nil {
		return nil, err
	}
	return rigKernel{r}, nil
}

func (r *rig) files(root string) policy.View { return rigFiles{host.New(root), r} }

func (r *rig) watchMounts(ctx context.Context, _ string, interval time.Duration, _ *slog.Logger, changed func() bool) {
	every(ctx, interval, func() { changed() })
}

func (r *rig) soleExecutable(settings.Settings) (string, error) { return r.path("lintel"), nil }

func (r *rig) canHold() bool { return true }

func (r *rig) trackContainers(settings.Settings, kernel, *slog.Logger) tracker { return rigTracker{r} }

// rigFiles is a host with one filesystem, and as many more as the test has mounted.
type rigFiles struct {
	policy.View
	rig *rig
}

func (f rigFiles) Mounts() ([]filetree.Mount, error) {
	mounts := []filetree.Mount{{ID: 1, Device: filetree.Device{Major: 8}, Type: "ext4", Root: "/", Point: "/"}}
	for i := range f.rig.extraMounts.Load() {
		mounts = append(mounts, filetree.Mount{ID: int(i) + 2, Parent: 1, Device: filetree.Device{Minor: uint32(i) + 1}, Type: "tmpfs", Root: "/", Point: "/srv/one/mounted"})
	}
	return mounts, f.rig.step("mounts", nil)
}

type rigKernel struct{ *rig }

func (k rigKernel) compile(step string, p *policy.Policy, onHost policy.Host, options policy.CompileOptions) (*policy.Compiled, error) {
	if err := k.step(step, nil); err != nil {
		return nil, err
	}
	compiled, err := policy.Compile(p, onHost, options)
	k.change(func(s *rigState) { s.staged, s.stagedOn = p, onHost })
	return compiled, err
}

func (k rigKernel) Compile(p *policy.Policy, onHost policy.Host, options policy.CompileOptions) (*policy.Compiled, error) {
	return k.compile("compile", p, onHost, options)
}

func (k rigKernel) Follow(onHost policy.Host) (*policy.Compiled, error) {
	return k.compile("recompile", k.state().inForce, onHost, policy.CompileOptions{})
}

func (k rigKernel) SetNote(note []byte) { k.change(func(s *rigState) { s.stagedNote = note }) }

func (k rigKernel) Publish(*policy.Compiled) (<-chan struct{}, error) {
	cleared := make(chan struct{})
	close(cleared)
	return cleared, k.step("apply", func(s *rigState) { s.inForce, s.onHost, s.note = s.staged, s.stagedOn, s.stagedNote })
}

func (k rigKernel) Read(ctx context.Context, deliver func([]sensor.Event) error) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case events := <-k.events:
			if err := errors.Join(k.step("read", nil), deliver(events)); err != nil {
				return err
			}
		}
	}
}

func (r *rig) boot() (string, time.Duration) {
	now := r.state()
	return now.bootID, now.uptime
}

func (k rigKernel) Relax(d time.Duration, rule string) error {
	if d > 0 && rule != "" && !k.hasRule(rule) {
		return fmt.Errorf("no rule %q", rule)
	}
	return k.step("relax", func(s *rigState) {
		deadlines := map[string]time.Duration{}
		if d > 0 || rule != "" {
			maps.Copy(deadlines, s.relaxedUntil)
		}
		deadlines[rule], s.relaxedUntil = s.uptime+d, deadlines
	})
}

func (k rigKernel) hasRule(name string) bool {
	inForce := k.state().inForce
	return inForce == nil || slices.ContainsFunc(inForce.Rules, func(rule *spec.Rule) bool { return rule.Name == name })
}

func (k rigKernel) Relaxations() (list []sensor.Relaxation) {
	now := k.state()
	for _, rule := range slices.Sorted(maps.Keys(now.relaxedUntil)) {
		relaxation := sensor.Relaxation{Rule: rule, Remaining: now.relaxedUntil[rule] - now.uptime}
		if rule != "" && !k.hasRule(rule) {
			relaxation.Rule = formerRule(rule)
		}
		if relaxation.Remaining > 0 {
			list = append(list, relaxation)
		}
	}
	return list
}

func (k rigKernel) TakeUses(keep func([]grants.Use, bool) error) error {
	var uses []grants.Use
	k.change(func(s *rigState) { uses, s.uses = s.uses, nil })
	return keep(uses, true)
}

func (k rigKernel) LiveRuns() (map[string]bool, error) { return nil, nil }
func (k rigKernel) OmittedEvents() (uint64, error)     { return 0, nil }
func (k rigKernel) Flush(context.Context)              {}
func (k rigKernel) Verify() error                      { return k.step("verify", nil) }
func (k rigKernel) Stats() (sensor.Stats, error)       { return sensor.Stats{}, k.step("stats", nil) }
func (k rigKernel) Gate() *sensor.Gate                 { return nil }
func (k rigKernel) Warnings() []string                 { return nil }
func (k rigKernel) Close() error                       { return k.step("close", nil) }
func (k rigKernel) Detach() error {
	return k.step("detach", func(s *rigState) { s.inForce, s.note, s.relaxedUntil = nil, nil, nil })
}

type rigTracker struct{ *rig }

func (t rigTracker) Start(_ context.Context, update containers.Update) error {
	return errors.Join(t.step("containers", func(s *rigState) { s.update = update }), update(nil, false))
}

func (t rigTracker) SetPolicy(p *policy.Policy) {
	_ = t.step("set policy", func(s *rigState) { s.tracked = p })
}

func (rigTracker) CatchUp() {}

func (t rigTracker) Describe(w *sensor.Workload) { w.Name = "named " + w.ID }
