package policyfile

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func shell(t *testing.T, dir, script string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "sh", "-ec", script)
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", script, err, output)
	}
}

func contents(path string) string {
	sources, err := Read(path)
	if err != nil {
		return err.Error()
	}
	var text strings.Builder
	for _, source := range sources {
		text.Write(source.Data)
	}
	return strings.ReplaceAll(text.String(), "\n", "")
}

func TestWatcherSeesEachKindOfSaveOnce(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "p")
	watcher := NewWatcher(path)
	for _, step := range [][2]string{
		{"echo one > p", "one"},
		{"echo longer > p", "longer"},
		{"mv p p~; echo editor > p; rm p~", "editor"},
		{"echo rename > new; mv new p", "rename"},
		{"rm p", "no such file"},
		{"mkdir p", "holds no *.yaml"},
		{"cd p; mkdir ..1; echo map1 > ..1/a.yaml; ln -s ..1 ..data; ln -s ..data/a.yaml .; echo x > .a.yaml; echo x > README", "map1"},
		{"cd p; mkdir ..2; echo map2 > ..2/a.yaml; ln -s ..2 ..new; mv -T ..new ..data; rm -r ..1", "map2"},
		{"echo b > p/b.yml", "map2b"},
		{"mkfifo p/c.yaml", "not a regular file"},
	} {
		shell(t, dir, step[0])
		if got := [3]State{watcher.Poll(), watcher.Poll(), watcher.Poll()}; got != [3]State{Unchanged, Changed, Unchanged} {
			t.Errorf("%s: polls gave %v", step[0], got)
		}
		if got := contents(path); got != step[1] && (!strings.Contains(step[1], " ") || !strings.Contains(got, step[1])) {
			t.Errorf("%s: read %q, want %q", step[0], got, step[1])
		}
	}
}

func TestWatcherWaitsForTheWriterToClose(t *testing.T) {
	path := filepath.Join(t.TempDir(), "p")
	watcher := NewWatcher(path)
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	if got := [3]State{watcher.Poll(), watcher.Poll(), watcher.Poll()}; got != [3]State{Unchanged, Writing, Writing} {
		t.Errorf("while open: %v", got)
	}
	if err := file.Close(); err != nil {
		t.Fatal(err)
	}
	if got := watcher.Poll(); got != Changed {
		t.Errorf("once closed: %v", got)
	}
}
