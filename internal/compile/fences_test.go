package compile_test

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/eval"
	"github.com/lintel/lintel/policy"
)

func TestAFenceHoldsTheDirectoriesOfADynamicUser(t *testing.T) {
	for _, base := range []string{"/var/lib", "/var/cache", "/var/log", "/run"} {
		for name, c := range map[string]struct{ path, link, target, file string }{
			"the directory":      {"/web", "/web", "private/web", "/web/a"},
			"a part of it":       {"/web/db", "/web", "private/web", "/web/db/a"},
			"an instance's":      {"/web-*", "/web-1", "private/web-1", "/web-1/a"},
			"a nested one":       {"/web/one", "/web/one", "../private/web/one", "/web/one/a"},
			"above a nested one": {"/web", "/web/one", "../private/web/one", "/web/one/a"},
		} {
			t.Run(base+"/"+name, func(t *testing.T) {
				text := "programs: {web: {unit: web.service, only_reads: [], only_writes: [" + base + c.path + "]}}"
				files := newTree(base + "/other/a")
				host := policy.Host{Files: files}
				// The unit's first process runs before the sensor can have seen the symlink.
				beforeFirstStart := compiled(t, host, text)
				files.put(base+"/private"+c.file, 0o644, 65534, "")
				files.put(base+c.link, fs.ModeSymlink, 0, c.target)
				afterwards := compiled(t, host, text)
				for _, fence := range []*policy.Compiled{beforeFirstStart, recompiled(t, beforeFirstStart, host, text), afterwards} {
					wantVerdicts(t, fence, fence.Identify(eval.Process{Unit: "web.service"}), map[string]string{
						"write " + base + c.file: "", "read " + base + c.file: "",
						"read " + base + "/private/other/a": onlyReads, "write " + base + "/private": onlyWrites,
					})
				}
				if len(afterwards.Warnings()) > 0 {
					t.Errorf("got the warnings %q", afterwards.Warnings())
				}
			})
		}
	}
}

func TestOnlySystemdsOwnSymlinkIsFollowedWithinOnlyWrites(t *testing.T) {
	const text = "programs: {web: {unit: web.service, only_reads: [/var/lib/web/site], only_writes: [/var/lib/web]}}"
	for _, links := range []string{
		"/var/lib/web=private/db", "/var/lib/web=private", "/var/lib/web=private/web/../db",
		"/var/lib/web=private/web /var/lib/private/web=db",
		"/var/lib/web=private/web /var/lib/private/web/site=../db",
		"/var/lib/private/web/site=../db",
		"/var/lib/web/site=../private/db",
	} {
		files := newTree("/var/lib/private/db/a")
		host := policy.Host{Files: files}
		before := compiled(t, host, text)
		for link := range strings.FieldsSeq(links) {
			name, target, _ := strings.Cut(link, "=")
			files.put(name, fs.ModeSymlink, 0, target)
		}
		t.Run(links, func(t *testing.T) {
			for _, c := range []*policy.Compiled{recompiled(t, before, host, text), compiled(t, host, text)} {
				wantVerdicts(t, c, c.Identify(eval.Process{Unit: "web.service"}),
					map[string]string{"read /var/lib/private/db/a": onlyReads, "write /var/lib/private/db/a": onlyWrites})
			}
		})
	}
}

func TestAFenceNeedsNoPrivateDirectoryThatCannotBeCovered(t *testing.T) {
	files := newTree()
	files.mount("/var/lib", 2, "/", "nfs4")
	files.mount("/var/lib/web", 3, "/", "ext4")
	c := compiled(t, policy.Host{Files: files}, "programs: {web: {unit: web.service, only_writes: [/var/lib/web]}}")
	wantVerdicts(t, c, c.Identify(eval.Process{Unit: "web.service"}), map[string]string{"write /var/lib/web/a": ""})
}
