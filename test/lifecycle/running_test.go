package lifecycle

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lintel/lintel/internal/testutil/dnstest"
	"github.com/lintel/lintel/test/internal/rig"
)

const listen = "127.0.0.1:9464"

func get(t *testing.T, path string) (status int, body string) {
	t.Helper()
	reply, err := http.Get("http://" + listen + path)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	if err != nil {
		t.Fatal(err)
	}
	return reply.StatusCode, string(data)
}

func awaitGauge(t *testing.T, name, value string) {
	t.Helper()
	sample := regexp.MustCompile(`(?m)^` + name + `(\{.*\})? ` + value + `$`)
	rig.Eventually(t, name+" is "+value, func() bool { _, body := get(t, "/metrics"); return sample.MatchString(body) })
}

func reloadWith(t *testing.T, rules ...string) {
	t.Helper()
	rig.Write(t, policyPath, policyWith(rules...))
	rig.Shell(t, "lintel reload", "is in force")
}

// One sensor serves all these, since loading is the slow part under emulation.
func TestRunningSensor(t *testing.T) {
	prepare(t)
	dns := dnstest.Start(t)
	systemd, err := net.ListenPacket("unixgram", t.TempDir()+"/notify")
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	t.Setenv("NOTIFY_SOCKET", systemd.LocalAddr().String())
	t.Setenv("LINTEL_POLICY", policyPath)
	t.Setenv("LINTEL_LISTEN", listen)
	t.Setenv("LINTEL_DNS_SERVERS", dns.Address.String())
	t.Setenv("LINTEL_DNS_GRACE", "1s")
	sensor := rig.Run(t, "")
	notice := make([]byte, 64)
	_ = systemd.SetDeadline(time.Now().Add(time.Minute))
	if size, _, err := systemd.ReadFrom(notice); err != nil || string(notice[:size]) != "READY=1" {
		t.Errorf("systemd was told %q, %v", notice[:size], err)
	}
	_ = systemd.Close()

	t.Run("status and events", testStatusAndEvents)
	t.Run("one sensor, for root only", testExclusive)
	t.Run("watcher", testWatcher)
	t.Run("bad policy", func(t *testing.T) { testBadPolicy(t, sensor) })
	t.Run("host changes", testHostChanges)
	t.Run("dns", func(t *testing.T) { testDNS(t, sensor, dns) })
	t.Run("canary", testCanary)

	sensor.Signal(syscall.SIGTERM).Exits(0)
	rig.Contains(t, sensor.Stdout(), `"lintel.sensor.start"`, `"lintel.policy.violation"`, `"lintel.policy.reload"`, `"lintel.sensor.stop"`)
	wantVerdict(t, true, ungranted, "read", secret)
	rig.Fails(t, "lintel status", "not running")
	rig.Shell(t, "lintel unload", "Nothing was loaded")
}

func testStatusAndEvents(t *testing.T) {
	lines := rig.Start(t, "lintel events").Says("Following")
	filtered := rig.Start(t, "lintel events --json --rule other").Says(`no rule "other"`)
	wantEnforcing(t)
	lines.Prints(secret)
	if want := `^\S+  deny +keys +/opt/ungranted\[\d+\] +read +/srv/keys/secret  \(uid 0\)\n$`; !regexp.MustCompile(want).MatchString(lines.Stdout()) {
		t.Errorf("events printed %q", lines.Stdout())
	}
	digest := strings.Fields(rig.Shell(t, "sha256sum "+policyPath))[0]
	t.Log(rig.Shell(t, "lintel status", "enforcing", digest, "hit ratio", "Latency", "keys  read     deny     1"))

	rule, file := protect(t, "other")
	reloadWith(t, rule)
	wantVerdict(t, false, ungranted, "read", file)
	filtered.Prints(file)
	if filtered.Signal(syscall.SIGINT).Exits(0); strings.Count(filtered.Stdout(), "\n") != 1 {
		t.Errorf("events --rule printed %s", filtered.Stdout())
	}
}

