package sensor

import (
	"bytes"
	"encoding/binary"
	"os"
	"reflect"
	"testing"
	"unsafe"

	"github.com/lintel/lintel/internal/bpf"
	"github.com/lintel/lintel/internal/filetree"
	"github.com/lintel/lintel/internal/manifest"
	"github.com/lintel/lintel/internal/migrate"
	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/tables"
)

// A sensor takes these over from the one before. Changing one needs a new format version, and a migration.
func TestPinnedFormat1KeepsItsLayout(t *testing.T) {
	for name, c := range map[string][2]uintptr{
		"ledger":            {unsafe.Sizeof(bpf.CLedger{}), 65664},
		"ledger's folds":    {unsafe.Offsetof(bpf.CLedger{}.Folds), 128},
		"counters":          {unsafe.Sizeof(bpf.CCounters{}), 840},
		"tally":             {unsafe.Sizeof(bpf.CTally{}), 120},
		"filesystem":        {unsafe.Sizeof(bpf.CFilesystem{}), 8},
		"event's sizes":     {unsafe.Offsetof(bpf.CEvent{}.Sizes), 64},
		"active generation": {unsafe.Offsetof(bpf.CState{}.Active), 0},
		"memberships":       {unsafe.Offsetof(bpf.CProcess{}.Memberships), 4},
		"ring":              {uintptr(ringBytes), 4 << 20},
		"a rule's key":      {uintptr(tables.RuleKey("keys")), 0xffcec874073fa548},
	} {
		if c[0] != c[1] {
			t.Errorf("%s: %d, and in format 1 %d", name, c[0], c[1])
		}
	}
}

func decodeManifest(packed []byte) (*manifest.Manifest, error) {
	return migrate.Manifest(0, func(uint32) ([]byte, error) { return packed, nil })
}

func TestAManifestOfFormat1OpensWhole(t *testing.T) {
	disk := filetree.Device{Major: 8, Minor: 1}
	anchor := filetree.Anchor{Root: "/", Point: "/srv"}
	bindings := map[string][]plan.Binding{"/srv/*": {{
		Real: "/srv/\xff", Location: filetree.Location{Device: disk, Path: "/\xff"}, Anchor: anchor, Kind: plan.Mirror,
		Uncacheable: true, Outbid: true, Shebang: "/bin/sh",
	}}}
	want := &manifest.Manifest{
		Policy: "sha256:1", Tables: "2", Note: []byte("note"), Serial: 3,
		ProgramIDs: map[string]uint32{"key": 4096}, ProgramNames: map[uint32]string{4096: "signer"}, Executables: map[uint64]bool{5: true},
		Rules:       map[uint64]manifest.Rule{8: {Name: "keys", Digest: "sha256:1", Operations: 7, Actions: 2}},
		Filesystems: map[filetree.Device]uint32{disk: 6}, Anchors: map[filetree.Device][]filetree.Anchor{disk: {anchor}},
		Memory: &plan.Memory{Scopes: map[string]*plan.Scope{"": {
			Mounts: []plan.Mount{{ID: 2, Parent: 1, Device: disk, Anchor: anchor}}, Identities: bindings,
			Covers: map[string][]plan.Binding{"/srv/*": bindings["/srv/*"], filetree.Pattern("/srv/*"): bindings["/srv/*"]},
		}}},
	}
	pages, err := encodeManifest(want)
	if err != nil {
		t.Fatal(err)
	}
	fresh, _ := binary.Append(nil, binary.NativeEndian, pages)
	stored, err := os.ReadFile("testdata/manifest-1.gob")
	if err != nil {
		t.Fatal(err)
	}
	for _, packed := range [][]byte{stored, fresh} {
		if got, err := decodeManifest(packed); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestAManifestOfAnySizeFillsItsPages(t *testing.T) {
	for size := 1; size < 3*len(manifestPage{}); size += 13 {
		want := &manifest.Manifest{Note: bytes.Repeat([]byte("0123456"), size)[:size]}
		pages, err := encodeManifest(want)
		if err != nil {
			t.Fatal(err)
		}
		packed, _ := binary.Append(nil, binary.NativeEndian, pages)
		if got, err := decodeManifest(packed); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("a note of %d bytes did not come back: %v", size, err)
		}
	}
}
