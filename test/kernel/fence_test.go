package kernel

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/testutil/guest"
)

const (
	webFence = "only_reads: [$D/bin, $D/site, /proc], only_writes: [$D/log, /dev/null]"
	webReads = "violation programs.web.only_reads deny read "
	webWrite = "violation programs.web.only_writes deny write "
)

// site sets up a service's files, and others that it has no business with.
func (w *world) site() *world {
	w.programs("$D/bin/web", "$D/bin/tool", "$D/bin/other", "$D/outside/tool")
	w.files("$D/site/page", "$D/site/sub/page", "$D/site2/page", "$D/log/old", "$D/outside/secret", "$D/outside/dir/secret")
	return w
}

// fence starts the service first, so that what the Go runtime reads is no part of a test.
func (w *world) fence(keys string, adjust ...func(*exec.Cmd)) *actor {
	web := w.start("$D/bin/web", adjust...)
	w.enforce("programs: {web: {exe: $D/bin/web, " + keys + "}}")
	return web
}

func TestAFenceHoldsAProgramAndAllItStarts(t *testing.T) {
	w := newWorld(t).site()
	web, other := w.fence(webFence), w.start("$D/bin/other")
	// The first round is cold and the second warm.
	for range 2 {
		web.want(allowed, "read $D/site/page", "read $D/site/sub/page", "list $D/site", "read $D/log/old", "read-write $D/log/old",
			"write /dev/null", "read /proc/self/status", "stat $D/outside/secret", "create $D/log/new", "chmod $D/log/new", "unlink $D/log/new",
			"map-memfd $D/site/page", "reopen /proc/self/fd/0")
		web.want(refused, "read $D/outside/secret", "read $D/site2/page", "list $D", "list /", "read /dev/zero", "read /sys/kernel/uevent_seqnum",
			"write $D/site/page", "open-truncate $D/site/page", "create $D/site/new", "tmpfile $D/site", "unlink $D/site/page", "chmod $D/site/page",
			"mkdir $D/new", "write /proc/self/comm", "uring-read $D/outside/secret", "uring-create $D/outside/new", "run $D/outside/tool nothing")
		other.want(allowed, "read $D/outside/secret", "write $D/site/page")
	}
	web.want(allowed, "run $D/bin/tool read $D/site/page")
	web.want(refused, "run $D/bin/tool read $D/outside/secret", "run $D/bin/tool run $D/bin/other write $D/site/page")
	w.events()
	web.want(refused, "read $D/outside/secret", "mkdir $D/site/d")
	w.wantEvents(webReads+"$D/outside/secret", webWrite+"$D/site/d")
}

func TestEitherFenceWorksAloneAndRulesStillApplyInside(t *testing.T) {
	w := newWorld(t).site()
	web := w.fence("only_writes: [$D/log]")
	web.want(allowed, "read $D/outside/secret", "write $D/log/old")
	web.want(refused, "write $D/outside/secret")

	w.enforce("programs: {web: {exe: $D/bin/web, only_reads: [$D/site, $D/new/inner]}}\nrules: {sub: {files: [$D/site/sub]}}")
	web.want(allowed, "read $D/site/page", "write $D/outside/secret", "rename $D/outside/secret $D/outside/moved", "rename $D/site2 $D/site3")
	web.want(refused, "read $D/site/sub/page", "read-write $D/outside/moved")
	w.events()
	web.want(refused, "rename $D/outside/moved $D/site/in")
	w.wantEvents(webReads + "$D/outside/moved (" + plan.ReasonBroughtIn + ")")
	web.want(refused, "link $D/outside/moved $D/site/in", "exchange $D/site/page $D/outside/moved", "rename $D/outside $D/new")
}

