package parse

import (
	"encoding/json"
	"maps"
	"regexp"
	"strings"
)

// Schema returns a JSON Schema of the policy format, for editors. [Parse] checks more than a schema can.
func Schema() []byte {
	root := fileKeys.shape()
	root["$schema"] = "http://json-schema.org/draft-07/schema#"
	root["title"] = "Lintel policy"
	root["required"] = []string{"version"}
	data, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		panic(err) // the shapes hold only strings, numbers, maps and slices
	}
	return append(data, '\n')
}

type jsonShape map[string]any

var (
	textShape    = jsonShape{"type": "string"}
	scalarShape  = jsonShape{"type": []string{"string", "number", "boolean"}}
	pathShape    = jsonShape{"type": "string", "pattern": "^/"}
	versionShape = jsonShape{"enum": []any{1, "1"}}
)

// wordShape lists the words as well, since editors complete from an enum and not from a pattern.
func wordShape(words []string) jsonShape {
	return eitherShape(jsonShape{"enum": words}, anyCaseShape(words))
}

func anyCaseShape(words []string) jsonShape {
	return jsonShape{"type": "string", "pattern": "^(" + anyCase(strings.Join(words, "|")) + ")$"}
}

var lowerLetter = regexp.MustCompile("[a-z]")

// anyCase spells out both cases of each letter, because a schema's patterns have no flag for that.
func anyCase(pattern string) string {
	return lowerLetter.ReplaceAllStringFunc(pattern, func(letter string) string {
		return "[" + letter + strings.ToUpper(letter) + "]"
	})
}

func eitherShape(shapes ...jsonShape) jsonShape { return jsonShape{"anyOf": shapes} }

func listShape(item jsonShape) jsonShape {
	return eitherShape(jsonShape{"type": "array", "items": item}, item)
}

func namedShape(value jsonShape) jsonShape {
	return jsonShape{"type": "object", "additionalProperties": value}
}

func (t keyTable[T]) shape() jsonShape {
	properties := jsonShape{}
	for _, key := range t {
		property := maps.Clone(key.shape)
		property["description"] = key.doc
		properties[key.name] = property
	}
	return jsonShape{"type": "object", "properties": properties, "additionalProperties": false}
}
