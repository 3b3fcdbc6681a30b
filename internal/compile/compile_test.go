package compile_test

import (
	"fmt"
	"io/fs"
	"net/netip"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/eval"
	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/resolve"
	"github.com/lintel/lintel/policy"
)

func TestAPathCoversWholeComponentsAndEveryMountOfThem(t *testing.T) {
	files := newTree("/srv/keys/a", "/srv/keys2/a")
	files.mount("/mnt", 1, "/srv", "ext4")
	files.mount("/srv/keys/inner/disk", 2, "/", "xfs")
	files.mount("/elsewhere", 2, "/sub", "xfs")
	files.mount("/srv/keys/proc", 3, "/", "proc")
	c := compiled(t, policy.Host{Files: files}, "rules: {outer: {files: [/srv/keys]}, inner: {files: [/srv/keys/inner]}}")
	wantRules(t, c, map[string]string{
		"/srv/keys": "outer", "/srv/keys/a": "outer", "/mnt/keys/a": "outer", "/srv/keys/inner/disk/a": "inner", "/elsewhere/a": "inner",
		"/srv/keys2/a": "", "/srv": "", "/mnt": "", "/srv/keys/proc/a": "",
	})
}

func TestSymlinksAreFollowedOnlyWhereRootAloneCouldChangeThem(t *testing.T) {
	for name, c := range map[string]struct {
		dirMode         fs.FileMode
		dirUID, linkUID uint32
		followed        bool
	}{
		"root's":                {0o755, 0, 0, true},
		"root's, in /tmp":       {0o777 | fs.ModeSticky, 0, 0, true},
		"a user's, in /tmp":     {0o777 | fs.ModeSticky, 0, 1000, false},
		"in a user's directory": {0o755, 1000, 0, false},
		"in a group's":          {0o775, 0, 0, false},
	} {
		files := newTree("/target/a")
		files.put("/dir", fs.ModeDir|c.dirMode, c.dirUID, "")
		files.put("/dir/link", fs.ModeSymlink, c.linkUID, "../target")
		verdict := compiled(t, policy.Host{Files: files}, "rules: {r: {files: [/dir/link]}}").DecideFile(eval.Identity{}, policy.Read, "/target/a")
		if verdict.Allowed == c.followed {
			t.Errorf("%s: %+v", name, verdict)
		}
	}
}

func TestASymlinkLoopIsAWarning(t *testing.T) {
	files := newTree()
	files.put("/loop", fs.ModeSymlink, 0, "loop/loop/loop")
	wantSaid(t, policy.Problems(compiled(t, policy.Host{Files: files}, "rules: {r: {files: [/loop]}}").Warnings()), "loops")
}

func TestTwoRulesOnOneFile(t *testing.T) {
	const text = "rules:\n  a: {files: [/link], read: [everyone]}\n  b: {files: [/data]}"
	files := newTree("/data/a")
	host := policy.Host{Files: files}
	before := compiled(t, host, text)

	files.put("/link", fs.ModeSymlink, 0, "/data")
	_, err := policy.Compile(parsed(t, text), host, policy.CompileOptions{})
	wantSaid(t, err, `p.yaml:4:15: rule "b" does not decide on "/data", because rule "a" (p.yaml:3:3) names the same file`)

	// Found late, the conflict costs the newcomer its match, however often it is found again.
	for range 2 {
		before = recompiled(t, before, host, text)
		wantRules(t, before, map[string]string{"/data/a": "b"})
		wantSaid(t, policy.Problems(before.Warnings()), `rule "a" does not decide on "/data"`)
	}
}

