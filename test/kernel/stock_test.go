package kernel

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const dropCaches = "echo 2 >/proc/sys/vm/drop_caches"

func TestOpeningWithCreateIsJudgedByWhatItDoes(t *testing.T) {
	w := newWorld(t).keys()
	w.mount("-t tmpfs tmpfs $D/srv/keys/sub")
	other := w.start("$D/bin/other")
	w.enforce("rules: {keys: {files: [$D/srv/keys], read: [everyone], action: kill}}")
	w.sh(dropCaches)
	other.want(allowed, "create-read $D/srv/keys/key")
	w.sh(dropCaches)
	other.want(syscall.EEXIST, "create $D/srv/keys/key")
	w.wantEvents()

	for action, want := range map[string]syscall.Errno{"deny": refused, "audit": allowed} {
		w.enforce("rules: {keys: {files: [$D/srv/keys], read: [everyone], action: " + action + "}}")
		// tmpfs keeps no entry for a name that is not there.
		for _, name := range []string{"$D/srv/keys/" + action, "$D/srv/keys/sub/" + action} {
			other.want(want, "create-read "+name, "uring-create "+name+"-by-ring")
			w.wantEvents("violation keys "+action+" write "+name, "violation keys "+action+" write "+name+"-by-ring")
		}
	}
}

func TestAFencedProcessWritesToItsOwnPipes(t *testing.T) {
	w := newWorld(t)
	w.write("$D/job", "#!/bin/sh\necho x >/proc/self/fd/2\n")
	w.enforce("action: kill\nprograms: {job: {script: $D/job, only_writes: [/dev/null]}}")
	w.wantExit(allowed, "$D/job")
	w.wantEvents()
}

func TestAFileThatAnUpgradeHasReplacedIsNotFileless(t *testing.T) {
	w := newWorld(t).keys()
	w.sh("mkdir $D/usr $D/home; chown user $D/home; for f in usr/early usr/a usr/b home/a; do cp /bin/true $D/$f; done")
	held := map[string]string{}
	for _, name := range []string{"usr/early", "usr/a", "usr/b", "home/a"} {
		file, err := os.Open(w.expand("$D/" + name))
		w.check(err)
		defer file.Close()
		held[name] = fmt.Sprintf("run /proc/%d/fd/%d", os.Getpid(), file.Fd())
	}
	// These are the steps of dpkg.
	replace := func(name string) {
		w.sh(fmt.Sprintf("cd $D; cp /bin/true %[1]s.new; ln %[1]s %[1]s.old; mv %[1]s.new %[1]s; rm %[1]s.old", name))
	}
	replace("usr/early")
	w.sh("sleep 2")
	other := w.start("$D/bin/other")
	w.enforce(idlePolicy + "\nharden: {fileless_exec: deny}")
	replace("usr/a")
	replace("home/a")
	w.sh("rm $D/usr/b")
	other.want(allowed, held["usr/early"], held["usr/a"])
	other.want(refused, held["usr/b"], held["home/a"])
	w.wantEvents("violation harden.fileless_exec deny run $D/usr/b", "violation harden.fileless_exec deny run $D/home/a")
}

// This is how systemd hands a StateDirectory= to a DynamicUser=.
func (w *world) mountWithOwnerMapped(source, point string, onDisk, shown int) {
	ids := []syscall.SysProcIDMap{{ContainerID: 0, HostID: 0, Size: 1}, {ContainerID: onDisk, HostID: shown, Size: 1}}
	holder := w.start(actorPath, func(command *exec.Cmd) {
		command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids}
	})
	namespace, err := os.Open("/proc/" + holder.pid() + "/ns/user")
	w.check(err)
	defer namespace.Close()
	tree, err := unix.OpenTree(unix.AT_FDCWD, w.expand(source), unix.OPEN_TREE_CLONE)
	w.check(err)
	defer unix.Close(tree)
	w.check(unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(namespace.Fd())}))
	w.check(unix.MoveMount(tree, "", unix.AT_FDCWD, w.expand(point), unix.MOVE_MOUNT_F_EMPTY_PATH))
	w.Cleanup(func() { w.check(unix.Unmount(w.expand(point), unix.MNT_DETACH)) })
}

func TestAnOwnerIsWhoeverTheMountShows(t *testing.T) {
	w := newWorld(t).keys()
	w.files("$D/state/mine/file", "$D/state/mine/roots", "$D/state/theirs/file")
	w.sh("mkdir $D/view; chown -R 65534:65534 $D/state/*; chown 0:0 $D/state/mine/roots; chmod -R a+rwX $D/state")
	w.mountWithOwnerMapped("$D/state/mine", "$D/view", 65534, 1000)
	w.enforce("programs: {mine: {owner: true}}\nrules: {state: {files: [$D/state], write: [mine]}}")
	user := w.start("$D/bin/other", asUser)
	user.want(allowed, "read $D/view/file", "append $D/view/file", "create $D/view/new", "mkdir $D/view/dir",
		"rename $D/view/new $D/view/dir/new", "unlink $D/view/dir/new")
	w.wantEvents()
	user.want(refused, "read $D/view/roots", "read $D/state/mine/file", "read $D/state/theirs/file", "create $D/state/theirs/new")
}

func TestAnUpdaterRunsWhatEveryoneMayRead(t *testing.T) {
	w := newWorld(t).keys()
	w.write("$D/var/postinst", "#!/bin/sh\n")
	w.write("$D/srv/keys/tool", "#!/bin/sh\n")
	w.enforce("updaters: [$D/bin/writer]\nrules: {var: {files: [$D/var], read: [everyone], run: []}, keys: {files: [$D/srv/keys]}}")
	updater := w.start("$D/bin/writer")
	updater.want(allowed, "run $D/var/postinst", "run $D/bin/other run $D/var/postinst")
	updater.want(refused, "run $D/srv/keys/tool")
	w.start("$D/bin/other").want(refused, "run $D/var/postinst")
}
