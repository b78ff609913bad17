package config

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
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

// ErrFileWins is wrapped by the refusal to change what the config file sets.
var ErrFileWins = errors.New("the file wins: change it there and reload")

// Settable says why a command may not make these changes to a T, for which the config file sets inFile.
func Settable[T any](changes, inFile Values) error {
	fields := fieldsOf(reflect.TypeFor[T]())
	for _, field := range fields {
		switch key := field.Tag.Get("toml"); {
		case !changes.Has(key):
		case inFile.Has(key):
			return fmt.Errorf("the config file sets %s, and %w", key, ErrFileWins)
		case field.Tag.Get("file") != "":
			return fmt.Errorf("%s can be set only in the config file", key)
		}
	}
	return known(fields, changes, nil)
}

func fieldsOf(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return f.Tag.Get("toml") == "" })
}

// known refuses a key that none of the fields has.
func known(fields []reflect.StructField, values Values, path []string) error {
	valid := make([]string, len(fields))
	for i, field := range fields {
		valid[i] = field.Tag.Get("toml")
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(valid, strings.ToLower(key)) {
			return &keyError{append(path, key), fmt.Errorf("unknown key; %s", Suggest(key, valid))}
		}
	}
	return nil
}

func isTable(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && !reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}
