package mcp

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"consoled/gateway/command"
	"consoled/gateway/session"
)

// stdinFlag has a command read its input. A tool takes that input as the flag's value.
const stdinFlag = "stdin"

// A tool is a command as MCP describes it.
type tool struct {
	mcp.Tool
	command string
	grammar *kong.Node
}

func toolOf(c command.Command) tool {
	t := tool{command: c.Name, grammar: c.Grammar()}
	schema := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}, AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}}}
	for _, arg := range t.grammar.Positional {
		if schema.Properties[key(arg)] = schemaOf(arg); arg.Required {
			schema.Required = append(schema.Required, key(arg))
		}
	}
	for _, flag := range t.grammar.Flags {
		if !flag.Tag.Has("people") {
			schema.Properties[key(flag.Value)] = schemaOf(flag.Value)
		}
	}
	t.Tool = mcp.Tool{
		Name: strings.ReplaceAll(c.Name, " ", "_"), Description: c.Summary, InputSchema: schema,
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: c.Need == session.Read},
	}
	return t
}

func key(v *kong.Value) string { return strings.ReplaceAll(v.Name, "-", "_") }

func schemaOf(v *kong.Value) *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "string", Description: v.Help}
	switch {
	case v.Name == stdinFlag:
		schema.Description += " Give that text here."
	case v.IsBool():
		schema.Type = "boolean"
	case v.IsSlice():
		schema.Type, schema.Items = "array", &jsonschema.Schema{Type: "string"}
	case v.Target.Type() == reflect.TypeFor[uint]() || v.Target.Type() == reflect.TypeFor[int]():
		schema.Type = "integer"
	}
	if v.HasDefault {
		schema.Description += " Default: " + v.Default + "."
	}
	return schema
}

// words spells a call, whose values fit the schema, as a command line in which no value can pass for a flag.
func (t tool) words(values map[string]any) (words []command.Word, stdin string) {
	args := strings.Fields(t.command)
	for _, flag := range t.grammar.Flags {
		for _, value := range texts(values[key(flag.Value)]) {
			if flag.Name == stdinFlag {
				stdin, value = value, strconv.FormatBool(value != "")
			}
			args = append(args, "--"+flag.Name+"="+value)
		}
	}
	args = append(args, "--")
	for _, arg := range t.grammar.Positional {
		args = append(args, texts(values[key(arg)])...)
	}
	return command.Words(args...), stdin
}

func texts(value any) (list []string) {
	switch value := value.(type) {
	case nil:
	case []any:
		for _, item := range value {
			list = append(list, texts(item)...)
		}
	case float64:
		list = append(list, strconv.FormatFloat(value, 'f', -1, 64))
	default:
		list = append(list, fmt.Sprint(value))
	}
	return list
}
