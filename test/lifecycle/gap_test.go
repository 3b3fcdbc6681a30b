package lifecycle

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/lintel/lintel/internal/control"
	"github.com/lintel/lintel/internal/export/record"
	"github.com/lintel/lintel/internal/status"
	"github.com/lintel/lintel/internal/testutil/guest"
	"github.com/lintel/lintel/sensor"
	"github.com/lintel/lintel/test/internal/rig"
)

// loop has a program read the secret until stop is called.
func loop(t *testing.T, program string) (stop func() (allowed, refused uint64)) {
	t.Helper()
	var output bytes.Buffer
	command := exec.CommandContext(t.Context(), program, "read", secret, "loop")
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Stdout, command.Stderr = &output, &output
	stdin, err := command.StdinPipe()
	if err == nil {
		err = command.Start()
	}
	if err == nil {
		// The verifier needs most of the CPU.
		err = syscall.Setpriority(syscall.PRIO_PGRP, command.Process.Pid, 10)
	}
	if err != nil {
		t.Fatal(err)
	}
	return func() (allowed, refused uint64) {
		_ = stdin.Close()
		waitErr := command.Wait()
		if _, err := fmt.Sscan(output.String(), &allowed, &refused); err != nil || waitErr != nil {
			t.Fatalf("%s: %v: %s", program, waitErr, &output)
		}
		return allowed, refused
	}
}

// footprint is what must not grow.
type footprint struct{ descriptors, maps, programs, pins int }

func measure(t *testing.T, pid int) (f footprint) {
	t.Helper()
	descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	f.descriptors = len(descriptors)
	for id, err := ebpf.MapGetNextID(0); err == nil; id, err = ebpf.MapGetNextID(id) {
		f.maps++
	}
	for id, err := ebpf.ProgramGetNextID(0); err == nil; id, err = ebpf.ProgramGetNextID(id) {
		f.programs++
	}
	f.pins = strings.Count(rig.Shell(t, "find /sys/fs/bpf"), "\n")
	return f
}

// awaitNoGrowth waits, because the kernel frees maps and programs after a grace period.
func awaitNoGrowth(t *testing.T, before footprint, pid int) {
	t.Helper()
	var now footprint
	defer func() { t.Logf("before %+v, after %+v", before, now) }()
	rig.Eventually(t, "nothing has grown", func() bool {
		now = measure(t, pid)
		// The journal opens and closes its segments as records come and go.
		return now.descriptors <= before.descriptors+2 && now.maps <= before.maps && now.programs <= before.programs && now.pins <= before.pins
	})
}

func residentKiB(t *testing.T, pid int) (size int) {
	t.Helper()
	if _, err := fmt.Sscanf(rig.Shell(t, fmt.Sprintf("grep RssAnon /proc/%d/status", pid)), "RssAnon: %d", &size); err != nil {
		t.Fatal(err)
	}
	return size
}

