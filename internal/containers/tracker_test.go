package containers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/spec"
	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/sensor"
)

// node has real processes for containers, and a directory for the host's cgroups, in which they all share one.
type node struct {
	*testing.T
	options Options
	cgroup  string
	// Each list of containers is sent on published, and then waits for its outcome.
	published  chan []policy.Container
	outcome    chan error
	admissions *atomic.Int32
}

func newNode(t *testing.T) *node {
	// A socket's path must be short.
	root, err := os.MkdirTemp("", "node")
	n := &node{T: t, published: make(chan []policy.Container, 1), outcome: make(chan error, 1), admissions: new(atomic.Int32)}
	n.check(err)
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	own, err := os.ReadFile("/proc/self/cgroup")
	n.check(err)
	_, path, _ := strings.Cut("\n"+string(own), "\n0::")
	n.cgroup = filepath.Join(root, "sys/fs/cgroup", strings.TrimSpace(path))
	n.options = Options{HostRoot: root, RunDir: root, CRISocket: Off, NRISocket: Off, Gate: openGate{}, Wait: time.Minute, Log: slog.New(slog.DiscardHandler)}
	n.check(os.MkdirAll(n.cgroup, 0o700))
	return n
}

// openGate is the kernel of a host on which nothing waits. test/containers and test/debian have real ones.
type openGate struct{}

func (openGate) Await(ctx context.Context, _ time.Duration) []sensor.Hold { <-ctx.Done(); return nil }
func (openGate) IsLenient() bool                                          { return false }
func (openGate) Retry()                                                   {}
func (openGate) Admit(string, uint64) bool                                { return true }
func (openGate) Refuse(string, uint64) bool                               { return true }
func (openGate) SparePods(string, []uint64)                               {}
func (openGate) Forget(func(uint64) bool)                                 {}
func (openGate) Exempt(read func())                                       { read() }

