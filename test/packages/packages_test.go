// Package packages_test installs Lintel in each way that the manual offers, and sees it enforce.
package packages_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/guest"
	"github.com/lintel/lintel/internal/toolcache"
	"github.com/lintel/lintel/test/internal/node"
)

const (
	policy  = "{version: 1, rules: {keys: {files: [/srv/keys], read: [/opt/cat]}}}"
	prepare = "mkdir /srv/keys; echo key >/srv/keys/key; cp /bin/busybox /opt/cat; cat /srv/keys/key"
	// The shell's -e ignores a command that starts with "!".
	enforced = "/opt/cat /srv/keys/key; if cat /srv/keys/key; then exit 1; fi"
)

func start(t *testing.T, options guest.Options) (run func(script string)) {
	g, err := guest.Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Close)
	return func(script string) {
		t.Helper()
		if _, err := g.Shell(t.Context(), script); err != nil {
			log, _ := g.Shell(t.Context(), "cat /tmp/log || journalctl -n 30")
			t.Fatal(err, log)
		}
	}
}

func waitFor(condition string) string {
	return "for i in $(seq 600); do if " + condition + "; then exit; fi; sleep 0.3; done; exit 1"
}

func TestDeb(t *testing.T) {
	release, err := node.Release()
	if err != nil {
		t.Fatal(err)
	}
	run := start(t, guest.Options{
		Systemd: true, Packages: []string{"dpkg", "diffutils", "libc-bin"},
		Files: map[string]string{"/lintel.deb": filepath.Join(release, "lintel_"+node.Version+"_amd64.deb")},
	})
	run(prepare)
	run(waitFor("systemctl is-active basic.target"))
	run("/usr/bin/dpkg -i /lintel.deb; lintel version | grep -F " + node.Version)
	run("zcat /usr/share/man/man8/lintel-run.8.gz | grep -q persist; grep -q complete /usr/share/bash-completion/completions/lintel")
	run("systemctl enable --now lintel; cat /srv/keys/key")
	run("echo '" + policy + "' >/etc/lintel/policy.d/policy.yaml; systemctl reload lintel; " + enforced)
	run(waitFor("journalctl -u lintel | grep -q lintel.policy.violation"))

	t.Log("an upgrade restarts the sensor, and no read gets through")
	run(`before=$(systemctl show -P MainPID lintel)
		(until [ -e /tmp/done ]; do cat /srv/keys/key 2>/dev/null || true; sleep 0.05; done >/tmp/leaked) &
		/usr/bin/dpkg -i /lintel.deb; touch /tmp/done; wait
		[ ! -s /tmp/leaked ]; [ "$(systemctl show -P MainPID lintel)" != "$before" ]; lintel status`)
	t.Log("enforcement outlives the service, but not the package")
	run("systemctl stop lintel; " + enforced)
	run("/usr/bin/dpkg -r lintel; cat /srv/keys/key; [ -e /etc/lintel/policy.d/policy.yaml ]")
}

func TestRPM(t *testing.T) {
	guest.SkipUnlessSoak(t)
	release, err := node.Release()
	if err != nil {
		t.Fatal(err)
	}
	run := start(t, guest.Options{
		Packages: []string{"rpm"},
		Files:    map[string]string{"/lintel.rpm": filepath.Join(release, "lintel-"+node.Version+"-1.x86_64.rpm")},
	})
	run(prepare)
	// The guest's shell is in no rpm database.
	run("/usr/bin/rpm -i --nodeps /lintel.rpm; [ -e /usr/lib/systemd/system/lintel.service ]")
	run("LINTEL_POLICY_INLINE='" + policy + "' lintel run --persist >/tmp/log 2>&1 &")
	run(waitFor("lintel status"))
	run("lintel stop; " + enforced)
	run("/usr/bin/rpm -e --nodeps lintel; cat /srv/keys/key; [ ! -e /usr/bin/lintel ]")
}

// TestGoInstall sees only what is committed, as a user would.
func TestGoInstall(t *testing.T) {
	checkout, err := toolcache.Checkout()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	install := exec.Command("sh", "-ec", strings.ReplaceAll(`
		export GIT_AUTHOR_DATE="@1 +0000" GIT_COMMITTER_DATE="@1 +0000"
		git init -q --bare origin.git
		git -C "$0" archive --format=tar --prefix=tree/ HEAD | tar -x
		git --git-dir=origin.git --work-tree=tree add -Af
		git --git-dir=origin.git --work-tree=tree -c user.name=test -c user.email= commit -qm tree
		commit=$(git --git-dir=origin.git rev-parse HEAD)
		trap 'rm -rf "$(go env GOMODCACHE)/cache/vcs/$(printf git3:https://MODULE | sha256sum | cut -c-64)"*' EXIT
		export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$PWD/origin.git.insteadOf" GIT_CONFIG_VALUE_0=https://MODULE
		GIT_ALLOW_PROTOCOL=file GOPRIVATE=MODULE GOBIN=$PWD CGO_ENABLED=0 go install -trimpath MODULE/cmd/lintel@$commit`,
		"MODULE", "github.com/lintel/lintel"), checkout)
	install.Dir = dir
	if err := toolcache.Run(install); err != nil {
		t.Fatal(err)
	}
	run := start(t, guest.Options{Files: map[string]string{"/usr/bin/lintel": filepath.Join(dir, "lintel")}})
	run(prepare)
	run("LINTEL_POLICY_INLINE='" + policy + "' lintel run >/tmp/log 2>&1 &")
	run(waitFor("lintel status"))
	run(enforced)
}
