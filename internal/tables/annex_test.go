package tables

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/plan"
)

func flat[T any](a Array[T]) Array[T] {
	all := make([]T, a.Len())
	a.CopyTo(all)
	return ArrayOf(all)
}

// describe gives all that the kernel side can learn of a file, with no index in it.
func (t *Tables) describe(filesystem uint64, path string) string {
	place := t.number(0, filesystem)
	for name := range strings.SplitSeq(path[1:], "/") {
		child := t.name(nodeOf(place), name)
		if child == 0 {
			child = t.wildChild(nodeOf(place), name)
		}
		if child == 0 {
			place &^= uint32(bpf.CPlacePLACE_EXACT)
			break
		}
		place = child
	}
	nodes, words := t.Nodes.added, t.Words.added
	node, swept := nodes[nodeOf(place)], map[uint64]bool{}
	for _, beneath := range slices.Concat(nodes[nodeOf(place):node.End], nodes[node.FirstAnnexed:][:node.Annexed]) {
		swept[beneath.Rule] = true
	}
	return fmt.Sprint(place&(1<<bpf.CPlacePLACE_NODE_SHIFT-1), node.Rule, nodes[node.Warden].Rule, swept,
		words[node.ReadableBy], words[node.ReadableBeneath], words[node.HeirOf], words[node.Programs:][:words[node.Programs]+1])
}

func TestAnAnnexGivesEachFileWhatWholeTablesDo(t *testing.T) {
	fresh, relaid := plan.Device{Major: 9}, 0
	numbers := Numbers{Programs: []uint32{1, 2, 3}, Filesystems: map[plan.Device]uint32{disk: filesystemID, fresh: filesystemID + 1}}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		pathOf := func(names ...string) (path string) {
			for range 1 + random.IntN(2) {
				path += "/" + names[random.IntN(len(names))]
			}
			return path
		}
		base := &plan.Plan{Marks: map[plan.Location]*plan.Mark{}, Programs: []*plan.Program{{}, {}, {}}}
		for i := range 5 {
			base.Rules = append(base.Rules, &plan.Rule{Name: fmt.Sprint(i), Action: "deny"})
		}
		mark := func(order int) *plan.Mark {
			rule, one := base.Rules[random.IntN(len(base.Rules))], []int{random.IntN(3)}
			return []*plan.Mark{{Rule: rule, Order: order}, {Warden: rule}, {ExeOf: one}, {HeirOf: one}, {Fences: plan.Fences{ReadableBy: one}}}[random.IntN(5)]
		}
		// The long names share their first piece.
		oldNames, newNames := []string{"a", "b", "12345678a"}, []string{"c", "12345678c"}
		for i := range 6 {
			base.Marks[plan.Location{Device: disk, Path: pathOf(oldNames...)}] = mark(i)
		}
		annex := *base
		annex.Base, annex.Marks = base, map[plan.Location]*plan.Mark{}
		for i := range 1 + random.IntN(8) {
			at, added := plan.Location{Device: []plan.Device{disk, fresh}[random.IntN(2)], Path: pathOf(newNames...)}, mark(i)
			if random.IntN(3) > 0 {
				at.Path = pathOf(oldNames...) + at.Path
			}
			if added.Rule != nil && random.IntN(2) == 0 {
				at.Path += "/" + plan.Wildcard + "c"
			}
			annex.Marks[at] = added
		}
		merged := *base
		merged.Marks = maps.Collect(annex.AllMarks())

		old, oldErr := Build(base, numbers)
		got, gotErr := Annex(&annex, numbers, old.Outline, old.Arrays)
		want, wantErr := Build(&merged, numbers)
		if oldErr != nil || gotErr != nil || wantErr != nil {
			t.Fatal(oldErr, gotErr, wantErr)
		}
		if got.Pieces.base == nil {
			relaid++
		}
		got.Arrays = Arrays{flat(got.Pieces), flat(got.Nodes), flat(got.Programs), flat(got.Words)}
		all := slices.Concat(oldNames, newNames)
		for range 200 {
			id, file := uint64(filesystemID+random.IntN(2)), pathOf(all...)+strings.Repeat(pathOf(all...), random.IntN(2))
			if want.number(0, id) != 0 && got.describe(id, file) != want.describe(id, file) {
				t.Fatalf("seed %d: %s on %d: got %s, want %s", seed, file, id, got.describe(id, file), want.describe(id, file))
			}
			// The base's trie must either be right, or say that it is not.
			if place := old.byTrie(file); got.Nodes.added[nodeOf(place)].Flags&uint16(bpf.CNodeFlagNODE_HAS_ANNEX) == 0 && place != got.byPieces(file) {
				t.Fatalf("seed %d: the trie gives %s the place %#x, and the pieces %#x", seed, file, place, got.byPieces(file))
			}
		}
		touched := slices.ContainsFunc(slices.Collect(maps.Keys(annex.Marks)), func(at plan.Location) bool { return at.Device == disk })
		if kept := got.Shapes[filesystemID] == old.Shapes[filesystemID]; kept == touched || len(got.Executables) != len(want.Executables) {
			t.Errorf("seed %d: the annex touches the base's filesystem: %t; its shape is kept: %t; %v", seed, touched, kept, got.Executables)
		}
	}
	if relaid == 0 || relaid == 100 {
		t.Errorf("%d annexes needed a larger piece table, which shows too little of one side", relaid)
	}
}

func TestAnnexesThatHangOneNameInDifferentPlacesDifferInShape(t *testing.T) {
	base := planOf(map[string]string{"/srv/keys": "keys"})
	old, shapes := build(t, base), map[uint64]bool{}
	for _, path := range []string{"/data/models", "/srv/data/models"} {
		annex := planOf(map[string]string{path: "models", "/srv/web/models": "models"})
		annex.Base = base
		built, err := Annex(annex, Numbers{Filesystems: map[plan.Device]uint32{disk: filesystemID}}, old.Outline, old.Arrays)
		if err != nil {
			t.Fatal(err)
		}
		shapes[built.Shapes[filesystemID]] = true
	}
	if len(shapes) != 2 {
		t.Error("the cache would keep the first one's places for the second")
	}
}
