package debian

import (
	"fmt"
	"testing"

	"github.com/lintel/lintel/internal/testutil/guest"
)

const olderPolicy = "{version: 1, rules: {name: {container: {name: 'older-*'}, files: [/name], read: [/granted/cat]}}}"

// With no selector nothing is held, so the sensor has to find each container as it runs.
func TestAContainerThatIsOlderThanThePolicyHasItsRules(t *testing.T) {
	m := shared(t)
	m.Run(makeAppImage + "; docker import /tmp/app.tar " + appImage)
	// Docker takes a process whose first thread has ended for one that it cannot kill.
	m.Undo(`kill -KILL $(docker inspect -f '{{.State.Pid}}' older-threads); docker wait older-threads
		docker rm -f $(docker ps -aqf name=older-); docker rmi ` + appImage)
	start := func(name, command string) string {
		return fmt.Sprintf("docker run -di --network none --name older-%s -v /usr/local/bin/actor:/actor -v /tmp/app/granted:/volume %s %s\n", name, appImage, command)
	}
	// The engine's own mount leads to the file whatever the container's processes have done.
	read := func(name string) string {
		return "cat $(docker inspect -f '{{.GraphDriver.Data.MergedDir}}' older-" + name + ")/name/a"
	}
	wantCovered := func(names ...string) {
		t.Helper()
		for _, name := range names {
			t.Run(name, func(t *testing.T) { m.In(t).Fails(read(name), "Permission denied") })
		}
	}

	m.Run("systemctl stop lintel\n" + start("threads", "/actor outlive-first-thread") + start("hidden", "/bin/busybox chroot /granted /cat") +
		start("in-volume", "/bin/sh -c 'sleep 100000 & exec busybox chroot /volume /cat'"))
	m.Await("ps -C actor -o stat= | grep Z && [ $(pgrep -xc cat) = 2 ]")
	m.Run("systemctl start lintel; "+read("hidden"), "name")
	t.Log("the first look at this one has failed, and a later one can succeed")
	m.Run("docker exec -d older-hidden /bin/sleep 100000")
	m.Write("/tmp/next.yaml", olderPolicy)
	m.Run(start("last", "/bin/sleep 100000") + "cp /tmp/next.yaml " + policyFile + "; lintel reload")
	wantCovered("last", "threads", "hidden", "in-volume")

	t.Log("a restart takes no rule from one that has hidden its mounts since")
	m.Run(start("jailed", "/bin/busybox chroot /granted /cat") + "pkill -xf '(/bin/)?sleep 100000' -P $(pgrep -d, -x cat); systemctl restart lintel")
	wantCovered("jailed", "in-volume")
}

// A sensor that is short of CPU sees the runtime's own processes come and go while it looks at a container.
func TestASlowSensorMissesNoContainer(t *testing.T) {
	guest.SkipUnlessSoak(t)
	const count = 60
	m := shared(t)
	m.Run(makeAppImage + "; docker import /tmp/app.tar " + appImage + "; systemctl set-property --runtime lintel CPUWeight=20")
	m.Run(fmt.Sprintf("for i in $(seq %d); do docker run -d --network none --name older-$i %s /bin/sleep 100000; done", count, appImage))
	enforce(m, olderPolicy)
	m.Run(`for pid in $(docker inspect -f '{{.State.Pid}}' $(docker ps -q)); do cat /proc/$pid/root/name/a 2>&1 || true; done | sed 's/.*: //' | uniq -c`,
		fmt.Sprint(" ", count, " Permission denied"))
}
