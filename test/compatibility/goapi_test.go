package compatibility

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

var linkToExample = regexp.MustCompile(`\]\(([^)]*example_test\.go)\)`)

// An exported name that no release's docs show is no part of the promise, and is free to go.
func TestTheGoExamplesOfTheDocsStillCompile(t *testing.T) {
	withEachRelease(t, func(t *testing.T, released, current build) {
		compiled := 0
		for page, text := range released.userDocs(t) {
			for _, link := range linkToExample.FindAllStringSubmatch(text, -1) {
				// "go build" leaves out a file with a test's name.
				program := filepath.Join(t.TempDir(), "example.go")
				example := released.read(t, filepath.Join(filepath.Dir(page), link[1]))
				if err := os.WriteFile(program, []byte(example), 0o644); err != nil {
					t.Fatal(err)
				}
				current.run(t, "go", "build", program)
				compiled++
			}
		}
		if compiled == 0 {
			t.Error("the release's docs link to no example")
		}
	})
}

func TestTheGoNamesInTheDocsAreKept(t *testing.T) {
	currentBuild(t).run(t, "go", "build", "./test/compatibility/testdata/named")
}
