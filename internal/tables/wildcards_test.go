package tables

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/plan"
)

// wildChild runs a node's automaton as the kernel side does.
func (t *Tables) wildChild(node uint32, name string) uint32 {
	n := t.Nodes[node]
	if n.Beginnings>>(name[0]%32)&1 == 0 && (n.Endings>>(name[len(name)-1]%32)&1 == 0 || tailOf(name)&n.TailMask != n.Tail) {
		return n.OtherChild
	}
	state, _ := t.piece(node, "")
	if shared := uint32(bpf.CWildStateWILD_SHARED); state&shared != 0 {
		return t.child(state&^shared, name)
	}
	for ; state != 0; name = name[1:] {
		word := t.Words[state]
		if name == "" || word&uint64(bpf.CWildStateWILD_SETTLED) != 0 {
			return uint32(word) & uint32(bpf.CPlacePLACE_MASK)
		}
		next, found := t.piece(uint32(bpf.CLinkLINK_WILDCARDS), string(binary.LittleEndian.AppendUint32(nil, state))+name[:1])
		if state = next; !found {
			state = uint32(word >> bpf.CWildStateWILD_OTHERWISE_SHIFT)
		}
	}
	return 0
}

func (t *Tables) child(node uint32, name string) uint32 {
	if place, found := t.piece(node, name); found {
		return place
	}
	return t.wildChild(node, name)
}

func (t *Tables) ruleOf(path string) uint64 {
	place, _ := t.piece(0, string(rune(filesystemID)))
	for name := range strings.SplitSeq(path[1:], "/") {
		child := t.child(nodeOf(place), name)
		if child == 0 {
			break
		}
		place = child
	}
	return t.keyAt(place)
}

func planInOrder(paths []string) *plan.Plan {
	p := &plan.Plan{}
	for i, path := range paths {
		if slices.Index(paths, path) == i {
			claim(p, path, path)
		}
	}
	return p
}

func TestTheDeepestAndThenTheFirstPatternHasAFile(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		pathOf := func(letters string) (path string) {
			for range 1 + random.IntN(3) {
				path += "/"
				for range 1 + random.IntN(4) {
					path += string(letters[random.IntN(len(letters))])
				}
			}
			return path
		}
		var paths []string
		for range 8 {
			path := strings.ReplaceAll(pathOf("ab"+filetree.Wildcard), filetree.AnyDepth, filetree.Wildcard+"a")
			if random.IntN(8) == 0 {
				path = strings.Replace(path, "/", "/"+filetree.AnyDepth+"/", 1+random.IntN(2))
			}
			paths = append(paths, path)
		}
		built := build(t, planInOrder(paths))
		for range 100 {
			file, want, deepest := pathOf("aabbc")+pathOf("ab"), uint64(0), 0
			for _, path := range paths {
				if depth := filetree.Depth(filetree.Align(path, file).Match); depth > deepest {
					want, deepest = RuleKey(path), depth
				}
			}
			if got := built.ruleOf(file); got != want {
				t.Fatalf("seed %d: %s among %q: got %#x, want %#x", seed, file, paths, got, want)
			}
		}
	}
}

func TestManyWordsToLookForMakeASmallAutomaton(t *testing.T) {
	var last, inTheMiddle []string
	for i := range 30 {
		last = append(last, fmt.Sprintf("/%sw%dx%[1]s", filetree.Wildcard, i))
		inTheMiddle = append(inTheMiddle, last[i]+"/f")
	}
	if built := build(t, planInOrder(last)); len(built.Words) > 3000 || built.ruleOf("/w29xw7x") != RuleKey(last[7]) {
		t.Errorf("it has %d states", len(built.Words))
	}
	if _, err := Build(planInOrder(inTheMiddle), Numbers{}); err == nil || !strings.Contains(err.Error(), "overlap in too many ways") {
		t.Errorf("names that cannot be settled early: %v", err)
	}
}

func TestPatternsWithEveryLastByteLeaveOtherNamesToABareWildcard(t *testing.T) {
	paths := []string{"/home/" + filetree.Wildcard + "/.ssh"}
	for last := range 32 {
		paths = append(paths, fmt.Sprintf("/home/%s.zz%c", filetree.Wildcard, '@'+last))
	}
	if got := build(t, planInOrder(paths)).ruleOf("/home/alice/.ssh"); got != RuleKey(paths[0]) {
		t.Errorf("got %#x, want the rule of %q", got, paths[0])
	}
}

func TestAPatternThatAPathOverridesHasNoSayInMovingTheDirectoryAbove(t *testing.T) {
	every, other := "/home/"+filetree.Wildcard+"/.ssh", "/home/"+filetree.Wildcard+"/.gnupg"
	built := build(t, planInOrder([]string{"/home/alice/.ssh", every, other}))
	root, _ := built.piece(0, string(rune(filesystemID)))
	for user, paths := range map[string][]string{"alice": {"/home/alice/.ssh", other}, "bob": {every, other}} {
		var got []uint64
		list := built.Nodes[nodeOf(built.child(nodeOf(built.child(nodeOf(root), "home")), user))].RulesBeneath
		for _, rule := range built.Words[list+1:][:built.Words[list]] {
			got = append(got, built.Rules[rule].Key)
		}
		if len(got) != 2 || !slices.Contains(got, RuleKey(paths[0])) || !slices.Contains(got, RuleKey(paths[1])) {
			t.Errorf("%s: got %#x, want the rules of %q", user, got, paths)
		}
	}
}