func TestNoGap(t *testing.T) {
	reloads, kills := 10, 2
	if guest.Soak() {
		reloads, kills = 1000, 50
	}
	const flags = withPolicy + "--persist --watch=false "
	prepare(t)
	began := time.Now()
	runs := []*rig.Process{rig.Run(t, flags)}
	startUp := time.Since(began)
	current := func() *rig.Process { return runs[len(runs)-1] }
	t.Logf("a start takes %v", startUp.Round(time.Millisecond))
	stopGranted, stopUngranted := loop(t, granted), loop(t, ungranted)

	reloadMany(t, 2)
	before := measure(t, current().PID())
	reloadMany(t, reloads/2)
	halfway := residentKiB(t, current().PID())
	reloadMany(t, reloads/2)
	end := residentKiB(t, current().PID())
	t.Logf("resident memory: %d KiB after %d reloads, %d KiB after %d", halfway, reloads/2, end, reloads)
	if guest.Soak() && end > halfway*5/4 {
		t.Error("memory has grown")
	}
	awaitNoGrowth(t, before, current().PID())

	random, duringStartUp := rand.New(rand.NewPCG(1, 2)), 0
	for kill := range kills {
		if current().Signal(syscall.SIGKILL).Exits(-1); !strings.Contains(current().Stderr(), "msg=ready") {
			duringStartUp++
		}
		wantEnforcing(t)
		t.Logf("kill %d, %v after the start", kill+1, time.Since(began).Round(time.Millisecond))
		began = time.Now()
		// Every fourth start has other map sizes, and so must load everything afresh.
		runs = append(runs, rig.Start(t, fmt.Sprintf("lintel run %s --cache-entries %d", flags, 1024<<((kill+3)/4%2))))
		if kill == kills-1 || kill%5 == 4 {
			current().Says("msg=ready")
		} else {
			time.Sleep(time.Duration(random.Float64() * random.Float64() * 1.5 * float64(startUp)))
		}
	}
	t.Logf("%d kills, %d of them during start-up", kills, duringStartUp)

	rig.Shell(t, "lintel stop", "stays in force")
	current().Exits(0)
	rig.Fails(t, "lintel status", "not running", "left its policy in the kernel")
	for failing, want := range map[string]string{
		"--policy-inline 'version: 2'":                           "unknown version",
		"--policy-inline '{version: 1, rules: {a: {files: /}}}'": "force",
		withPolicy + "--control-socket /etc/passwd":              "control socket",
	} {
		rig.Fails(t, "lintel run --cache-entries 1024 "+failing, want)
	}
	wantEnforcing(t)

	rig.Shell(t, "cp /usr/local/bin/lintel /usr/local/bin/lintel.new; mv /usr/local/bin/lintel.new /usr/local/bin/lintel")
	runs = append(runs, rig.Run(t, flags))
	awaitNoGrowth(t, before, current().PID())

	grantedAllowed, wronglyRefused := stopGranted()
	wronglyAllowed, refused := stopUngranted()
	t.Logf("%d granted and %d ungranted opens", grantedAllowed, refused)
	if wronglyAllowed+wronglyRefused > 0 || grantedAllowed == 0 || refused == 0 {
		t.Errorf("%d wrongly allowed, %d wrongly refused", wronglyAllowed, wronglyRefused)
	}
	checkBooks(t, runs, refused+uint64(kills)+1)

	current().Signal(syscall.SIGTERM).Exits(0)
	wantEnforcing(t)
	rig.Shell(t, "lintel unload", "Enforcement is removed", `"lintel.sensor.stop"`, `"lintel.policy.violation"`)
	wantVerdict(t, true, ungranted, "read", secret)
	rig.Eventually(t, "the kernel holds nothing", func() bool { left := measure(t, 0); return left.maps+left.programs == 0 })
}

// reloadMany shifts the numbers of the rule and of the program each time, so that half of each policy would be wrong.
func reloadMany(t *testing.T, count int) {
	t.Helper()
	for i := range count {
		text := policyWith()
		if (count-i)%2 == 0 {
			text = strings.Replace(text, "rules:\n", "rules:\n  decoy: {files: /srv/decoy, read: "+ungranted+"}\n", 1)
		}
		rig.Write(t, policyPath, text)
		if _, err := (control.Client{Socket: "/run/lintel/control.sock"}).Call(t.Context(), control.Reload); err != nil {
			t.Fatal(err)
		}
	}
}

// checkBooks wants each refusal counted once by the kernel, and in one record or suppressed, across all the runs.
func checkBooks(t *testing.T, runs []*rig.Process, refusals uint64) {
	t.Helper()
	var books status.Books
	rig.Eventually(t, "all is delivered", func() bool {
		books = rig.Status(t).Telemetry.Books
		return books.Queued+books.InKernel == 0
	})
	counts := map[string]uint64{}
	for _, run := range runs {
		for line := range strings.Lines(run.Stdout()) {
			var r record.Record
			if err := r.UnmarshalJSON([]byte(line)); err != nil {
				t.Fatal(err)
			}
			if event, ok := r.SensorEvent(); ok && event.Kind == sensor.Violation {
				counts[event.ID] = event.Count
			}
		}
	}
	accounted := status.Total(counts) + status.Total(books.Suppressed) + status.Total(books.Lost)
	if books.Violations != refusals || accounted != refusals {
		t.Errorf("%d refusals, but %d are accounted for, and the books say %+v", refusals, accounted, books)
	}
}
