package tables

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/kind"
	"github.com/lintel/lintel/internal/plan"
)

const filesystemID = 7

var (
	disk  = filetree.Device{Major: 8}
	layer = &plan.Layer{Number: 1}
)

func build(t *testing.T, p *plan.Plan, programs ...uint32) *Tables {
	t.Helper()
	built, err := Build(p, Numbers{Programs: programs, Filesystems: map[filetree.Device]uint32{disk: filesystemID}})
	if err != nil {
		t.Fatal(err)
	}
	return built
}

// claim puts a rule on a path, in the one layer that these tests have.
func claim(p *plan.Plan, at, name string) *plan.Rule {
	rule := &plan.Rule{Name: name, Key: name, Kind: kind.Files, Layer: layer, Action: "deny"}
	p.Files = append(p.Files, plan.FileClaim{
		Location: filetree.Location{Device: disk, Path: at},
		Claim:    plan.Claim{Rule: rule, Position: &rule.Position, Order: int32(len(p.Files)), IsDeep: strings.Contains(at, filetree.AnyDepth)},
	})
	return rule
}

func planOf(rules map[string]string) *plan.Plan {
	p := &plan.Plan{}
	for _, at := range slices.Sorted(maps.Keys(rules)) {
		claim(p, at, rules[at])
	}
	return p
}

func (t *Tables) rulesIn(list uint32) (rules []bpf.CRule) {
	for i := uint64(0); list != 0 && i < t.Words[list]; i++ {
		rules = append(rules, t.Rules[t.Words[uint64(list)+1+i]])
	}
	return rules
}

// keyAt returns that of a place's only rule, or 0.
func (t *Tables) keyAt(place uint32) (key uint64) {
	for _, rule := range t.rulesIn(t.Nodes[nodeOf(place)].Rules) {
		key ^= rule.Key
	}
	return key
}

// byTrie reads the tables as the kernel side does for a directory's whole path.
func (t *Tables) byTrie(dir string) (place uint32) {
	link, text := uint32(filesystemID), strings.TrimLeft(dir+"/", "/")
	for ; len(text) >= chunkBytes; text = text[chunkBytes:] {
		i := slices.Index(t.ChunkKeys, bpf.CChunkKey{Link: link, Text: [chunkBytes]byte([]byte(text))})
		if i < 0 {
			break
		}
		link = t.ChunkValues[i]
	}
	longest := -1
	for i, key := range t.TrieKeys {
		if size := int(key.Bits-linkBits) / 8; key.Link == link && size > longest && strings.HasPrefix(text, string(key.Text[:size])) {
			longest, place = size, t.TrieValues[i].Value
		}
	}
	return place
}

func (t *Tables) piece(link uint32, text string) (value uint32, found bool) {
	if piece := seat(t.Pieces, link, wordOf(text)); piece != nil {
		value = piece.Value
	}
	return value, value != 0
}

// byPieces reads them as it does from a cached parent, one name at a time.
func (t *Tables) byPieces(dir string) uint32 {
	place, _ := t.piece(0, string(rune(filesystemID)))
	for name := range strings.FieldsFuncSeq(dir, func(c rune) bool { return c == '/' }) {
		value, found := nodeOf(place), true
		for ; found && len(name) >= pieceBytes; name = name[pieceBytes:] {
			value, found = t.piece(value, name)
		}
		if found {
			value, found = t.piece(value, name)
		}
		if !found {
			break
		}
		place = value
	}
	return place
}

func nodeOf(place uint32) uint32 { return place >> bpf.CPlacePLACE_NODE_SHIFT }

// randomPath has names of the lengths around a piece's and a chunk's, from so few that paths often share a start.
func randomPath(random *rand.Rand) (result string) {
	lengths := []int{1, 2, pieceBytes - 1, pieceBytes, 2 * pieceBytes, chunkBytes - 2, chunkBytes - 1, chunkBytes, 255}
	for range 1 + random.IntN(4) {
		result += "/" + strings.Repeat("a", lengths[random.IntN(len(lengths))])
	}
	return result
}