func testExclusive(t *testing.T) {
	rig.Fails(t, "lintel run", "running")
	rig.Fails(t, "lintel unload --control-socket /run/elsewhere", "running")
	rig.Shell(t, "grep -q ^visitor: /etc/passwd || echo visitor:x:1234:1234::/:/bin/sh >> /etc/passwd")
	const asVisitor = "su visitor -c '/usr/local/bin/lintel stop'"
	rig.Fails(t, asVisitor, "only root may use")
	rig.Shell(t, "chmod 777 /run/lintel /run/lintel/control.sock")
	rig.Fails(t, asVisitor, "only root may control")
	rig.Fails(t, "su visitor -c '/usr/local/bin/lintel run --policy "+policyPath+"'", "root")
	wantEnforcing(t)
}

func testWatcher(t *testing.T) {
	rule, file := protect(t, "halves")
	writer, err := os.Create(policyPath)
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	fmt.Fprintf(writer, "version: 1\nrules:\n  %s\n", rule)
	awaitGauge(t, "lintel_policy_stale", "1")
	wantEnforcing(t)
	fmt.Fprintf(writer, "  keys: {files: /srv/keys, read: %s}\n", granted)
	_ = writer.Close()
	awaitRefusal(t, "read", file)
	awaitGauge(t, "lintel_policy_stale", "0")

	rig.Shell(t, "rm "+policyPath)
	awaitGauge(t, "lintel_policy_stale", "1")
	wantEnforcing(t)
	for _, version := range []string{"first", "second"} {
		rule, file := protect(t, version)
		rig.Write(t, "/etc/lintel/.."+version+"/policy.yaml", policyWith(rule))
		rig.Shell(t, "cd /etc/lintel; ln -s .."+version+" ..next; mv -T ..next ..data; [ -e policy.yaml ] || ln -s ..data/policy.yaml .")
		awaitRefusal(t, "read", file)
	}
	awaitGauge(t, "lintel_policy_stale", "0")
}

func testBadPolicy(t *testing.T, sensor *rig.Process) {
	reloadWith(t)
	for rule, want := range map[string]string{
		"typo: {file: /a}": policyPath + `:4:10: unknown key "file"`,
		"all: {files: /}":  "force",
	} {
		rig.Write(t, policyPath, policyWith(rule))
		rig.Fails(t, "lintel reload", "the old policy stays in force", want)
		rig.Shell(t, "lintel status", "stale", want)
		wantEnforcing(t)
	}
	rig.Fails(t, "rm "+policyPath+"; mkfifo "+policyPath+"; lintel reload", "cannot be read again")
	sensor.Prints("unknown key")
	awaitGauge(t, "lintel_policy_stale", "1")
	rig.Write(t, policyPath, policyWith())
	awaitGauge(t, "lintel_policy_stale", "0")
}

func testHostChanges(t *testing.T) {
	rig.Shell(t, "mkdir -p /srv/keys.d/volume /srv/homes")
	reloadWith(t, "volumes: {files: /srv/keys.d, write: /bin/busybox}", "homes: {files: /srv/homes/*/.ssh, write: /bin/busybox}")
	rig.Shell(t, "mount -t tmpfs none /srv/keys.d/volume; touch /srv/keys.d/volume/file")
	awaitRefusal(t, "read", "/srv/keys.d/volume/file")
	rig.Shell(t, "mkdir -p /srv/homes/new/.ssh; touch /srv/homes/new/.ssh/id")
	awaitRefusal(t, "read", "/srv/homes/new/.ssh/id")
	reloadWith(t)
	rig.Shell(t, "umount /srv/keys.d/volume")
}

