package debian

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/export/catalog"
	"github.com/lintel/lintel/internal/testutil/backend"
	"github.com/lintel/lintel/test/internal/holdings"
	"github.com/lintel/lintel/test/internal/machine"
)

const enginesPolicy = `version: 1
rules:
  keys: {files: [/srv/k], read: [/usr/bin/head]}
  by-name: {container: {name: "web-*"}, files: [/name], read: [/granted/cat], write: [/granted/touch]}
  by-image: {container: {image: "example.test/app:*"}, files: [/image], read: [/granted/cat]}
  by-label: {container: {labels: {app: llm}}, files: [/label], read: [/granted/cat]}
  pods: {container: {namespace: ml}, files: [/pod]}
  impossible: {container: {name: doomed}, files: [/proc/1/environ]}
`

const (
	appImage = "example.test/app"
	allFiles = "/name/a /image/a /label/a"
)

type engine struct {
	*machine.Machine
	t         *testing.T
	name      string
	collector machine.Collector
}

// run is the command line for a container that all three rules select. One of their directories is a volume.
func (e engine) run(name, options, command string) string {
	return fmt.Sprintf("%s run --name web-%s --label app=llm --network none -v /tmp/app/label:/label %s %s %s", e.name, name, options, appImage, command)
}

// inOrder runs a script with one stream for all its output. An engine relays two apart, and may mix their lines.
func inOrder(script string) string { return "/bin/sh -c 'exec 2>&1; " + script + "'" }

func (e engine) wantAllRefused(script string) {
	e.t.Helper()
	e.Fails(script, "'/name/a': Permission denied", "'/image/a': Permission denied", "'/label/a': Permission denied")
}

func (e engine) wantNamed(name, rule string) {
	e.t.Helper()
	e.collector.AwaitRecord(catalog.EventViolation, map[string]string{"container.name": "web-" + name, "container.image.name": appImage, "security_rule.name": rule})
}

func (e engine) awaitStatus(text string) {
	e.t.Helper()
	e.Await(`lintel status >/tmp/status; grep -q '` + text + `' /tmp/status || { cat /tmp/status; false; }`)
}

// fromManual returns the block of a page that has this text, so that what the manual says is what is run.
func fromManual(t *testing.T, page, text string) string {
	t.Helper()
	for _, block := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(readFile(t, "../../docs/"+page), -1) {
		if strings.Contains(block[1], text) {
			return block[1]
		}
	}
	t.Fatalf("no block in %s has %q", page, text)
	return ""
}

func TestRulesSelectTheContainersOfDockerAndPodman(t *testing.T) {
	m := shared(t)
	m.Run("cp /etc/docker/daemon.json /root/daemon.json")
	m.Undo(`cp /root/daemon.json /etc/docker/daemon.json; rm /usr/share/containers/oci/hooks.d/lintel.json
		systemctl stop docker.service podman.socket podman.service; rm -f /run/podman/podman.sock`)
	selectsContainers(t, m, exportTo(t, m))
}

const makeAppImage = `rm -rf /tmp/app; mkdir /tmp/app; cd /tmp/app; mkdir bin granted name image label
	cp -L /usr/bin/busybox bin; cp bin/busybox granted/cat; ln granted/cat granted/touch
	for applet in sh cat sleep mount; do ln -s busybox bin/$applet; done
	for dir in name image label; do echo $dir >$dir/a; done; tar -cf /tmp/app.tar .`

// selectsContainers leaves the service running with keysPolicy, and both engines with the hook.
func selectsContainers(t *testing.T, m *machine.Machine, collector machine.Collector) {
	each := func(what string, test func(engine)) {
		for _, name := range []string{"docker", "podman"} {
			t.Run(name+" "+what, func(t *testing.T) { test(engine{m.In(t), t, name, collector}) })
		}
	}
	m.Run(makeAppImage)
	each("names a container that is gone at once", func(e engine) {
		e.Fails(e.name+" import /tmp/app.tar "+appImage+"; "+e.run(e.name+"-brief", "--rm -v /srv/k:/k", "/bin/cat /k/a"), "Permission denied")
		e.wantNamed(e.name+"-brief", "keys")
		e.Run(e.run(e.name+"-old", "-d --stop-timeout 0 -v /srv/k:/k", "/bin/sleep 100000"))
	})
	m.Run("lintel status --json >/tmp/status; ! pgrep -f 'lintel end-wait[s]'")
	enforce(m, enginesPolicy)
	each("gives rules to a container that is older", coversAnOlderContainer)
	each("has rules from the first instruction", holdsFromTheStart)
	t.Run("a cgroup that Podman splits", func(t *testing.T) {
		e := engine{m.In(t), t, "podman", collector}
		e.wantAllRefused("systemd-run -q --wait --pipe -p Delegate=yes " + e.run("split", "--rm --cgroups=split", "/bin/cat "+allFiles))
		collector.AwaitRecord(catalog.EventViolation, map[string]string{"container.name": "web-split", "file.path": "/name/a"})
	})
	t.Run("what only looks like a sandbox", func(t *testing.T) {
		e := engine{m.In(t), t, "docker", collector}
		e.wantAllRefused(e.run("posing", "--rm --oom-score-adj=-998 --label io.kubernetes.cri.container-type=sandbox --label io.kubernetes.docker.type=podsandbox", "/bin/cat "+allFiles))
	})
	t.Run("beneath the cgroup of a Podman pod", func(t *testing.T) {
		e := engine{m.In(t), t, "podman --cgroup-manager=cgroupfs", collector}
		e.wantAllRefused(e.run("in-pod", "--rm --cgroup-parent=/libpod_parent/"+strings.Repeat("ab", 32), "/bin/cat "+allFiles))
	})
	t.Run("rootless", func(t *testing.T) { holdsRootless(engine{m.In(t), t, "podman", collector}) })
	t.Run("no sensor", func(t *testing.T) { waitsForASensor(engine{m.In(t), t, "docker", collector}) })

	m.Write("/etc/docker/daemon.json", strings.TrimSuffix(m.Run("cat /etc/docker/daemon.json"), "}")+","+fromManual(t, "containers.md", "default-runtime")[1:])
	m.Run("systemctl reload docker; " + fromManual(t, "containers.md", "ln -s"))
	each("survives restarts, with the hook", survivesRestarts)
	enforce(m, keysPolicy)
}

