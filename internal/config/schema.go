package config

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// A Setting describes one key and its present value.
type Setting struct {
	Key      string // dotted, with NAME for the name of an entry
	Value    any    // a string, int, bool or []string
	Doc      string
	Words    []string // the valid values, where they are few
	FileOnly bool
}

// Settings lists the keys of a table such as a Port or a whole Config, in order.
func Settings(table any) []Setting { return settingsOf(reflect.ValueOf(table), "") }

// Defaults lists every key of the config file, with its default.
func Defaults() []Setting {
	var c Config
	c.defaults()
	return Settings(c)
}

func settingsOf(table reflect.Value, prefix string) []Setting {
	var list []Setting
	for _, field := range fieldsOf(table.Type()) {
		key, value := prefix+field.Tag.Get("toml"), table.FieldByIndex(field.Index)
		switch {
		case isTable(field.Type):
			list = append(list, settingsOf(value, key+".")...)
		case field.Type.Kind() == reflect.Map:
			entry := reflect.New(field.Type.Elem())
			if t, ok := entry.Interface().(interface{ defaults() }); ok {
				t.defaults()
			}
			list = append(list, settingsOf(entry.Elem(), key+".NAME.")...)
		default:
			words := strings.FieldsFunc(field.Tag.Get("oneof"), func(r rune) bool { return r == ',' })
			list = append(list, Setting{key, plain(value), field.Tag.Get("doc"), words, field.Tag.Get("file") != ""})
		}
	}
	return list
}

func plain(v reflect.Value) any {
	if v.Kind() == reflect.Slice {
		items := make([]string, v.Len())
		for i := range items {
			items[i] = fmt.Sprint(v.Index(i))
		}
		return items
	}
	switch v := v.Interface().(type) {
	case int, bool:
		return v
	default:
		return fmt.Sprint(v)
	}
}

// Text returns the value as a command would give it.
func (s Setting) Text() string {
	if items, ok := s.Value.([]string); ok {
		return strings.Join(items, ",")
	}
	return fmt.Sprint(s.Value)
}

// Settable says why a command may not make these changes to a T, for which the config file sets inFile.
func Settable[T any](changes, inFile Values) error {
	var table T
	settings := Settings(table)
	for key := range changes {
		if inFile.Has(key) {
			return fmt.Errorf("the config file sets %s, and the file wins: change it there and reload", key)
		}
		if slices.ContainsFunc(settings, func(s Setting) bool { return s.FileOnly && strings.EqualFold(s.Key, key) }) {
			return fmt.Errorf("%s can be set only in the config file", key)
		}
	}
	return nil
}

func fieldsOf(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return f.Tag.Get("toml") == "" })
}

func keysOf(fields []reflect.StructField) []string {
	keys := make([]string, len(fields))
	for i, field := range fields {
		keys[i] = field.Tag.Get("toml")
	}
	return keys
}

func isTable(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && !reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}
