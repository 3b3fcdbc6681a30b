package lastrun

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/lintel/lintel/policy"
)

func TestTheFilesThatAReleaseStoredStayOneLayer(t *testing.T) {
	sources := []policy.Source{
		{Name: "a.yaml", Data: []byte("{version: 1, rules: {a: {files: /a}}}")}, {Name: "b.yaml", Data: []byte("{version: 1, rules: {b: {files: /a/b}}}")},
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	wantOneLayer := func(what string, sources []policy.Source, want bool) {
		t.Helper()
		p, err := policy.Parse(sources...)
		if must(err); (p.Rules[0].Layer == p.Rules[1].Layer) != want {
			t.Errorf("%s: the layers are %q and %q", what, p.Rules[0].Layer.Name, p.Rules[1].Layer.Name)
		}
	}
	dir := t.TempDir()
	storedAndRead := func(kept Kept) Kept {
		must(kept.Store(dir))
		kept, err := ReadKept(dir)
		must(err)
		return kept
	}
	list, err := json.Marshal(sources)
	must(err)

	must(os.WriteFile(filepath.Join(dir, policyFile), []byte(`{"version":1,"value":`+string(list)+`}`), 0o600))
	released, err := ReadKept(dir)
	must(err)
	wantOneLayer("format 1", released.Sources, true)
	wantOneLayer("format 1, stored again", storedAndRead(released).Sources, true)
	wantOneLayer("format 2", storedAndRead(Kept{Sources: sources}).Sources, false)

	for field, want := range map[string]bool{``: true, `"has_layers":true,`: false} {
		note, err := Decode([]byte(`{"version":1,"lock":{`+field+`"sources":`+string(list)+`}}`), nil)
		must(err)
		wantOneLayer("a lock with {"+field+"}", note.Lock.Sources, want)
	}
}
