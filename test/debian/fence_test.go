package debian

import (
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/testutil/guest"
	"github.com/lintel/lintel/test/internal/machine"
)

var fencedUnits = []string{"nginx", "redis-server"}

const exercise = `systemctl restart nginx redis-server; systemctl reload nginx
	curl -sS http://127.0.0.1/; curl -s http://127.0.0.1/missing >/dev/null; redis-cli set name fenced; redis-cli save; logrotate -f /etc/logrotate.conf`

// asUnit runs a script as root in a unit's own processes, which is more than an intruder in the service would have.
func asUnit(unit, script string) string {
	return `mkdir -p /run/systemd/system/` + unit + `.service.d
		printf '%s\n' '[Service]' 'ExecReload=' "ExecReload=+/bin/sh -ec '` + script + `'" >/run/systemd/system/` + unit + `.service.d/shell.conf
		systemctl daemon-reload; systemctl reload ` + unit + ` || { journalctl --sync; journalctl -u ` + unit + ` -n 6 -o cat; exit 1; }`
}

func TestServicesServeInsideLearntFences(t *testing.T) {
	guest.SkipUnlessSoak(t)
	m := sharedWithoutLintel(t)
	install(m)
	for _, unit := range fencedUnits {
		startLearning(m, unit, "--unit "+unit)
	}
	m.Run(exercise)
	for _, unit := range fencedUnits {
		learnt := m.Run("systemctl stop learn-" + unit + "; tee /etc/lintel/policy.d/" + unit + ".yaml </root/" + unit + ".yaml")
		if t.Log(learnt); strings.Count(learnt, "\n") > 60 || strings.Contains(learnt, "did not start") {
			t.Errorf("the fence of %s is too long, or lacks the start", unit)
		}
	}
	m.Run("echo secret >/home/user/diary; chmod -R a+rX /home/user; systemctl enable --now lintel")
	m.Run(exercise, "Welcome to nginx", "OK\nOK")
	wantNoRecords(t, m)
	for _, unit := range fencedUnits {
		m.Fails(asUnit(unit, "cat /etc/passwd"), "cat: Permission denied")
		m.Fails(asUnit(unit, "read line </home/user/diary"), "/home/user/diary: Permission denied")
		m.Fails(asUnit(unit, "echo >/etc/cron.d/"+unit), "/etc/cron.d/"+unit+": Permission denied")
	}
}

// startLearning has the policy go to /root/NAME.yaml once the unit learn-NAME is stopped.
func startLearning(m *machine.Machine, name, arguments string) {
	m.Run(strings.ReplaceAll(`systemd-run -u learn-NAME -p StandardOutput=file:/root/NAME.yaml -p StandardError=file:/root/NAME.log \
		lintel learn --for 1h `+arguments+`
		until [ -s /root/NAME.log ]; do systemctl -q is-active learn-NAME; sleep 1; done`, "NAME", name))
}

func wantNoRecords(t *testing.T, m *machine.Machine) {
	t.Helper()
	if records := m.Run("lintel events --since 1h 2>/dev/null"); records != "" {
		t.Fatalf("ordinary work was refused:\n%s", records)
	}
	if quiet := m.Run(`lintel status --json | tr -d ' \n' | grep -o '"quiet":[0-9]*'`); quiet != `"quiet":0`+"\n" {
		t.Fatalf("ordinary work was refused with no record: %s", quiet)
	}
}
