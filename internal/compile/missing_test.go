package compile_test

import (
	"strings"
	"testing"

	"github.com/lintel/lintel/policy"
)

func TestAShellsWildcardInAMissingPathIsWarnedOf(t *testing.T) {
	places := []string{
		`rules: {r: {files: ["PATH"]}}`,
		`rules: {r: {files: [/dev/there], read: ["PATH"]}}`,
		`rules: {r: {devices: ["PATH"]}}`,
		`rules: {r: {container: {name: web}, files: ["PATH"]}}`,
		`rules: {r: {container: {name: stopped}, files: ["PATH"]}}`,
		`programs: {p: {container: {name: web}, exe: "PATH"}}`,
		`programs: {p: {exe: /dev/there, cwd: "PATH"}}`,
		`programs: {p: {script: "PATH", interpreter: /dev/there}}`,
	}
	for _, key := range []string{"code", "inherit", "only_runs", "only_reads", "only_writes"} {
		places = append(places, `programs: {p: {unit: p.service, `+key+`: ["PATH"]}}`)
	}
	files := newTree("/dev/there", "/dev/dir/a", "/dev/dir/[id]")
	host := policy.Host{Files: files, Containers: []policy.Container{{ID: "1", Name: "web", Files: files}}}
	warnings := func(place, path string) policy.Problems {
		c, err := policy.Compile(parsed(t, strings.Replace(place, "PATH", path, 1)), host, policy.CompileOptions{Force: true})
		if err != nil {
			t.Fatal(err)
		}
		return c.Warnings()
	}
	for _, place := range places {
		for path, characters := range map[string]string{
			"/dev/{a,b}": "{a,b}", "/dev/sd?": "?", "/dev/tty[0-6]": "[0-6]", "/dev/{1..3}/a": "{1..3}",
			"/dev/*/id_{rsa,dsa}": "{rsa,dsa}", "/dev/{a,b}/*": "{a,b}",
		} {
			got := warnings(place, path)
			if len(got) != 1 || got[0].Position.Line != 2 || !strings.Contains(got[0].Message, `"`+characters+`" is taken as plain characters`) {
				t.Errorf("%s in %s: got %q", path, place, got)
			}
		}
		for _, path := range []string{"/dev/dir/[id]", "/dev/*/[id]", "/dev/[", "/dev/{f81d4fae}"} {
			if got := warnings(place, path).Error(); strings.Contains(got, "plain characters") && !strings.Contains(place, "stopped") {
				t.Errorf("%s in %s: got %q", path, place, got)
			}
		}
	}
}
