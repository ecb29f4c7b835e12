package project

import (
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"
)

type schema struct {
	Type       json.RawMessage
	Properties map[string]schema
	Items      *schema
}

var schemaTypes = map[reflect.Kind]string{
	reflect.Struct: "object",
	reflect.Map:    "object",
	reflect.Slice:  "array",
	reflect.String: "string",
	reflect.Int:    "integer",
	reflect.Bool:   "boolean",
}

func compareSchema(t *testing.T, place string, described schema, shape reflect.Type) {
	t.Helper()
	if shape.Kind() == reflect.Pointer {
		shape = shape.Elem()
	}
	if shape == reflect.TypeFor[syncKey]() {
		want(t, "the schema's types of "+place, string(described.Type), `["boolean", "array"]`)
		return
	}
	want := schemaTypes[shape.Kind()]
	if string(described.Type) != `"`+want+`"` {
		t.Fatalf("the schema gives %s the type %s, want %s", place, described.Type, want)
	}
	if shape.Kind() == reflect.Slice {
		compareSchema(t, place+"[]", *described.Items, shape.Elem())
	}
	if shape.Kind() != reflect.Struct {
		return
	}
	for field := range shape.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		compareSchema(t, place+"."+key, described.Properties[key], field.Type)
	}
	if len(described.Properties) != shape.NumField() {
		t.Errorf("the schema has keys in %s that devload does not read", place)
	}
}

func TestSchemaHasExactlyTheKeysThatAreRead(t *testing.T) {
	var described schema
	data, err := os.ReadFile("../../devload.schema.json")
	if err == nil {
		err = json.Unmarshal(data, &described)
	}
	if err != nil {
		t.Fatal(err)
	}
	compareSchema(t, "", described, reflect.TypeFor[projectFile]())
}
