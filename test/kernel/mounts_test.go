package kernel

import (
	"testing"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/lintel/lintel/internal/testutil/guest"
)

func TestFilesystemsBeneathAndOverARuleAreCovered(t *testing.T) {
	w := newWorld(t).keys()
	w.files("$D/hidden/under", "$D/buried/under")
	w.sh("mkdir $D/srv/keys/late $D/aside")
	w.mount("-t tmpfs tmpfs $D/srv/keys/early")
	w.mount("-t tmpfs tmpfs $D/hidden")
	w.files("$D/srv/keys/early/f", "$D/hidden/over")
	w.enforce(keysPolicy + "  stacked: {files: [$D/hidden, $D/buried], read: [$D/bin/reader], write: [$D/bin/writer]}")
	if w.compiled.Stale() {
		t.Error("the policy is stale before anything has changed")
	}

	w.mount("-t tmpfs tmpfs $D/srv/keys/late")
	w.mount("-t tmpfs tmpfs $D/buried")
	w.start("$D/bin/writer").want(allowed, "create $D/srv/keys/late/f", "create $D/buried/over")
	w.mount("-o bind $D $D/aside")
	if !w.compiled.Stale() {
		t.Error("new mounts did not make the policy stale")
	}
	w.recompile()
	covered := []string{
		"read $D/srv/keys/early/f", "read $D/srv/keys/late/f", "read $D/hidden/over", "read $D/buried/over",
		"read $D/aside/hidden/under", "read $D/aside/buried/under",
	}
	reader, other := w.start("$D/bin/reader"), w.start("$D/bin/other")
	reader.want(allowed, covered...)
	other.want(refused, covered...)

	// A filesystem keeps its rule wherever it goes.
	w.sh("mkdir $D/moved")
	w.mount("-o move $D/srv/keys/late $D/moved")
	w.recompile()
	other.want(refused, "read $D/moved/f")
}

func TestABindMountFromOutsideDoesNotSpreadARule(t *testing.T) {
	w := newWorld(t).keys()
	w.files("$D/outside/early/f", "$D/outside/late/f", "$D/later/placeholder")
	w.mount("-o bind $D/outside/early $D/srv/keys/bound")
	w.enforce(keysPolicy + "  later: {files: [$D/later]}")
	w.wantWarning(`"$D/srv/keys/bound" is not covered: it is a bind mount of "$D/outside/early"`)
	w.mount("-o bind $D/outside/late $D/later")
	w.recompile()
	w.wantWarning(`"$D/later" is not covered`)
	w.start("$D/bin/other").want(allowed, "read $D/outside/early/f", "read $D/outside/late/f")
}

func TestARuleDoesNotPassToTheNextFilesystemWithItsDeviceNumber(t *testing.T) {
	w := newWorld(t).keys()
	device := func(dir string) string { return w.sh("stat -c %d " + dir) }
	w.sh("mkdir $D/first $D/second; mount -t tmpfs tmpfs $D/first; touch $D/first/f")
	old := device("$D/first")
	w.enforce("rules: {s: {files: [$D/first]}}")
	other := w.start("$D/bin/other")
	other.want(refused, "read $D/first/f")

	w.sh("umount $D/first")
	w.mount("-t tmpfs tmpfs $D/second")
	if now := device("$D/second"); now != old {
		t.Fatalf("device %s was not reused: the new one is %s", old, now)
	}
	other.want(allowed, "create $D/second/f", "read $D/second/f")
	w.recompile()
	other.want(allowed, "read $D/second/f")
}

func TestARecordShowsAFilesystemWhereItIsAndNotWhereItsNumberWas(t *testing.T) {
	w := newWorld(t).keys()
	w.sh("mkdir -p $D/all/first $D/all/second; mount -t tmpfs tmpfs $D/all/first")
	old := w.sh("stat -c %d $D/all/first")
	w.enforce("rules: {all: {files: [$D/all], read: [everyone]}}")
	w.sh("umount $D/all/first")
	w.mount("-t tmpfs tmpfs $D/all/second")
	if now := w.sh("stat -c %d $D/all/second"); now != old {
		t.Fatalf("device %s was not reused: the new one is %s", old, now)
	}
	w.start("$D/bin/other").want(refused, "mkdir $D/all/second/d")
	w.wantEvents("violation all deny write $D/all/second/d")
}

func TestNoMountGivesAFileAProgramsIdentity(t *testing.T) {
	w := newWorld(t).keys()
	w.sh("cp " + actorPath + " $D/impostor")
	w.enforce(keysPolicy)
	const read = " read $D/srv/keys/key"

	private := w.start("$D/bin/other", inMountNamespace)
	private.want(allowed, "run $D/bin/reader"+read, "mount $D/impostor $D/bin/reader bind")
	private.want(refused, "run $D/bin/reader"+read)

	w.mount("-o bind $D/impostor $D/bin/reader")
	w.recompile()
	w.wantWarning(`"$D/bin/reader" earns no grants, because its mount has changed`)
	w.wantExit(refused, "$D/bin/reader"+read)
	w.wantExit(refused, "$D/impostor"+read)
	w.sh("umount $D/bin/reader")
	w.wantExit(allowed, "$D/bin/reader"+read)
}

func TestFUSEIsCoveredAndNeverCached(t *testing.T) {
	w := newWorld(t).keys()
	w.files("$D/backing/s/d/f", "$D/backing/o/d/f")
	guest.SkipWithoutModules(t)
	w.sh("grep -qw fuse /proc/filesystems || modprobe fuse; mkdir $D/fs")
	root, err := fs.NewLoopbackRoot(w.expand("$D/backing"))
	w.check(err)
	server, err := fs.Mount(w.expand("$D/fs"), root, &fs.Options{MountOptions: fuse.MountOptions{DirectMountStrict: true}})
	w.check(err)
	t.Cleanup(func() { w.check(server.Unmount()) })
	w.enforce("rules: {s: {files: [$D/fs/s], read: [$D/bin/reader]}}")
	reader, other := w.start("$D/bin/reader"), w.start("$D/bin/other")
	other.want(allowed, "read $D/fs/o/d/f")
	reader.want(allowed, "read $D/fs/s/d/f")

	before := w.stats().Cache
	other.wantOnly(refused, "repeat 10 read $D/fs/s/d/f")
	if after := w.stats().Cache; after.ProtectedMisses-before.ProtectedMisses != 10 || after.ProtectedHits != before.ProtectedHits {
		t.Errorf("ten opens took the cache from %+v to %+v", before, after)
	}
	// The server moves a directory, and tells the kernel nothing.
	w.sh("mv $D/backing/o/d $D/backing/s/moved")
	other.want(refused, "read $D/fs/s/moved/f")
}
