package escape

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestString(t *testing.T) {
	for raw, want := range map[string]string{
		`/srv/a b/"c"`:   `/srv/a b/"c"`,
		"/srv/schlüssel": "/srv/schlüssel",
		"a\nb\r\t":       `a\nb\r\t`,
		`a\nb`:           `a\\nb`,
		"\x1b[2J\x7f":    `\x1b[2J\x7f`,
		"\xff\xc3":       `\xff\xc3`,
		"\u009b\u202e":   `\xc2\x9b\xe2\x80\xae`,
		"\u2028\ufffd":   `\xe2\x80\xa8\xef\xbf\xbd`,
	} {
		if got := String(raw); got != want {
			t.Errorf("String(%q) = %s, want %s", raw, got, want)
		}
	}
}

func TestAnyBytesBecomeTextAndComeBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{`\`, "x", "n", "41", "\n", "é", "\xc3", "\u202e", "\x00"}
	for range 5000 {
		var raw []byte
		for range random.IntN(12) {
			if random.IntN(2) == 0 {
				raw = append(raw, byte(random.UintN(256)))
			} else {
				raw = append(raw, pieces[random.IntN(len(pieces))]...)
			}
		}
		text := String(string(raw))
		if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
			t.Fatalf("String(%q) = %q, which is not plain text", raw, text)
		}
		if back, err := Parse(text); err != nil || back != string(raw) {
			t.Fatalf("Parse(%q) = %q, %v; want %q", text, back, err, raw)
		}
	}
}

func TestParseRejectsBadEscapes(t *testing.T) {
	for _, text := range []string{`\`, `a\q`, `\x4`, `\xzz`, `\x+1`} {
		if raw, err := Parse(text); err == nil {
			t.Errorf("Parse(%s) = %q, want an error", text, raw)
		}
	}
}