func TestTheTrieAndThePiecesBothFindTheNearestRule(t *testing.T) {
	for seed := range uint64(30) {
		random, rules := rand.New(rand.NewPCG(seed, 0)), map[string]string{}
		for i := range 25 {
			rules[randomPath(random)] = fmt.Sprint("rule", i)
		}
		built := build(t, planOf(rules))
		for range 100 {
			dir, want := randomPath(random), uint64(0)
			for above := dir; above != "/" && want == 0; above = path.Dir(above) {
				if rules[above] != "" {
					want = RuleKey(rules[above])
				}
			}
			place := built.byTrie(dir)
			covered := place&uint32(bpf.CPlacePLACE_COVERED) != 0
			if place != built.byPieces(dir) || built.keyAt(place) != want || covered != (want != 0) {
				t.Fatalf("seed %d: %s: the trie gives %#x, the pieces %#x, and the rule is %#x", seed, dir, place, built.byPieces(dir), want)
			}
		}
		if again := build(t, planOf(rules)); again.Digest != built.Digest {
			t.Errorf("seed %d: one plan gives two sets of tables", seed)
		}
	}
}

func TestADirectoryOnTheWayToRulesIsInItsFirstBucket(t *testing.T) {
	rules := map[string]string{}
	for i := range 10000 {
		rules[fmt.Sprintf("/srv/%d/%d", i%1000, i)] = "rule"
	}
	built := build(t, planOf(rules))
	branches := 0
	for at, bucket := range built.Pieces {
		for _, piece := range bucket.Pieces {
			if piece.Value&uint32(bpf.CPlacePLACE_BRANCH) == 0 {
				continue
			}
			if branches++; firstBucket(built.Pieces, piece.Link, piece.Text) != uint32(at) {
				t.Errorf("node %d is in a later bucket", nodeOf(piece.Value))
			}
		}
	}
	if branches != 1002 {
		t.Errorf("found %d branches, want the root, /srv and its 1,000", branches)
	}
}

func TestANodeListsTheRulesBeneathIt(t *testing.T) {
	built := build(t, planOf(map[string]string{"/a/b": "b", "/a/c/d": "d", "/a-": "dash", "/ab": "ab"}))
	for dir, want := range map[string][]string{"/a": {"b", "d"}, "/a/c": {"d"}, "/ab": nil, "/": {"dash", "b", "d", "ab"}} {
		var got, keys []uint64
		for _, rule := range built.rulesIn(built.Nodes[nodeOf(built.byTrie(dir))].RulesBeneath) {
			got = append(got, rule.Key)
		}
		for _, name := range want {
			keys = append(keys, RuleKey(name))
		}
		if slices.Sort(keys); !slices.Equal(slices.Sorted(slices.Values(got)), keys) {
			t.Errorf("%s: got %x, want %v", dir, got, want)
		}
	}
	const ruledChild = uint32(bpf.CPlacePLACE_RULED_CHILD)
	if parent, grandparent := built.byTrie("/a/c"), build(t, planOf(map[string]string{"/a/c/d": "d"})).byTrie("/a"); parent&ruledChild == 0 || grandparent&ruledChild != 0 {
		t.Errorf("a rule's parent is %#x, and its grandparent %#x", parent, grandparent)
	}
}

func TestASetHoldsProgramsBySlot(t *testing.T) {
	const serial = uint32(bpf.CLimitPROGRAM_SLOTS)
	p := &plan.Plan{Programs: []*plan.Program{{}, {}, {}}}
	claim(p, "/a", "a").Rights = []plan.Right{{Operation: kind.Read, May: plan.Set{Programs: []int{0, 2}}}, {Operation: kind.Run, May: plan.Set{Everyone: true}}}
	built := build(t, p, 5*serial+70, serial, 9*serial+3)
	may := built.rulesIn(built.Nodes[nodeOf(built.byTrie("/a"))].Rules)[0].May
	if read := built.Words[may[0]:][:2]; !slices.Equal(read, []uint64{1 << 3, 1 << (70 - 64)}) || built.Programs[70].Id != 5*serial+70 {
		t.Errorf("the readers are %b", read)
	}
	if may[1] != uint32(bpf.CSetSET_NOBODY) || may[2] != uint32(bpf.CSetSET_EVERYONE) {
		t.Errorf("the sets are %v", may)
	}
}
