package debian

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/export/catalog"
	"github.com/lintel/lintel/internal/testutil/backend"
	"github.com/lintel/lintel/internal/testutil/guest"
	"github.com/lintel/lintel/test/internal/holdings"
	"github.com/lintel/lintel/test/internal/machine"
	"github.com/lintel/lintel/test/internal/rig"
)

const enginesPolicy = `version: 1
rules:
  keys: {files: [/srv/k], read: [/usr/bin/head]}
  by-name: {container: {name: "web-*"}, files: [/name], read: [/granted/cat], write: [/granted/touch]}
  by-image: {container: {image: "example.test/app:*"}, files: [/image], read: [/granted/cat]}
  by-label: {container: {labels: {app: llm}}, files: [/label], read: [/granted/cat]}
  pods: {container: {namespace: ml}, files: [/pod]}
  impossible: {container: {name: doomed}, files: [/proc/version]}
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

// selectsContainers leaves the service running with keysPolicy, and both engines set up.
func selectsContainers(t *testing.T, m *machine.Machine, collector machine.Collector) {
	each := func(what string, test func(engine)) {
		for _, name := range []string{"docker", "podman"} {
			t.Run(name+" "+what, func(t *testing.T) { test(engine{m.In(t), t, name, collector}) })
		}
	}
	m.Run(`systemctl stop lintel; mkdir /tmp/app; cd /tmp/app; mkdir bin granted name image label
		cp -L /usr/bin/busybox bin; cp bin/busybox granted/cat; ln granted/cat granted/touch
		for applet in sh cat sleep; do ln -s busybox bin/$applet; done
		for dir in name image label; do echo $dir >$dir/a; done; tar -cf /tmp/app.tar .`)
	each("starts a container while no sensor runs", func(e engine) {
		e.Run(e.name + " import /tmp/app.tar " + appImage + "; " + e.run(e.name+"-old", "-d --stop-timeout 0 -v /srv/k:/k", "/bin/sleep 100000"))
	})
	m.Write(policyFile, enginesPolicy)
	m.Run("systemctl start lintel")
	each("needs no set-up", worksWithNoSetUp)
	podman := engine{m, t, "podman", collector}
	podman.Run("systemctl start podman.socket")
	podman.awaitStatus("podman: through API, 0 running, rules are late")
	getsRulesLate(podman, "socket")
	podman.Run("systemctl stop podman.socket podman.service; rm -f /run/podman/podman.sock")

	m.Write("/etc/docker/daemon.json", strings.TrimSuffix(m.Run("cat /etc/docker/daemon.json"), "}")+","+fromManual(t, "containers.md", "default-runtime")[1:])
	m.Run("systemctl reload docker; " + fromManual(t, "containers.md", "ln -s"))
	each("has rules from the first instruction", holdsFromTheStart)
	each("survives restarts", survivesRestarts)
	enforce(m, keysPolicy)
}

func worksWithNoSetUp(e engine) {
	old := e.name + "-old"
	e.awaitStatus(e.name + ": through " + map[string]string{"docker": "API", "podman": "CLI"}[e.name] + ", 1 running, rules are late")
	e.Run("cat /tmp/status", `rule "by-label" matches `, "started before Lintel knew", `rule "pods" matches 0 containers`,
		`rule "pods" can match no container of `+e.name, "a container of "+e.name+" starts WITHOUT its rules")
	e.Fails(e.name+" exec web-"+old+" /bin/sh -c '/granted/cat "+allFiles+" && cat /k/a "+allFiles+"'",
		"name\nimage\nlabel\n", "'/k/a': Permission denied", "'/name/a': Permission denied", "'/image/a': Permission denied", "'/label/a': Permission denied")
	e.wantNamed(old, "by-name")
	e.Run(e.name + " rm -f web-" + old)
	getsRulesLate(e, e.name+"-late")
}

func getsRulesLate(e engine, name string) {
	// It prints the clock at its start, and once it has its rules.
	const untilRefused = `/bin/sh -c 'read from rest </proc/uptime; while read line </name/a; do sleep 0.05; done; read to rest </proc/uptime; echo from $from to $to'`
	e.t.Log(e.Run("timeout 300 "+e.run(name, "--rm", untilRefused), "Permission denied"))
	e.wantNamed(name, "by-name")
}

func (e engine) holdings() (count holdings.Count) {
	e.Await("! ls /run/lintel/containers/*.json")
	e.Check(json.Unmarshal([]byte(e.Run("print-holdings $(systemctl show -P MainPID lintel)")), &count))
	return count
}

func holdsFromTheStart(e engine) {
	e.awaitStatus(e.name + ": through hook and ..., 0 running, rules hold from the first instruction")
	e.Fails(e.name+" run --rm --name doomed --network none "+appImage+" /bin/cat /name/a", map[string]string{
		"docker": `"/proc/version" cannot be protected`,
		// crun passes on only the status of a hook.
		"podman": "/usr/bin/lintel",
	}[e.name])
	e.Run("journalctl -u lintel -n 50 | grep 'stopped from starting' | tail -n 1", "cannot be protected")

	refused, granted := 2, 1
	if guest.Soak() {
		refused, granted = 50, 20
	}
	before := e.holdings()
	for i := range refused {
		e.wantAllRefused(e.run(fmt.Sprint(e.name, i), "--rm", "/bin/cat "+allFiles))
		if i < granted {
			e.Run(e.run(e.name+"-granted", "--rm", "/granted/cat "+allFiles), "name\nimage\nlabel\n")
		}
	}
	for i := range refused {
		e.wantNamed(fmt.Sprint(e.name, i), "by-image")
	}
	var after holdings.Count
	e.Check(backend.Await(e.t.Context(), func() error {
		if after = e.holdings(); after.Exceeds(before) {
			return fmt.Errorf("before the containers %+v, after them %+v", before, after)
		}
		return nil
	}))
	e.t.Logf("%d refused and named, and %d granted; before %+v, after %+v", refused, granted, before, after)
}

func survivesRestarts(e engine) {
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
	} else {
		e.Run("systemctl start podman.socket")
		e.awaitStatus("podman: through hook and API")
		e.Run("systemctl restart podman.service")
	}
	e.awaitStatus(e.name + ": through hook and API, 1 running")
	e.Run("systemctl restart lintel")
	e.wantAllRefused(e.name + " exec web-" + name + " /bin/cat " + allFiles)
	e.Run(e.name + " rename web-" + name + " other")
	e.awaitStatus(`"by-name" matches 0`)
	e.Run(e.name+" exec other /bin/cat /name/a; "+e.name+" rm -f other", "name")

	e.t.Log("the rules are gone in time for the engine to remove what they covered")
	wantNoViolation(e.Machine, e.run(name, "--rm", "/granted/touch /name/new"))
	rig.Contains(e.t, e.Run(e.name+" ps -aq | wc -l"), "0")
}