func TestNoChangeToTheHostLeadsALaxRuleInsideAStrictOne(t *testing.T) {
	const text = "rules: {lax: {files: [/etc/app, /home/*/public], read: [everyone]}, strict: {files: [/srv/keys, /home]}}"
	files := newTree("/srv/keys/key", "/srv/keys/sub/key", "/srv/work/f", "/opt/app/f", "/data/home/a/f")
	files.put("/etc/app", fs.ModeSymlink, 0, "/opt/app")
	files.put("/home", fs.ModeSymlink, 0, "/data/home")
	host := policy.Host{Files: files}
	c := compiled(t, host, text)

	files.mount("/opt/app/mounted", 2, "/", "overlay")
	files.mounts[1].UpperDir, files.mounts[1].WorkDir = "/srv/keys/sub", "/srv/work"
	c = recompiled(t, c, host, text)
	files.put("/etc/app", fs.ModeSymlink, 0, "/srv/keys/key")
	files.put("/data/home/b/public", 0o644, 0, "")
	for range 2 {
		c = recompiled(t, c, host, text)
		wantRules(t, c, map[string]string{"/srv/keys/key": "strict", "/srv/keys/sub/key": "strict"})
		wantSaid(t, policy.Problems(c.Warnings()), `rule "lax" can only refuse on "/srv/keys/key", which now leads inside rule "strict"`)
	}
	// The policy itself nests this one.
	if verdict := c.DecideFile(eval.Identity{}, policy.Read, "/home/b/public"); !verdict.Allowed {
		t.Errorf("a new match: %+v", verdict)
	}
}

func TestNoNewSymlinkTakesAFileFromAWildcardOrFromBeneathAMount(t *testing.T) {
	const text = "rules: {lax: {files: [/one, /two], read: [everyone]}, wild: {files: [/keys/*]}, strict: {files: [/srv]}}"
	files := newTree("/keys/key", "/srv/key")
	files.mount("/view", 1, "/", "ext4")
	host := policy.Host{Files: files}
	c := compiled(t, host, text)
	files.put("/one", fs.ModeSymlink, 0, "/keys/key")
	files.put("/two", fs.ModeSymlink, 0, "/srv/key")
	c = recompiled(t, c, host, text)
	files.mount("/srv", 2, "/", "tmpfs")
	for range 2 {
		c = recompiled(t, c, host, text)
		wantRules(t, c, map[string]string{"/keys/key": "wild", "/view/srv/key": "strict"})
	}
}

func TestARuleDoesNotWinAPathByPassingThroughIt(t *testing.T) {
	const text = "rules: {lax: {files: [/link], read: [everyone]}, strict: {files: [/keys]}}"
	files := newTree("/keys/key", "/moved/key")
	host := policy.Host{Files: files}
	c := compiled(t, host, text)
	for _, link := range [][2]string{{"/link", "/keys"}, {"/keys", "/moved"}} {
		files.put(link[0], fs.ModeSymlink, 0, link[1])
		c = recompiled(t, c, host, text)
	}
	files.put("/keys", fs.ModeDir|0o755, 0, "")
	wantRules(t, recompiled(t, c, host, text), map[string]string{"/keys/key": "strict"})
}

func TestAPatternCoversMatchesThatAreNotThereYet(t *testing.T) {
	files := newTree("/home/zoe/id_rsa")
	files.put("/home/moved", fs.ModeSymlink, 0, "/data/moved")
	files.put("/home/eve", fs.ModeSymlink, 1000, "/srv")
	files.put("/data/moved/f", 0o644, 0, "")
	files.mount("/home/disk", 2, "/", "ext4")
	const text = "rules: {r: {files: [/home/*/id_*]}}"
	c := compiled(t, policy.Host{Files: files}, text)
	wantRules(t, c, map[string]string{
		"/home/zoe/id_rsa": "r", "/home/new/id_/f": "r", "/home/disk/id_1": "r", "/data/moved/id_1": "r",
		"/home/zoe/id": "", "/home/disk/a/id_1": "", "/srv/id_1": "", "/home/id_1": "",
	})
	if paths := resolve.Paths(parsed(t, text), c.Result, files); len(paths) != 1 || paths[0].Real != "/home/zoe/id_rsa" {
		t.Errorf("the paths are %+v", paths)
	}
}

type countingTree struct {
	*tree
	looks *int
}

func (t countingTree) Lstat(name string) (filetree.FileInfo, error) {
	*t.looks++
	return t.tree.Lstat(name)
}

