package kernel

import (
	"strings"
	"syscall"
	"testing"
)

func TestANewMatchIsCoveredAtOnce(t *testing.T) {
	w := newWorld(t).keys()
	w.files("$D/etc/passwd", "$D/home/readme")
	w.enforce(`rules:
  cron: {files: [$D/etc/cron.*], read: [everyone]}
  keys: {files: [$D/home/*/.ssh, $D/home/*/*.pem], write: [$D/bin/writer]}
  bob: {files: [$D/home/bob/.ssh], write: [everyone]}`)
	writer, other := w.start("$D/bin/writer"), w.start("$D/bin/other")
	other.want(refused, "create $D/etc/cron.new")
	w.wantEvents("violation cron deny write $D/etc/cron.new")

	long := "$D/home/" + strings.Repeat("n", 255)
	other.want(allowed, "create $D/etc/crontab", "mkdir $D/home/ann", "mkdir $D/home/bob", "mkdir $D/home/bob/.ssh", "mkdir "+long,
		"create $D/home/ann/a.pem.txt", "rename $D/home/readme $D/home/README")
	writer.want(allowed, "mkdir $D/home/ann/.ssh", "mkdir $D/home/ann/.ssh/a", "mkdir $D/home/ann/.ssh/a/b", "create $D/home/ann/.ssh/a/b/id",
		"create $D/home/bob/.pem", "create "+long+"/a.pem.pem")
	for range 2 {
		other.want(refused, "read $D/home/ann/.ssh/a/b/id", "list $D/home/ann/.ssh", "read $D/home/bob/.pem", "read "+long+"/a.pem.pem",
			"rename $D/home/ann $D/ann", "rename $D/srv $D/home/srv")
		w.dropCaches()
	}
	before := w.stats().Cache
	other.wantOnly(refused, "repeat 100 read $D/home/ann/.ssh/a/b/id")
	if misses := w.stats().Cache.ProtectedMisses - before.ProtectedMisses; misses > 1 {
		t.Errorf("100 opens beneath a match missed the cache %d times", misses)
	}
}

func TestANameIsCoveredAtAnyDepth(t *testing.T) {
	w := newWorld(t)
	deep := "$D/srv" + strings.Repeat("/d", 150)
	w.programs("$D/granted", "$D/other")
	w.files("$D/srv/.env", "$D/srv/app/.env", "$D/srv/app/tls/a.pem", "$D/srv/app/a.pem.txt", deep+"/.env", "$D/.env", "$D/srv/live/.env", "$D/stage/app/index", "$D/srv/next/index")
	w.mount("-t tmpfs tmpfs $D/srv/disk")
	w.files("$D/srv/disk/a/.env")
	w.enforce(`rules: {secrets: {files: ["$D/srv/**/.env", "$D/srv/**/*.pem"], write: [$D/granted]}}`)
	granted, other := w.start("$D/granted"), w.start("$D/other")
	other.want(allowed, "read $D/.env", "read $D/srv/app/a.pem.txt", "rename $D/srv/app $D/srv/old", "rename $D/srv/next $D/srv/app")
	other.want(syscall.EXDEV, "rename $D/srv/old $D/out", "rename $D/stage/app $D/srv/staged")
	w.sh("mv $D/stage/app $D/srv/staged; [ -e $D/srv/staged/index ]")
	w.wantEvents()

	other.want(refused, "read $D/srv/.env", "read $D/srv/old/.env", "read $D/srv/old/tls/a.pem", "read "+deep+"/.env", "read $D/srv/disk/a/.env",
		"rename $D/srv/old/.env $D/srv/old/env", "link $D/srv/.env $D/srv/env", "rename $D/srv/app/index $D/srv/app/b.pem")
	granted.want(allowed, "read "+deep+"/.env", "rename $D/srv/old $D/out")

	t.Log("nor does a move put a file under an exception")
	w.enforce(`rules: {secrets: {files: ["$D/srv/**/.env"]}, exception: {files: [$D/srv/dev/.env, "$D/srv/test/**/.env"], write: [everyone]}}`)
	other.want(syscall.EXDEV, "rename $D/srv/live $D/srv/dev", "rename $D/srv/live $D/srv/test")
	other.want(allowed, "rename $D/srv/live $D/srv/next")
}
