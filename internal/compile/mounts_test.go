package compile_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/eval"
	"github.com/lintel/lintel/policy"
)

func TestAnExceptionToAPatternHoldsOnAFilesystemOfItsOwn(t *testing.T) {
	files := newTree("/home/bob/notes")
	files.mount("/home/alice", 2, "/", "ext4")
	c := compiled(t, policy.Host{Files: files}, `rules: {homes: {files: [/home/*]}, shared: {files: [/home/alice], read: [everyone]}}`)
	wantRules(t, c, map[string]string{"/home/bob/notes": "homes"})
	if verdict := c.DecideFile(eval.Identity{}, policy.Read, "/home/alice/notes"); verdict.Refused() || len(c.Warnings()) > 0 {
		t.Errorf("got %+v, and the warnings %v", verdict, c.Warnings())
	}
}

// overlapping returns a path that is likely to match what others do.
func (h *changingHost) overlapping() string {
	names := strings.Split("/top"+h.path(), "/")
	for i := 2; i < len(names); i++ {
		names[i] = h.oneOf(names[i], names[i], "*", "a*", "*b")
	}
	if h.random.IntN(4) == 0 {
		names = slices.Insert(names, 2+h.random.IntN(len(names)-2), "**")
	}
	return strings.Join(names, "/")
}

func TestANewFilesystemChangesNoVerdict(t *testing.T) {
	compared := 0
	for seed := range uint64(400) {
		h, text := newChangingHost(seed), "rules:\n"
		for i := range 6 {
			text += fmt.Sprintf("  r%d: {files: [%s], read: %s, action: %s}\n", i, h.overlapping(), h.oneOf("[]", "[everyone]"), h.oneOf("deny", "deny", "audit"))
		}
		// Two of the rules may have one path.
		if !compiles(h.Host, text) {
			continue
		}
		var paths []string
		var before []eval.Verdict
		c, points := newFollower(t, h.Host, text), []string{"/top" + h.path(), "/top" + h.path()}
		for range 30 {
			paths = append(paths, h.oneOf(points...)+h.oneOf("", h.path()))
			before = append(before, c.DecideFile(eval.Identity{}, policy.Read, paths[len(paths)-1]))
		}
		for _, point := range points {
			h.mount(h.files, point, "tmpfs")
			c.follow(h.Host, nil)
			for how, with := range map[string]*policy.Compiled{"followed": c.Compiled, "loaded": compiled(t, h.Host, text)} {
				for i, path := range paths {
					if compared++; with.DecideFile(eval.Identity{}, policy.Read, path).Refused() != before[i].Refused() {
						t.Fatalf("seed %d, %s: %s was %+v, until %v had mounts, under\n%s", seed, how, path, before[i], points, text)
					}
				}
			}
		}
	}
	if compared < 10_000 {
		t.Errorf("%d verdicts show too little", compared)
	}
}