func TestNothingGetsOutOfAFence(t *testing.T) {
	w := newWorld(t).site()
	w.sh("mkdir $D/log/point $D/log/bound $D/log/up $D/log/work; ln -s $D/outside/secret $D/log/symlink")
	w.mount("-t tmpfs tmpfs $D/log/own")
	web, other := w.fence(webFence), w.start("$D/bin/other")
	web.want(refused, "read $D/log/symlink", "link $D/outside/secret $D/log/in", "link $D/site/page $D/log/in", "rename $D/outside/dir $D/log/in",
		"rename $D/log/old $D/outside/out", "exchange $D/log/old $D/outside/secret", "uring-link $D/outside/secret $D/log/in",
		"read /proc/"+other.pid()+"/root$D/outside/secret", "write /proc/1/root$D/outside/secret", "reopen $D/outside/secret", "mknod $D/log/zero")
	web.want(barred, "mount $D/outside $D/log/point bind", "mount tmpfs $D/log/point tmpfs", "umount $D/log/own",
		"mount overlay $D/log/point overlay lowerdir=$D/outside upperdir=$D/log/up workdir=$D/log/work", "attach "+other.pid(), "peek-memory "+other.pid())
	w.events()
	web.want(barred, "mount tmpfs $D/log/point tmpfs")
	if e := w.wantEvents(webWrite + "$D/log/point (" + plan.ReasonWayOut + ")")[0]; e.FileOperation != "mount" {
		t.Errorf("the operation is %q", e.FileOperation)
	}

	// Neither another's bind mount nor the program's own symlink widens it, now or at the next compile.
	w.mount("-o bind $D/outside $D/log/bound")
	web.want(refused, "read $D/log/bound/secret")
	w.recompile()
	web.want(refused, "read $D/log/bound/secret", "read $D/outside/secret")
	w.sh("ln -s $D/outside $D/swapped")
	w.enforce("programs: {web: {exe: $D/bin/web, only_reads: [], only_writes: [$D/swapped]}}")
	w.wantWarning(`the program could change the symlink "$D/swapped"`)
	web.want(refused, "read $D/outside/secret")
}

func TestAFenceOutlivesAChangeToItsProgram(t *testing.T) {
	w := newWorld(t).site()
	web := w.fence(webFence)
	// After the exec, only the kernel side remembers what this process descends from.
	web.become("$D/bin/tool")
	for _, text := range []string{
		"programs: {web: {exe: $D/bin/web, only_reads: [$D/site]}}",
		"programs: {renamed: {exe: $D/bin/web, env: {LD_PRELOAD: x}, only_reads: [$D/site]}}",
	} {
		w.enforce(text)
		web.want(allowed, "read $D/site/page")
		web.want(refused, "read $D/outside/secret")
	}
	w.enforce("programs: {renamed: {exe: $D/bin/other, only_reads: [$D/site]}}")
	web.want(allowed, "read $D/outside/secret")
}

func TestAFenceKnowsADeviceByItsNumberAndANewMountByItsPlace(t *testing.T) {
	w := newWorld(t).site()
	w.mount("-t tmpfs tmpfs $D/dev")
	w.sh("mknod $D/dev/null c 1 3; mknod $D/dev/zero c 1 5")
	web := w.fence(webFence)
	web.want(allowed, "read-write $D/dev/null")
	web.want(refused, "read $D/dev/zero")
	w.mount("-t tmpfs tmpfs $D/log/disk")
	w.mount("-t tmpfs tmpfs $D/outside/disk")
	web.want(allowed, "create $D/log/disk/new", "read $D/log/disk/new")
	web.want(refused, "create $D/outside/disk/new", "list $D/outside/disk")
}

func TestAFenceWorksOnAnOverlay(t *testing.T) {
	guest.SkipWithoutModules(t)
	w := newWorld(t).site()
	w.files("$D/lower/site/page", "$D/lower/var/log/old", "$D/lower/var/log/gone", "$D/lower/secret")
	w.sh("mkdir $D/upper $D/work")
	w.mount("-t overlay -o lowerdir=$D/lower,upperdir=$D/upper,workdir=$D/work overlay $D/root")
	web := w.fence("only_reads: [$D/root/site], only_writes: [$D/root/var/log]")
	web.want(allowed, "read $D/root/site/page", "list $D/root/site", "append $D/root/var/log/old", "create $D/root/var/log/new",
		"unlink $D/root/var/log/gone", "mkdir $D/root/var/log/gone", "rename $D/root/var/log/old $D/root/var/log/older")
	w.wantEvents()
	web.want(refused, "read $D/root/secret", "write $D/root/site/page", "read $D/lower/site/page", "create $D/upper/new")
}

func TestAFenceInAuditSaysWhatItWouldRefuse(t *testing.T) {
	w := newWorld(t).site()
	w.options.Audit = true
	w.fence(webFence).want(allowed, "read $D/outside/secret", "create $D/site/new")
	w.wantEvents(strings.Replace(webReads, "deny", "audit", 1)+"$D/outside/secret", strings.Replace(webWrite, "deny", "audit", 1)+"$D/site/new")
}

func TestAUsersFenceHoldsFromAChangeOfUser(t *testing.T) {
	w := newWorld(t).site()
	w.enforce("programs: {web: {user: user, only_reads: [$D/site]}}")
	other := w.start("$D/bin/other")
	// What it was allowed before counts for nothing, though it comes back as the same user.
	other.want(allowed, "read $D/outside/secret", "read $D/outside/secret", "visit-user 1000")
	other.want(refused, "read $D/outside/secret")
}
