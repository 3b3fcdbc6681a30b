package kernel

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lintel/lintel/internal/eval"
	"github.com/lintel/lintel/policy"
	"github.com/lintel/lintel/sensor"
)

const chunkBytes = 128

func yamlPath(path string) string {
	return "!!binary " + base64.StdEncoding.EncodeToString([]byte(path))
}

// growPath extends a path to a length with names of random sizes, from so few letters that paths share long starts.
func growPath(random *rand.Rand, path string, length int) string {
	for length-len(path) >= 2 {
		room := length - len(path) - 1
		size := min(room, []int{1, 2, 27, 28, 29, 56, 127, 128, 255}[random.IntN(9)])
		if room-size == 1 {
			continue
		}
		path += "/" + strings.Repeat("a", size-1) + string("ab"[random.IntN(2)])
	}
	return path
}

// The trie is asked about a file's grandparent, and the piece table about the two names after it,
// so each rule is tried at its own depth and at the three beneath. With no cache, every open takes that way.
func TestTheTrieAgreesWithTheEvaluatorAroundEveryChunkBoundary(t *testing.T) {
	w := newWorldWith(t, openSensor(t, sensor.Options{}))
	w.mount("-t tmpfs tmpfs $D")
	for seed := range uint64(scale(1, 30)) {
		random := rand.New(rand.NewPCG(seed, 1))
		root := fmt.Sprintf("%s/%d", w.dir, seed)
		// A rule's text in the trie is its path from the filesystem's root, with the first slash moved to the end.
		ruled, stems := map[string]bool{}, []string{root}
		for boundary := chunkBytes; boundary < unix.PathMax; boundary += chunkBytes {
			for _, length := range []int{boundary - 1, boundary, boundary + 1} {
				stem := stems[max(0, len(stems)-1-random.IntN(6))]
				for len(stem) > len(w.dir)+length-2 || stem != root && random.IntN(3) == 0 {
					stem = filepath.Dir(stem)
				}
				path := growPath(random, stem, len(w.dir)+length)
				ruled[path], stems = true, append(stems, path)
			}
		}
		text, probes := "rules:\n", []string{}
		for i, path := range stems[1:] {
			if ruled[path] {
				text += fmt.Sprintf("  r%d: {files: [%s], action: audit}\n", i, yamlPath(path))
			}
			ruled[path] = false
			for _, near := range []string{path, filepath.Dir(path), path[:len(path)-1] + "c", filepath.Dir(path) + "/" + strings.Repeat("a", 1+random.IntN(200))} {
				w.check(os.MkdirAll(near+"/x/y/z", 0o755))
				probes = append(probes, near, near+"/x", near+"/x/y", near+"/x/y/z")
			}
			if len(path) > unix.PathMax-400 {
				break
			}
		}
		slices.Sort(probes)
		w.enforce(text)
		w.wantEvaluatorsRules(slices.Compact(probes))
		w.enforce("rules: {none: {files: [$D/none]}}")
	}
}

// wantEvaluatorsRules opens each path, and wants each rule to have counted as many opens as the evaluator gives it.
func (w *world) wantEvaluatorsRules(paths []string) {
	w.Helper()
	for batch := range slices.Chunk(paths, 100) {
		want := w.violations()
		for _, path := range batch {
			fd, err := unix.Open(path, unix.O_RDONLY, 0)
			w.check(errors.Join(err, unix.Close(fd)))
			if verdict := w.compiled.DecideFile(eval.Identity{}, policy.Read, path); !verdict.Allowed {
				want[verdict.Rule]++
			}
		}
		for rule, got := range w.violations() {
			if got != want[rule] {
				w.Fatalf("the kernel counted %d violations of %s, and the evaluator %d, near a path of %d bytes", got, rule, want[rule], len(batch[0]))
			}
		}
		w.events()
	}
}

func (w *world) violations() map[string]uint64 {
	w.Helper()
	counts := map[string]uint64{}
	for _, series := range w.stats().Violations {
		counts[series.Rule] += series.Count
	}
	return counts
}

func TestDepthIsNoWayRoundARule(t *testing.T) {
	w := newWorld(t).keys()
	deep := func(root string, length int) string {
		path, dir := w.expand(root), w.expand(root)
		fd, err := unix.Open(dir, unix.O_PATH, 0)
		for name := strings.Repeat("d", 49); err == nil && len(path)+len(name)+3 <= length; path += "/" + name {
			_ = unix.Mkdirat(fd, name, 0o755)
			parent := fd
			fd, err = unix.Openat(parent, name, unix.O_PATH, 0)
			unix.Close(parent)
		}
		w.check(err)
		defer unix.Close(fd)
		name := strings.Repeat("f", length-len(path)-1)
		w.check(unix.Mknodat(fd, name, unix.S_IFREG|0o644, 0))
		return path + "/" + name
	}
	var inside, outside []string
	for _, length := range []int{300, 4000, 4095, 4097, 20000} {
		inside, outside = append(inside, deep("$D/srv/keys", length)), append(outside, deep("$D/srv/keys2", length))
	}
	longest := deep("$D/srv", 4095)
	w.enforce(keysPolicy + "  longest: {files: [" + longest + "]}")
	reader, other := w.start("$D/bin/reader"), w.start("$D/bin/other")
	for i, path := range inside {
		other.want(refused, "read-deep "+path)
		event := w.events()[0]
		if cut := len(path) > 4096; event.PathCut != cut || !cut && event.Path != path || !strings.HasPrefix(path, event.Path) {
			t.Errorf("a path of %d bytes was recorded with %d, cut: %t", len(path), len(event.Path), event.PathCut)
		}
		reader.want(allowed, "read-deep "+path)
		other.want(allowed, "read-deep "+outside[i])
	}
	other.want(refused, "read "+longest)
}