func (n *node) check(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func (n *node) write(name, text string) {
	n.check(os.WriteFile(filepath.Join(n.cgroup, name), []byte(text), 0o600))
}

func (n *node) launch(name string) Announcement { return n.launchFrom("sleep", name) }

func (n *node) launchFrom(sleep, name string) Announcement {
	process := exec.CommandContext(n.Context(), sleep, "1000")
	n.check(process.Start())
	n.Cleanup(func() { _ = process.Wait() })
	members, _ := os.ReadFile(filepath.Join(n.cgroup, "cgroup.procs"))
	n.write("cgroup.procs", fmt.Sprintln(string(members), process.Process.Pid))
	n.write("cgroup.events", "populated 1")
	return Announcement{Workload: sensor.Workload{ID: "id-" + name, Name: name}, PID: process.Process.Pid}
}

// track starts a tracker under a policy that selects "web".
func (n *node) track(ctx context.Context, wantAtStart ...string) *Tracker {
	n.Helper()
	tracker := New(n.options)
	n.outcome <- nil
	n.check(tracker.Start(ctx, func(running []policy.Container, admitting bool) error {
		if admitting {
			n.admissions.Add(1)
		}
		select {
		case n.published <- running:
			return <-n.outcome
		case <-ctx.Done():
			return ctx.Err()
		}
	}))
	n.wantPublished(wantAtStart...)
	tracker.SetPolicy(&policy.Policy{Rules: []*spec.Rule{{Container: &spec.Selector{Name: "web"}}}})
	n.outcome <- nil
	n.wantPublished(wantAtStart...)
	return tracker
}

// follow starts a tracker under a policy. Each change takes effect at once, except in the containers that are unheld.
func (n *node) follow(text string, unheld Unheld) (_ *Tracker, inForce func() []policy.Container) {
	n.Helper()
	parsed, err := policy.Parse(policy.Source{Name: "test", Data: []byte("version: 1\n" + text)})
	n.check(err)
	var last atomic.Pointer[[]policy.Container]
	tracker := New(n.options)
	n.check(tracker.Start(n.Context(), func(running []policy.Container, _ bool) error {
		if last.Swap(&running) == nil || unheld == nil {
			return nil
		}
		return unheld
	}))
	tracker.SetPolicy(parsed)
	return tracker, func() []policy.Container { return *last.Load() }
}

func (n *node) await(what string, holds func() bool) {
	n.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			n.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (n *node) wantPublished(want ...string) {
	n.Helper()
	var got []string
	for _, container := range <-n.published {
		got = append(got, container.Name)
	}
	if !slices.Equal(got, want) {
		n.Fatalf("got %q, want %q", got, want)
	}
}

func TestASelectedContainerStartsOnlyOnceItsRulesHold(t *testing.T) {
	for _, outcome := range []error{nil, errors.New("no room")} {
		n := newNode(t)
		n.track(t.Context())
		web, admitted := n.launch("web"), make(chan error, 1)
		go func() { admitted <- announce(n.options.RunDir, web) }()
		var err error
		for answered := false; !answered; {
			select {
			case running := <-n.published:
				if len(running) != 1 || running[0].Cgroup == 0 || running[0].Files == nil {
					t.Errorf("%+v", running)
				}
				n.outcome <- outcome
			case err = <-admitted:
				answered = true
			}
		}
		if outcome == nil && err != nil || outcome != nil && !strings.Contains(fmt.Sprint(err), "rules in force: no room") {
			t.Errorf("the change gave %v, and the runtime got %v", outcome, err)
		}
		if got := n.admissions.Load(); got != 1 {
			t.Errorf("%d changes were said to admit a container, want 1", got)
		}
	}
}

func TestOnlyASelectedContainerIsHeldUp(t *testing.T) {
	n := newNode(t)
	tracker := n.track(t.Context())
	// The list is never answered.
	n.check(tracker.admit(t.Context(), n.launch("db")))
	n.check(tracker.admit(t.Context(), Announcement{Workload: sensor.Workload{ID: "unseen", Name: "db"}, PID: -1}))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for want, web := range map[string]Announcement{"not enough time": n.launch("web"), "process is not visible": {Workload: sensor.Workload{Name: "web"}, PID: -1}} {
		if err := tracker.admit(ended, web); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAContainerOutlastsTheSensorAndItsNameOutlastsIt(t *testing.T) {
	n := newNode(t)
	web := n.launch("web")
	if err := announce(n.options.RunDir, web); !errors.Is(err, ErrNoSensor) {
		t.Fatal(err)
	}
	// This one's pid has since passed to another process.
	n.check(remember(n.options.RunDir, "old", Announcement{Workload: sensor.Workload{ID: "old", Name: "old"}, PID: web.PID, Started: 1}))
	tracker := n.track(t.Context(), "web")
	n.write("cgroup.events", "populated 0")
	for n.outcome <- nil; len(<-n.published) > 0; {
		n.outcome <- nil
	}
	workload := sensor.Workload{ID: web.ID}
	if tracker.Describe(&workload); workload.Name != "web" || len(remembered(n.options.RunDir)) > 0 {
		t.Errorf("it is described as %+v, and %+v is stored", workload, remembered(n.options.RunDir))
	}
}

// withoutCapabilities keeps even root from looking into the processes that have some.
func (n *node) withoutCapabilities(do func()) {
	done := make(chan error)
	go func() {
		// The thread ends with the goroutine.
		runtime.LockOSThread()
		err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0])
		do()
		done <- err
	}()
	n.check(<-done)
}

func TestAContainerThatCannotBeLookedIntoIsNotTakenToHaveEnded(t *testing.T) {
	n := newNode(t)
	tracker, _ := n.follow("rules: {r: {container: {name: web}, files: [/data]}}", nil)
	ended := n.launch("web")
	n.check(unix.Kill(ended.PID, unix.SIGKILL))
	n.check(unix.Waitid(unix.P_PID, ended.PID, nil, unix.WEXITED|unix.WNOWAIT, nil))
	n.withoutCapabilities(func() {
		if err := tracker.addRunning(ended); err != nil {
			t.Errorf("one that has ended gave %v", err)
		}
	})

	// An ordinary user may not look into a program that they cannot read.
	unreadable := filepath.Join(t.TempDir(), "sleep")
	n.check(exec.Command("install", "-m", "0111", "/bin/sleep", unreadable).Run())
	n.write("cgroup.procs", "")
	web := n.launchFrom(unreadable, "web")
	n.withoutCapabilities(func() {
		for source, err := range map[string]error{"an engine": tracker.addRunning(web), "the scan": tracker.addSighted(cgroup{dir: n.cgroup})} {
			if !errors.Is(err, os.ErrPermission) {
				t.Errorf("one from %s gave %v", source, err)
			}
		}
	})
}