func (t countingTree) ReadDir(name string) ([]string, error) {
	*t.looks++
	return t.tree.ReadDir(name)
}

func TestManyPatternsCostOneListing(t *testing.T) {
	const homes = 100
	files, text := countingTree{newTree(), new(int)}, "rules: {r: {files: ["
	for i := range homes {
		files.put(fmt.Sprintf("/home/u%d/f", i), 0o644, 0, "")
	}
	for i := range 1000 {
		text += fmt.Sprintf("/home/*/secret%d, ", i)
	}
	c := compiled(t, policy.Host{Files: files}, text+"]}}")
	if *files.looks > 3*homes {
		t.Errorf("compiling took %d looks at the host", *files.looks)
	}
	// Each directory is looked into twice before its status is trusted, which takes four polls in any order.
	for range 5 {
		*files.looks = 0
		if c.Stale() {
			t.Error("it is stale")
		}
	}
	if *files.looks > homes {
		t.Errorf("a poll takes %d looks at the host", *files.looks)
	}
}

func TestAFloodOfFUSEMountsLeavesRoomForOtherFilesystems(t *testing.T) {
	files := newTree()
	for i := range uint32(2100) {
		files.mount(fmt.Sprint("/home/eve/", i), i+2, "/", "fuse.x")
	}
	files.mount("/home/zoe", 9000, "/", "ext4")
	c := compiled(t, policy.Host{Files: files}, "rules: {r: {files: [/home]}}")
	wantRules(t, c, map[string]string{"/home/zoe/f": "r", "/home/eve/0/f": "r"})
	wantSaid(t, policy.Problems(c.Warnings()), "more than 2048 are FUSE")
	if count := len(c.Plan.Filesystems); count != 2050 {
		t.Errorf("the plan has %d filesystems", count)
	}
}

func TestARuleOnASwappedSymlinkIsToldToNameTheDirectory(t *testing.T) {
	files := newTree("/run/sa/..1/token")
	files.put("/run/sa/..data", fs.ModeSymlink, 0, "..1")
	files.put("/run/sa/token", fs.ModeSymlink, 0, "..data/token")
	wantSaid(t, policy.Problems(compiled(t, policy.Host{Files: files}, "rules: {r: {files: [/run/sa/token]}}").Warnings()), "name the directory")
	if warnings := compiled(t, policy.Host{Files: files}, "rules: {r: {files: [/run/sa]}}").Warnings(); len(warnings) > 0 {
		t.Errorf("the directory: %v", warnings)
	}
}

func TestAScriptAmongMatchesCostsTheOthersNothing(t *testing.T) {
	files := newTree("/opt/1/tool")
	files.put("/opt/2/tool", 0o755, 0, "#!/bin/sh\n")
	c := compiled(t, policy.Host{Files: files}, "rules: {r: {files: [/keys], read: [/opt/*/tool]}}")
	if len(c.Identify(eval.Process{Executable: "/opt/1/tool"}).Holds) != 1 {
		t.Error("the executable has no grant")
	}
	wantSaid(t, policy.Problems(c.Warnings()), `"/opt/2/tool" earns no grants, because it is a script`)
}

func TestALinkToBusyBoxIsSaidToGrantAllOfIt(t *testing.T) {
	files := newTree("/bin/busybox", "/keys")
	files.put("/bin/su", fs.ModeSymlink, 0, "busybox")
	c := compiled(t, policy.Host{Files: files}, "rules: {r: {files: [/keys], read: [/bin/su]}}")
	wantSaid(t, policy.Problems(c.Warnings()), `"/bin/su" is a link to "/bin/busybox", so it stands for all`)
	for _, program := range []string{"{exe: /bin/busybox}", "{exe: /bin/su, args: [user]}"} {
		c := compiled(t, policy.Host{Files: files}, "programs: {p: "+program+"}\nrules: {r: {files: [/keys], read: [p]}}")
		if said := policy.Problems(c.Warnings()).Error(); strings.Contains(said, "stands for all") {
			t.Errorf("%s: %s", program, said)
		}
	}
}

