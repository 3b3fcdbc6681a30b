package debian

import (
	"testing"

	"github.com/lintel/lintel/internal/export/catalog"
	"github.com/lintel/lintel/internal/testutil/guest"
	"github.com/lintel/lintel/test/internal/machine"
)

const hostPolicy = `version: 1
programs:
  resolver: {exe: /usr/bin/getent, only_connects: ["127.0.0.2:80", "127.0.0.3:80"]}
  job: {script: /srv/k/job.sh}
  tac: {exe: /usr/bin/tac}
action: kill
rules:
  keys: {files: [/srv/k, /srv/k/*/deep], read: [/usr/bin/head, job, tac], action: deny}
harden: {fileless_exec: deny}
`

// wantNoViolation runs a script, and wants the exact count of violations to stay as it is.
func wantNoViolation(m *machine.Machine, script string, want ...string) {
	m.Run(`count() { lintel status --json | tr -d ' \n' | grep -o '"violations":\[[^]]*\]'; }
		before=$(count)
		`+script+`
		[ "$(count)" = "$before" ] || { lintel events --since 5m; exit 1; }`, want...)
}

// prepareHost comes before the policy, under which nobody could make these.
func prepareHost(m *machine.Machine) {
	m.Run(`mkdir -p /srv/k/vol /srv/k/auto /tmp/disk; echo secret >/tmp/disk/a; mke2fs -qt ext4 -d /tmp/disk /disk.img 4M
		printf '#!/bin/sh\n' >/srv/k/job.sh; mount -t tmpfs tmpfs /srv/k/vol
		echo '/disk.img /srv/k/auto ext4 loop,noauto,x-systemd.automount' >>/etc/fstab
		systemctl daemon-reload; systemctl start srv-k-auto.automount`)
	m.Undo("systemctl stop srv-k-auto.automount srv-k-auto.mount; sed -i /srv.k.auto/d /etc/fstab; rm -r /srv/k")
}

// staysClosedAndHarmless leaves the service running, with keysPolicy.
func staysClosedAndHarmless(t *testing.T, m *machine.Machine, collector machine.Collector) {
	m.Write(policyFile, hostPolicy)
	m.Run("systemctl reload lintel")
	for name, test := range map[string]func(*machine.Machine){
		"mounts are judged while the sensor is stopped": judgesMountsWhileStopped,
		"sandboxed units have their grants":             grantsSandboxedUnits,
		"its own commands cause no violation":           causesNoViolation,
	} {
		t.Run(name, func(t *testing.T) { test(m.In(t)) })
	}
	t.Run("stock tools work", func(t *testing.T) { letsStockToolsWork(m.In(t)) })
	t.Run("a boot with a broken policy leaves no gap", func(t *testing.T) {
		guest.SkipUnlessSoak(t)
		bootsClosed(t, m.In(t), collector)
	})
	m.Write(policyFile, keysPolicy)
	m.Run("systemctl restart lintel")
}

func judgesMountsWhileStopped(m *machine.Machine) {
	m.Run("systemctl kill -s STOP lintel; umount /srv/k/vol; mount /disk.img /srv/k/vol")
	defer m.Run("systemctl kill -s CONT lintel")
	m.Fails("cat /srv/k/vol/a", "Permission denied")
	m.Run("head /srv/k/vol/a; umount /srv/k/vol", "secret")
	m.Fails("cat /srv/k/auto/a", "Permission denied")
	m.Run("findmnt -t ext4 /srv/k/auto; head /srv/k/auto/a", "secret")
}

func grantsSandboxedUnits(m *machine.Machine) {
	m.Write("/etc/systemd/system/key.socket", "[Socket]\nListenStream=127.0.0.1:7000\nAccept=yes\n")
	m.Write("/etc/systemd/system/key@.service", "[Service]\nExecStart=/usr/bin/head /srv/k/a\nStandardInput=socket\nDynamicUser=yes\nPrivateUsers=yes\n")
	for _, property := range []string{"PrivateUsers=yes", "DynamicUser=yes"} {
		wantNoViolation(m, "systemd-run -qP --wait -p "+property+" /usr/bin/head /srv/k/a", "secret")
	}
	wantNoViolation(m, "systemctl daemon-reload; systemctl start key.socket; bash -c 'cat </dev/tcp/127.0.0.1/7000'", "secret")
	m.Fails("setpriv --reuid user unshare -r head /srv/k/a", "Permission denied")
	m.Run(`mkfifo /tmp/never; systemd-run -q --service-type=exec -u slow -E LD_LIBRARY_PATH=/opt /usr/bin/tac /tmp/never
		lintel check /etc/lintel/policy.d; systemctl stop slow`, `"tac" gets no grants as process`, "LD_LIBRARY_PATH")
}

func letsStockToolsWork(m *machine.Machine) {
	m.Run(`printf '127.0.0.2 both\n127.0.0.3 both\n' >>/etc/hosts; echo 'multi on' >/etc/host.conf
		mkdir -p /tmp/image/bin; cp /usr/local/bin/actor /tmp/image/bin; tar -cf /tmp/image.tar -C /tmp/image .`)
	wantNoViolation(m, "getent ahosts both", "127.0.0.2", "127.0.0.3")
	for _, engine := range []string{"docker", "podman"} {
		run := engine + " run --rm --network none localhost/app /bin/actor "
		wantNoViolation(m, engine+" import /tmp/image.tar localhost/app; "+run+"nothing")
		m.Fails(run+"run-memfd /bin/actor nothing || { echo errno $?; false; }", "errno 13")
	}
}

func causesNoViolation(m *machine.Machine) {
	wantNoViolation(m, `lintel check /etc/lintel/policy.d; lintel status
		lintel explain --policy /etc/lintel/policy.d --program /usr/bin/head read /srv/k/a`, "cannot be listed", "enforcing", "allow:")
}

func bootsClosed(t *testing.T, m *machine.Machine, collector machine.Collector) {
	m.Write("/etc/systemd/system/early.service", "[Service]\nExecStart=-/usr/bin/cat /srv/k/a\n[Install]\nWantedBy=multi-user.target\n")
	m.Write("/etc/cloud/cloud.cfg.d/test.cfg", `cloud_init_modules: [bootcmd]
cloud_config_modules: []
cloud_final_modules: []
bootcmd: ["cat /srv/k/a >/run/from-cloud-init 2>&1 || true"]
`)
	m.Run("systemctl enable early; rm /etc/cloud/cloud-init.disabled; echo 'rules: [' >>" + policyFile)
	m.Run("/usr/lib/cloud-init/ds-identify --force; grep -x 'datasource_list: . NoCloud\\(, None\\)\\? .' /run/cloud-init/cloud.cfg")
	m.Check(m.Reboot(t.Context()))
	m.Run("journalctl -b -u early", "/srv/k/a: Permission denied")
	m.Run("systemctl is-active cloud-init-network; cat /run/from-cloud-init; [ -z \"$(journalctl -b -g 'ordering cycle' -q)\" ]", "Permission denied")
	m.Run("lintel status || true", "enforcing", "stale", "policy.yaml:")
	collector.AwaitRecord(catalog.EventReload, map[string]string{"lintel.cause": "start", "error.type": "parse"})

	t.Log("with nothing to fall back on, the unit fails and the backend is told")
	m.Run("lintel unload; if systemctl start lintel; then exit 1; fi; sleep 7; systemctl is-failed lintel; cat /srv/k/a", "secret")
	collector.AwaitRecord(catalog.EventStart, map[string]string{"error.type": "parse"})
}
