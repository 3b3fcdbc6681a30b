package parse

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/lintel/lintel/internal/plan"
	"github.com/lintel/lintel/internal/testutil/golden"
)

const formatPage = "../../docs/policy.md"

func TestCodeVariablesAreDocumented(t *testing.T) {
	var names []string
	for _, start := range plan.CodeVariables {
		names = append(names, "`"+strings.TrimSuffix(start+"*", "=*")+"`")
	}
	golden.Section(t, formatPage, strings.Join(names, ", ")+"\n")
}

func TestEveryKeyIsDocumented(t *testing.T) {
	page, err := os.ReadFile(formatPage)
	if err != nil {
		t.Fatal(err)
	}
	for _, names := range [][]string{fileKeys.names(), programKeys.names(), ruleKeys.names(), selectorKeys.names(), hardenKeys.names()} {
		for _, name := range names {
			if !strings.Contains(string(page), "`"+name+"`") {
				t.Errorf("%s lacks the key %q", formatPage, name)
			}
		}
	}
	for _, example := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1) {
		parseValid(t, string(example[1]))
	}
}