func TestAWrittenPathBeatsAMatch(t *testing.T) {
	c := compiled(t, policy.Host{Files: newTree("/home/a/f", "/home/b/f", "/home/file")},
		"rules: {all: {files: [/home/*/.ssh]}, one: {files: [/home/b/.ssh]}}")
	wantRules(t, c, map[string]string{"/home/a/.ssh/id": "all", "/home/b/.ssh/id": "one", "/home/a/f": ""})
}

func TestAMountDoesNotChangeWhichRuleHasTheFilesThatItHides(t *testing.T) {
	files := newTree("/home/a/key", "/home/a/cert")
	files.mount("/view", 1, "/", "ext4")
	files.mount("/home/a", 2, "/", "tmpfs")
	c := compiled(t, policy.Host{Files: files}, "rules: {first: {files: [/home/a/c*]}, any: {files: [/home/*/*]}, written: {files: [/home/a/key]}}")
	wantRules(t, c, map[string]string{"/home/a/key": "written", "/view/home/a/key": "written", "/home/a/cert": "first", "/view/home/a/cert": "first"})
}

func TestStaleSeesWhatMattersAndNothingElse(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*tree)
		stale  bool
	}{
		"nothing":                   {func(*tree) {}, false},
		"an unrelated file":         {func(files *tree) { files.put("/srv/log", 0o644, 0, "") }, false},
		"a new match":               {func(files *tree) { files.put("/home/b", fs.ModeDir, 1000, "") }, false},
		"a match that is a symlink": {func(files *tree) { files.put("/home/a/.ssh", fs.ModeSymlink, 0, "/srv") }, true},
		"a mount elsewhere":         {func(files *tree) { files.mount("/home/a/f", 2, "/", "tmpfs") }, false},
		"a missing path made":       {func(files *tree) { files.put("/srv/later", fs.ModeSymlink, 0, "/home") }, true},
		"a symlink changed":         {func(files *tree) { files.put("/srv/link", fs.ModeSymlink, 0, "/home") }, true},
		"a path made a symlink":     {func(files *tree) { files.put("/srv/real", fs.ModeSymlink, 0, "/home") }, true},
		"a parent made a symlink":   {func(files *tree) { files.put("/opt", fs.ModeSymlink, 0, "/home") }, true},
		"a mount":                   {func(files *tree) { files.mount("/srv/real/f", 2, "/", "tmpfs") }, true},
	} {
		files := newTree("/home/a/f", "/srv/real/f", "/opt/tool")
		files.put("/srv/link", fs.ModeSymlink, 0, "real")
		files.put("/srv/odd", fs.ModeSymlink, 0, "missing/../link")
		result := compiled(t, policy.Host{Files: files}, "rules: {r: {files: [/home/*/.ssh, /srv/later, /srv/link, /srv/odd], read: [/opt/tool]}}")
		for range 3 {
			result.Stale()
		}
		c.change(files)
		if result.Stale() != c.stale {
			t.Errorf("%s: stale is %t", name, !c.stale)
		}
	}
}

func TestASymlinkOnANewMountLendsNoIdentity(t *testing.T) {
	const text = "rules: {r: {files: [/keys], read: [/opt/app/tool]}}"
	files := newTree("/opt/app/tool", "/planted/tool")
	host := policy.Host{Files: files}
	before := compiled(t, host, text)
	files.mount("/opt", 2, "/", "tmpfs")
	files.put("/opt/app", fs.ModeSymlink, 0, "/planted")
	planted := eval.Process{Executable: "/planted/tool"}
	if holds := recompiled(t, before, host, text).Identify(planted).Holds; len(holds) != 0 {
		t.Errorf("the planted file holds the grants of %s", holds[0].Name)
	}
	if len(compiled(t, host, text).Identify(planted).Holds) != 1 {
		t.Error("the owner's own reload does not accept the new file")
	}
}

