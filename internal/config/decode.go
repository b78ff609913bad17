package config

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Values are settings as someone wrote them, in TOML, JSON or key=value.
type Values map[string]any

func (v Values) table(key string) Values {
	for k, value := range v {
		if strings.EqualFold(k, key) {
			table, _ := value.(map[string]any)
			return table
		}
	}
	return nil
}

// Has reports whether key is set, in any letter case.
func (v Values) Has(key string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(v)), func(k string) bool { return strings.EqualFold(k, key) })
}

// With returns a copy of v with changes made. An empty or null change unsets its key.
func (v Values) With(changes Values) Values {
	merged := Values{}
	for _, layer := range []Values{v, changes} {
		for key, value := range layer {
			if key = strings.ToLower(key); value == nil || value == "" {
				delete(merged, key)
			} else {
				merged[key] = value
			}
		}
	}
	return merged
}

// Decode makes a T from its defaults and then each layer in turn.
func Decode[T any](layers ...Values) (T, error) {
	var merged Values
	for _, layer := range layers {
		merged = merged.With(layer)
	}
	var result T
	err := decoder{}.table(reflect.ValueOf(&result).Elem(), merged, nil)
	return result, err
}

// A keyError is a mistake in the value at path.
type keyError struct {
	path []string
	err  error
}

func (e *keyError) Error() string {
	return strings.TrimPrefix(strings.Join(e.path, ".")+": "+e.err.Error(), ": ")
}

// A decoder fills settings from Values. A table's type may have defaults(), which runs first,
// and check(), which runs last.
type decoder struct {
	resolve func(Path) Path
}

func (d decoder) table(dst reflect.Value, values Values, path []string) error {
	if t, ok := dst.Addr().Interface().(interface{ defaults() }); ok {
		t.defaults()
	}
	fields := fieldsOf(dst.Type())
	if err := known(fields, values, path); err != nil {
		return err
	}
	if err := distinct(values, path); err != nil {
		return err
	}
	values = values.With(nil)
	for _, field := range fields {
		key, target := field.Tag.Get("toml"), dst.FieldByIndex(field.Index)
		value, ok := values[key]
		if !ok && isTable(field.Type) {
			value, ok = map[string]any{}, true
		}
		if ok {
			if err := d.assign(target, field.Tag, value, append(slices.Clip(path), key)); err != nil {
				return err
			}
		}
	}
	if t, ok := dst.Addr().Interface().(interface{ check() error }); ok {
		if err := t.check(); err != nil {
			return &keyError{path, err}
		}
	}
	return nil
}

// distinct refuses keys that differ only in letter case, since one would hide the other.
func distinct(values Values, path []string) error {
	seen := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if seen[strings.ToLower(key)] {
			return &keyError{append(path, key), errors.New("is given twice, in different letter case")}
		}
		seen[strings.ToLower(key)] = true
	}
	return nil
}

func (d decoder) assign(dst reflect.Value, tag reflect.StructTag, value any, path []string) error {
	table, gotTable := value.(map[string]any)
	switch wantTable := isTable(dst.Type()) || dst.Kind() == reflect.Map; {
	case wantTable && !gotTable:
		return &keyError{path, fmt.Errorf("want a table, [%s]", strings.Join(path, "."))}
	case dst.Kind() == reflect.Map:
		dst.Set(reflect.MakeMap(dst.Type()))
		for _, name := range slices.Sorted(maps.Keys(table)) {
			entry := reflect.New(dst.Type().Elem()).Elem()
			if err := d.assign(entry, "", table[name], append(slices.Clip(path), name)); err != nil {
				return err
			}
			dst.SetMapIndex(reflect.ValueOf(name), entry)
		}
		return distinct(table, path)
	case wantTable:
		return d.table(dst, table, path)
	case dst.Kind() == reflect.Slice:
		items := listOf(value, dst.Type().Elem())
		dst.Set(reflect.MakeSlice(dst.Type(), len(items), len(items)))
		for i, item := range items {
			if err := d.assign(dst.Index(i), tag, item, path); err != nil {
				return err
			}
		}
		return nil
	}
	if err := d.scalar(dst, tag, value); err != nil {
		return &keyError{path, err}
	}
	return nil
}

// listOf also takes a list written as one string with commas, which is how a command gives it.
func listOf(value any, elem reflect.Type) []any {
	if items, ok := value.([]any); ok {
		return items
	}
	s, ok := value.(string)
	if !ok || elem == reflect.TypeFor[Key]() {
		return []any{value}
	}
	var items []any
	for item := range strings.SplitSeq(s, ",") {
		items = append(items, strings.TrimSpace(item))
	}
	return items
}

func (d decoder) scalar(dst reflect.Value, tag reflect.StructTag, value any) error {
	var s string
	switch v := value.(type) {
	case []any, map[string]any, nil:
		return errors.New("want a single value")
	case float64:
		s = strconv.FormatFloat(v, 'f', -1, 64)
	default:
		s = fmt.Sprint(v)
	}
	if words := tag.Get("oneof"); words != "" {
		s = strings.ToLower(strings.TrimSpace(s))
		if valid := strings.Split(words, ","); !slices.Contains(valid, s) {
			return fmt.Errorf("%q is not valid; %s", s, Suggest(s, valid))
		}
	}
	switch target := dst.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(s))
	case *Path:
		if *target = Path(s); d.resolve != nil {
			*target = d.resolve(*target)
		}
	case *bool:
		yes, known := map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}[strings.ToLower(s)]
		if *target = yes; !known {
			return fmt.Errorf("want true or false, not %q", s)
		}
	case *int:
		low, high := 0, 1<<31-1
		_, _ = fmt.Sscanf(tag.Get("range"), "%d,%d", &low, &high) // no tag leaves the defaults
		n, err := strconv.Atoi(s)
		if *target = n; err != nil || n < low || n > high {
			return fmt.Errorf("want a whole number from %d to %d, not %q", low, high, s)
		}
	default:
		dst.SetString(s)
	}
	return nil
}

// Suggest words the cure for a word that is not among the valid ones.
func Suggest(word string, valid []string) string {
	word = strings.ToLower(word[:min(len(word), 64)])
	distance := func(s string) int { return levenshtein.ComputeDistance(word, strings.ToLower(s)) }
	if len(valid) == 0 {
		return "there are none"
	}
	nearest := slices.MinFunc(valid, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) > len(word)/2 && len(valid) <= 8 {
		return "choose from " + strings.Join(valid, ", ")
	}
	return fmt.Sprintf("did you mean %q?", nearest)
}
