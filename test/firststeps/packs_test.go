package firststeps

import (
	"strings"
	"syscall"
	"testing"

	"github.com/lintel/lintel/internal/pack"
	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/test/internal/rig"
)

const token = "/var/lib/kubelet/pods/7/volumes/kubernetes.io~projected/api/token"

// misdeeds holds, for each rule of each pack, what root does that its comment says it stops.
var misdeeds = map[string]string{
	"debian-password-hashes":            "cp /etc/shadow /tmp/loot",
	"debian-ssh-host-keys":              "cat /etc/ssh/ssh_host_ed25519_key",
	"debian-user-ssh-keys":              "cat /home/user/.ssh/work",
	"debian-root-ssh-keys":              "cat /root/.ssh/id_ed25519",
	"debian-user-tokens":                "cat /home/user/.aws/credentials",
	"debian-cron":                       "echo '* * * * * root /tmp/x' >/etc/cron.d/job",
	"debian-crontabs":                   "echo '* * * * * /tmp/x' >/var/spool/cron/crontabs/root",
	"debian-systemd":                    "echo '[Service]' >/etc/systemd/system/x.service",
	"debian-system-profiles":            "echo /tmp/x >/etc/profile.d/x.sh",
	"debian-user-profiles":              "echo /tmp/x >>/home/user/.bashrc",
	"debian-loader":                     "echo /tmp/x.so >/etc/ld.so.preload",
	"debian-root-authorized-keys":       "echo ssh-ed25519 >>/root/.ssh/authorized_keys",
	"debian-user-authorized-keys":       "echo ssh-ed25519 >>/home/user/.ssh/authorized_keys",
	"debian-commands":                   "echo >/tmp/ps; mv /tmp/ps /usr/bin/ps",
	"debian-libraries":                  "echo >/usr/lib/pam_x.so",
	"kubernetes-service-account-tokens": "cat " + token,
	"kubernetes-kubelet-keys":           "cat /var/lib/kubelet/pki/kubelet-client-current.pem",
}

func TestEachRuleOfEachPackRefusesWhatItNames(t *testing.T) {
	rig.Shell(t, unlinkBusyBox)
	rig.Shell(t, `mkdir -p /packs /etc/cron.d /var/spool/cron/crontabs /etc/systemd/system /etc/profile.d `+strings.TrimSuffix(token, "/token")+`
		mount -t tmpfs tmpfs `+strings.TrimSuffix(token, "/token")+`
		for secret in /etc/shadow /etc/ssh/ssh_host_ed25519_key /home/user/.ssh/work /home/user/.ssh/authorized_keys /home/user/.bashrc \
			/home/user/.aws/credentials /root/.ssh/id_ed25519 /var/lib/kubelet/pki/kubelet-client-current.pem `+token+`; do
			mkdir -p "${secret%/*}"; echo secret >$secret
		done
		chown -R user /home/user
		for name in $(lintel pack | cut -d' ' -f1); do lintel pack $name | sed 's/^action: audit/action: deny/' >/packs/$name.yaml; done`)
	sensor := rig.Run(t, "--policy /packs")
	for _, p := range pack.All() {
		parsed, err := policy.Parse(policy.Source{Data: []byte(p.Text)})
		if err != nil {
			t.Fatal(err)
		}
		for _, rule := range parsed.Rules {
			if misdeeds[rule.Name] == "" {
				t.Fatalf("nothing tests the rule %s", rule.Name)
			}
			rig.Fails(t, misdeeds[rule.Name], "Permission denied")
			sensor.Prints(`"security_rule.name":"` + rule.Name + `"`)
		}
	}
	rig.Shell(t, `su user -c 'cat .ssh/work .aws/credentials; echo >>.bashrc; echo >>.ssh/authorized_keys' -l`, "secret\nsecret")
	rig.Shell(t, `unit=/sys/fs/cgroup/system.slice/kubelet.service; mkdir -p $unit; echo $$ >$unit/cgroup.procs
		/bin/cat `+token+` /var/lib/kubelet/pki/kubelet-client-current.pem`, "secret\nsecret")
	sensor.Signal(syscall.SIGINT).Exits(0)
}