func TestAContainersRuleGoesThroughItsMounts(t *testing.T) {
	const text = "rules: {w: {container: {namespace: ml, labels: {app: ll*}}, files: [/models], read: [/bin/server]}}"
	container := func(id, app string, device uint32) policy.Container {
		files := &tree{files: map[string]file{}}
		files.mount("/", device, "/", "overlay")
		files.mount("/models", 1, "/volumes/"+id, "ext4")
		files.put("/bin/server", 0o755, 0, "")
		return policy.Container{ID: id, Namespace: "ml", Labels: map[string]string{"app": app}, Cgroup: uint64(device), Files: files}
	}
	host := policy.Host{Files: newTree("/bin/server"), Containers: []policy.Container{container("a", "llm", 10), container("b", "web", 11)}}
	c := compiled(t, host, text)
	wantRules(t, c, map[string]string{"/volumes/a/weights": "w", "/volumes/b/weights": "", "/models/weights": ""})
	for id, want := range map[string]int{"a": 1, "b": 0, "": 0} {
		if got := len(c.Identify(eval.Process{Executable: "/bin/server", ContainerID: id}).Holds); got != want {
			t.Errorf("the server in container %q holds %d grants", id, got)
		}
	}
	host.Containers = host.Containers[1:]
	wantRules(t, recompiled(t, c, host, text), map[string]string{"/volumes/a/weights": ""})
}

func TestTheMostSpecificAddressDecides(t *testing.T) {
	host := policy.Host{Files: newTree(), Names: map[string][]netip.Addr{"kms.example": {netip.MustParseAddr("::ffff:192.0.2.9")}}}
	c := compiled(t, host, `
rules:
  wide: {addresses: [192.0.2.0/24]}
  ports: {addresses: ["192.0.2.0/24:400-500"]}
  host: {addresses: ["192.0.2.7:1-1000", "192.0.2.9:443"]}
  named: {addresses: ["kms.example:443", "kms.example:444"]}`)
	for peer, rule := range map[string]string{
		"192.0.2.1:80": "wide", "192.0.2.1:443": "ports", "192.0.2.7:443": "host", "192.0.2.7:1001": "wide",
		"[::ffff:192.0.2.9]:443": "host", "192.0.2.9:444": "named", "192.0.3.1:443": "",
	} {
		if got := c.DecideConnect(eval.Identity{}, netip.MustParseAddrPort(peer)); got.Rule != rule {
			t.Errorf("%s: got %+v, want rule %q", peer, got, rule)
		}
	}
	wantSaid(t, policy.Problems(c.Warnings()), `rule "named" does not cover 192.0.2.9`)
}

func TestARuleOnANameKeepsItsListenersWhereAnotherHasOnlyItsPeers(t *testing.T) {
	host := policy.Host{Files: newTree(), Names: map[string][]netip.Addr{"own.example": {netip.MustParseAddr("192.0.2.9")}}}
	c := compiled(t, host, `rules:
  peers: {addresses: ["192.0.2.9:443"], connect: [everyone]}
  listeners: {addresses: ["own.example:443"], connect: [everyone], listen: []}`)
	if got := c.DecideListen(eval.Identity{}, netip.MustParseAddrPort("192.0.2.9:443")); !got.Refused() || got.Rule != "listeners" {
		t.Errorf("got %+v, want a refusal by the rule on the name", got)
	}
}

