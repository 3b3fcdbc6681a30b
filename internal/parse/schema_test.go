package parse

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"
)

func TestSchemaAgreesWithTheParser(t *testing.T) {
	compiler := jsonschema.NewCompiler()
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(Schema()))
	if err != nil || compiler.AddResource("schema.json", document) != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("schema.json")
	texts := []string{
		everythingText(t),
		"{version: 1, programs: {a: {user: 1000, inherit: true}}, rules: {a: {files: /a, read: a}}}",
		shoutedKeywords,
		"{version: 1, action: DENYING, rules: {}}",
		"{version: 1, rules: {a: {devices: GPUS}}}",
		"{version: 1, programs: {a: {exe: /a, owner: maybe}}}",
		"{rules: {}}",
		"{version: 2, rules: {}}",
		"{version: 1, rules: {a: {files: a}}}",
		"{version: 1, rules: {a: {files: /a, reed: []}}}",
		"{version: 1, harden: {ptrace: block}}",
	}
	examples, _ := filepath.Glob("../../examples/*/policy.yaml")
	for _, path := range examples {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, string(data))
	}
	for _, text := range texts {
		var value any
		if err := yaml.Load([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		_, parseErr := parseText(text)
		if schemaErr := schema.Validate(value); (schemaErr == nil) != (parseErr == nil) {
			t.Errorf("%s\nthe schema says %v\nthe parser says %v", text, schemaErr, parseErr)
		}
	}
}