func testDNS(t *testing.T, sensor *rig.Process, dns *dnstest.Server) {
	const first, second = "127.0.0.2:7000", "127.0.0.3:7000"
	for _, address := range []string{first, second} {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		wantVerdict(t, true, ungranted, "connect", address)
	}
	dns.Set(t, "kms.test 1 A 127.0.0.2")
	rig.Write(t, policyPath, policyWith("resolver: {addresses: [kms.test, '"+dns.Address.String()+"']}"))
	rig.Fails(t, "lintel reload", "would stop Lintel itself from working")
	reloadWith(t, "kms: {addresses: 'kms.test:7000', connect: "+granted+"}")
	wantVerdict(t, false, ungranted, "connect", first)
	wantVerdict(t, true, granted, "connect", first)
	wantVerdict(t, true, ungranted, "connect", second)

	dns.Set(t, "kms.test 1 A 127.0.0.3")
	awaitRefusal(t, "connect", second)
	rig.Eventually(t, "the old address has had its grace", func() bool { return allowed(t, ungranted, "connect", first) })

	dns.Set(t)
	sensor.Prints("kms.test does not resolve")
	rig.Shell(t, "lintel status", "unresolved: kms.test", "SERVFAIL")
	wantVerdict(t, false, ungranted, "connect", second)
	reloadWith(t)
}

func testCanary(t *testing.T) {
	awaitHealth := func(want int) {
		for _, path := range []string{"/healthz", "/readyz"} {
			rig.Eventually(t, fmt.Sprint(path, " gives ", want), func() bool { status, _ := get(t, path); return status == want })
		}
	}
	awaitHealth(http.StatusOK)
	if err := os.WriteFile("/proc/sys/kernel/ftrace_enabled", []byte("0"), 0); errors.Is(err, syscall.EOPNOTSUPP) {
		t.Skip("from Linux 7.3 ftrace cannot be turned off")
	} else if err != nil {
		t.Fatal(err)
	}
	began := time.Now()
	awaitHealth(http.StatusServiceUnavailable)
	t.Logf("the canary showed it after %s", time.Since(began))
	awaitGauge(t, "lintel_enforcing", "0")
	rig.Fails(t, "lintel status", "NOT ENFORCING")
	rig.Fails(t, "lintel doctor", "ftrace_enabled")
	rig.Shell(t, "echo 1 > /proc/sys/kernel/ftrace_enabled")
	awaitHealth(http.StatusOK)
	rig.Shell(t, "lintel doctor", "can enforce")
	wantEnforcing(t)
}

func TestAuditWithAccessRecords(t *testing.T) {
	prepare(t)
	rig.Write(t, policyPath, policyWith("all: {files: /}"))
	rig.Fails(t, "lintel run "+withPolicy, "force")
	rig.Shell(t, "lintel unload", "Nothing was loaded")

	rig.Write(t, policyPath, "action: kill\n"+policyWith())
	sensor := rig.Run(t, withPolicy+"--audit --record-opens --record-execs --record-arguments --watch=false")
	wantVerdict(t, true, ungranted, "read", secret)
	wantVerdict(t, true, ungranted, "read", "/etc/passwd")
	for _, want := range []string{
		`"lintel.policy.violation".*"audit"`,
		`"lintel.access".*"/etc/passwd".*"/opt/ungranted","read"`,
		`"lintel.access".*"run".*"/opt/ungranted"`,
	} {
		rig.Eventually(t, "a record matches "+want, func() bool { return regexp.MustCompile(want).MatchString(sensor.Stdout()) })
	}

	rig.Write(t, policyPath, policyWith("second: {files: /srv/second}"))
	rig.Eventually(t, "the policy is stale", func() bool { return rig.Status(t).Policy.Stale != "" })
	sensor.Signal(syscall.SIGHUP).Says("cause=signal")
	if policy := rig.Status(t).Policy; policy.Rules != 2 || policy.Stale != "" {
		t.Errorf("after SIGHUP: %+v", policy)
	}
	rig.Shell(t, "lintel stop", "Nothing is enforced")
	sensor.Exits(0)
}