func TestLockOutsNeedForce(t *testing.T) {
	files := newTree("/bin/sh", "/usr/bin/lintel", "/etc/passwd", "/etc/lintel/policy.yaml", "/lib/x86_64-linux-gnu/libc.so.6")
	files.put("/dev/null", fs.ModeDevice|fs.ModeCharDevice, 0, "")
	withProcfs(files, "/proc").put("/proc/1/cmdline", 0o444, 0, "")
	host := policy.Host{Files: files}
	options := policy.CompileOptions{Self: "/usr/bin/lintel", Needs: []string{"/etc/lintel/policy.yaml"}, NeedsWrite: []string{"/var/lib/lintel"}}
	for text, victim := range map[string]string{
		"rules: {r: {files: [/]}}":                                      "ordinary programs",
		"rules: {r: {files: [/lib]}}":                                   "ordinary programs",
		"rules: {r: {files: [/usr], read: [everyone], run: []}}":        "ordinary programs",
		"rules: {r: {devices: [/dev/null]}}":                            "ordinary programs",
		"programs: {all: {user: \"0\", only_runs: [/usr/bin/lintel]}}":  "ordinary programs",
		"rules: {r: {files: [/etc/lintel]}}":                            "Lintel itself",
		"rules: {r: {files: [/var], read: [everyone]}}":                 "Lintel itself",
		"rules: {r: {files: [/proc/*/cmdline]}}":                        "Lintel itself",
		"rules: {r: {files: [/proc/*/environ]}}":                        "",
		"rules: {r: {files: [/usr, /etc, /lib], read: [everyone]}}":     "",
		"rules: {r: {files: [/etc/lintel], read: [/usr/bin/lintel]}}":   "",
		"rules: {r: {files: [/etc], quiet: [everyone]}}":                "ordinary programs",
		"rules: {r: {files: [/etc], action: audit, quiet: [everyone]}}": "",
	} {
		_, err := policy.Compile(parsed(t, text), host, options)
		if victim == "" && err != nil || victim != "" && (err == nil || !strings.Contains(err.Error(), "would stop "+victim)) {
			t.Errorf("%s: %v", text, err)
		}
		for _, override := range []policy.CompileOptions{{Force: true}, {Audit: true}} {
			if _, err := policy.Compile(parsed(t, text), host, override); err != nil {
				t.Errorf("%s with %+v: %v", text, override, err)
			}
		}
	}
}

func TestWhatCannotBeCompiledIsNamed(t *testing.T) {
	files := newTree()
	files.mount("/srv/net", 2, "/", "nfs4")
	files.mount("/efi", 3, "/", "vfat")
	whole := compiled(t, policy.Host{Files: files}, "rules: {r: {files: [/srv, /efi]}}")
	wantSaid(t, policy.Problems(whole.Warnings()), `"/srv/net" is not covered, because it is on nfs4`)
	wantRules(t, whole, map[string]string{"/efi/BOOT": "r"})
	for text, part := range map[string]string{
		"rules: {r: {files: [/efi/boot]}}":                                    "many spellings",
		"rules: {r: {files: [/srv/net/a]}}":                                   "because it is on nfs4",
		"programs: {p: {user: nobody-here}}":                                  `the user "nobody-here" is not in /etc/passwd`,
		"programs: {p: {exe: /a, args: [" + strings.Repeat("x", 5000) + "]}}": "the limit is",
	} {
		_, err := policy.Compile(parsed(t, text), policy.Host{Files: files}, policy.CompileOptions{})
		wantSaid(t, err, part)
	}
}

// lockedTree refuses what a sensor with no CAP_DAC_READ_SEARCH is refused.
type lockedTree struct {
	*tree
	locked string
}

func (t lockedTree) Lstat(name string) (filetree.FileInfo, error) {
	if strings.HasPrefix(name, t.locked+"/") {
		return filetree.FileInfo{}, fs.ErrPermission
	}
	return t.tree.Lstat(name)
}

func (t lockedTree) ReadDir(dir string) ([]string, error) {
	if dir == t.locked {
		return nil, fs.ErrPermission
	}
	return t.tree.ReadDir(dir)
}

func TestAWildcardThatCannotBeFollowedIsReported(t *testing.T) {
	files := newTree("/home/a/.ssh/id_1", "/home/b/.ssh/id_2")
	for _, locked := range []string{"/home/b", "/home/b/.ssh"} {
		c := compiled(t, policy.Host{Files: lockedTree{files, locked}}, "rules: {keys: {files: [/home/*/.ssh/id_*]}}")
		wantRules(t, c, map[string]string{"/home/a/.ssh/id_1": "keys", "/home/b/.ssh/id_2": "keys"})
		wantSaid(t, policy.Problems(c.Warnings()), `"`+locked+`" cannot be listed: permission denied`)
	}
}
