package yamldoc

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const byteOrderMark = "\ufeff"

// Text returns a file as UTF-8 with no byte order mark, whether it was saved as UTF-8 or as UTF-16.
func Text(data []byte) ([]byte, *Error) {
	start := string(data[:min(len(data), 4)])
	switch {
	case start == "\xff\xfe\x00\x00" || start == "\x00\x00\xfe\xff":
		return nil, errorAt(nil, 0, "the file is UTF-32", "save it as UTF-8")
	case len(start) < 2:
	case start[:2] == "\xff\xfe" || start[0] != 0 && start[1] == 0:
		return fromUTF16(data, binary.LittleEndian)
	case start[:2] == "\xfe\xff" || start[0] == 0 && start[1] != 0:
		return fromUTF16(data, binary.BigEndian)
	}
	return bytes.TrimPrefix(data, []byte(byteOrderMark)), nil
}

func fromUTF16(data []byte, order binary.ByteOrder) ([]byte, *Error) {
	const message, fix = "the file starts as UTF-16 but is not valid UTF-16", "save it as UTF-8"
	if len(data)%2 != 0 {
		return nil, errorAt(nil, 0, message, fix)
	}
	text := make([]byte, 0, len(data)/2)
	for ; len(data) > 0; data = data[2:] {
		char := rune(order.Uint16(data))
		if utf16.IsSurrogate(char) {
			if len(data) < 4 {
				return nil, errorAt(text, len(text), message, fix)
			}
			data = data[2:]
			if char = utf16.DecodeRune(char, rune(order.Uint16(data))); char == utf8.RuneError {
				return nil, errorAt(text, len(text), message, fix)
			}
		}
		text = utf8.AppendRune(text, char)
	}
	return bytes.TrimPrefix(text, []byte(byteOrderMark)), nil
}

// checkCharacters finds what YAML forbids. The YAML reader would, too, but gives no position.
func checkCharacters(text []byte) *Error {
	for offset := 0; offset < len(text); {
		char, size := utf8.DecodeRune(text[offset:])
		switch {
		case char == utf8.RuneError && size == 1:
			return errorAt(text, offset, fmt.Sprintf("byte 0x%02x is not UTF-8", text[offset]),
				"save the file as UTF-8, and write a name that is not UTF-8 as !!binary and its base64")
		case unicode.IsControl(char) && char != '\n' && char != '\r' && char != '\t':
			return errorAt(text, offset, fmt.Sprintf("the file holds the control character %U", char),
				fmt.Sprintf(`remove it, or write it as \x%02x inside double quotes`, char))
		}
		offset += size
	}
	return nil
}

func errorAt(text []byte, offset int, message, fix string) *Error {
	before := text[:offset]
	return &Error{
		Line:    bytes.Count(before, []byte("\n")) + 1,
		Column:  utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]) + 1,
		Message: message,
		Fix:     fix,
	}
}

// joinSurrogates rewrites the one thing that JSON has and YAML lacks: a character escaped as two halves.
func joinSurrogates(text []byte) []byte {
	if !bytes.Contains(text, []byte(`\ud`)) && !bytes.Contains(text, []byte(`\uD`)) || !json.Valid(text) {
		return text
	}
	const escapeSize = len(`\ud83d`)
	half := func(at int) rune {
		var unit [2]byte
		if at+escapeSize > len(text) || text[at] != '\\' || text[at+1] != 'u' {
			return 0
		}
		_, _ = hex.Decode(unit[:], text[at+2:at+escapeSize]) // the JSON is valid
		return rune(binary.BigEndian.Uint16(unit[:]))
	}
	joined := make([]byte, 0, len(text))
	for at := 0; at < len(text); {
		size := 1
		if text[at] == '\\' {
			if char := utf16.DecodeRune(half(at), half(at+escapeSize)); char != utf8.RuneError {
				joined, at = utf8.AppendRune(joined, char), at+2*escapeSize
				continue
			}
			size = 2
		}
		joined, at = append(joined, text[at:at+size]...), at+size
	}
	return joined
}