func coversAnOlderContainer(e engine) {
	old := e.name + "-old"
	e.awaitStatus(e.name + ": through hold.*, 1 running, rules hold from the first instruction")
	e.Run("cat /tmp/status", `rule "by-label" matches `, "started before Lintel knew", `rule "pods" matches 0 containers`,
		`rule "pods" can match no container of `+e.name)
	e.Fails(e.name+" exec web-"+old+" "+inOrder("/granted/cat "+allFiles+" && cat /k/a "+allFiles),
		"name\nimage\nlabel\n", "'/k/a': Permission denied", "'/name/a': Permission denied", "'/image/a': Permission denied", "'/label/a': Permission denied")
	e.wantNamed(old, "by-name")
	e.Run(e.name + " rm -f web-" + old)
}

func (e engine) holdings() (count holdings.Count) {
	e.Await("! ls /run/lintel/containers/*.json")
	e.Check(json.Unmarshal([]byte(e.Run("print-holdings $(systemctl show -P MainPID lintel)")), &count))
	return count
}

// wantRemovalUnhindered shows that rules are gone in time for the engine to remove what they covered.
func (e engine) wantRemovalUnhindered(ways ...string) {
	e.t.Helper()
	for _, options := range ways {
		wantNoViolation(e.Machine, e.run(e.name+"-writer", options, "/granted/touch /name/new"))
	}
	e.Run(`[ -z "$(` + e.name + ` ps -aqf name=writer)$(` + e.name + ` volume ls -q)" ]`)
}

func holdsFromTheStart(e engine) {
	e.Fails(e.name+" run --rm --name doomed --network none "+appImage+" /bin/cat /name/a", `"/proc/1/environ" cannot be protected`)
	before := e.holdings()
	e.wantAllRefused(e.run(e.name+"-new", "--rm", "/bin/cat "+allFiles))
	e.wantNamed(e.name+"-new", "by-image")
	e.t.Log("a filesystem that the container mounts is covered at once")
	e.Fails(e.run(e.name+"-granted", "--rm --cap-add SYS_ADMIN --security-opt apparmor=unconfined",
		inOrder("/granted/cat "+allFiles+"; mount -t tmpfs tmpfs /name && /granted/touch /name/new && echo made && cat /name/new")),
		"name\nimage\nlabel\nmade\n", "'/name/new': Permission denied")
	e.wantRemovalUnhindered("--rm", "--rm -v /name")
	var after holdings.Count
	e.Check(backend.Await(e.t.Context(), func() error {
		if after = e.holdings(); after.Exceeds(before) {
			return fmt.Errorf("before the containers %+v, after them %+v", before, after)
		}
		return nil
	}))
}

func survivesRestarts(e engine) {
	e.wantRemovalUnhindered("--rm")
	name := e.name + "-steady"
	e.Run(e.run(name, "-d --stop-timeout 0 --restart always", "/bin/sh -c '/bin/cat /label/a; /granted/cat /name/a; exec sleep 100000'"))
	runs := 0
	wantAnotherRun := func() {
		e.t.Helper()
		runs++
		e.Await(fmt.Sprintf("[ $(%s logs web-%s 2>&1 | wc -l) = %d ]", e.name, name, 2*runs))
		if log := e.Run(e.name + " logs web-" + name + " 2>&1"); strings.Count(log, "'/label/a': Permission denied") != runs || strings.Count(log, "name\n") != runs {
			e.t.Errorf("after %d runs:\n%s", runs, log)
		}
	}
	wantAnotherRun()
	e.Run(e.name + " restart web-" + name)
	wantAnotherRun()
	if e.name == "docker" {
		e.Run("systemctl stop docker.service; sleep 5; ! systemctl is-active docker.service")
		e.Run("systemctl start docker.service")
		wantAnotherRun()
		e.wantAllRefused(e.run("past-the-hook", "--rm --runtime runc", "/bin/cat "+allFiles))
	} else {
		e.Run("systemctl start podman.socket")
		e.awaitStatus("podman: through hold and hook and API")
		e.Run("systemctl restart podman.service")
	}
	e.awaitStatus(e.name + ": through hold and .*API, 1 running")
	e.Run("systemctl restart lintel")
	e.wantAllRefused(e.name + " exec web-" + name + " /bin/cat " + allFiles)
	e.Run(e.name + " rename web-" + name + " other")
	e.awaitStatus(`"by-name" matches 0`)
	e.Run(e.name+" exec other /bin/cat /name/a; "+e.name+" rm -f other", "name")
}
