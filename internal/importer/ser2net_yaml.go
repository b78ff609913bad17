package importer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// readYAML reads both versions of ser2net.yaml. The first repeats keys and names things by
// their anchors, so the file is walked as nodes and not decoded.
func (s *ser2net) readYAML(source, name string, depth int) error {
	if len(s.defines) > 0 { // an included file may use the anchors of those before it
		source = regexp.MustCompile(`: +\*[\w-]+`).ReplaceAllStringFunc(source, func(alias string) string {
			_, anchor, _ := strings.Cut(alias, "*")
			if _, known := s.defines[anchor]; known {
				return ": =(" + anchor + ")"
			}
			return alias
		})
	}
	for decoder := yaml.NewDecoder(strings.NewReader(source)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: %s", name, strings.TrimPrefix(err.Error(), "yaml: "))
		}
		for key, node := range s.entries(document.Content[0]) {
			if err := s.section(strings.ToLower(key), node, name, depth); err != nil {
				return err
			}
		}
	}
}

func (s *ser2net) section(key string, node *yaml.Node, name string, depth int) error {
	if node.Anchor != "" {
		s.defines[node.Anchor] = s.text(node)
	}
	switch key {
	case "define":
	case "defines":
		for label, value := range s.entries(node) {
			s.defines[label] = s.text(value)
		}
	case "connection":
		s.connection(node.Anchor, node)
	case "connections":
		for label, value := range s.entries(node) {
			s.connection(label, value)
		}
	case "default", "delete_default":
		s.setDefault("", node, key == "default")
	case "defaults":
		for label, value := range s.entries(node) {
			s.setDefault(label, value, true)
		}
	case "include":
		return s.include(s.text(node), name, depth, s.readYAML)
	default:
		s.dropped("", key)
	}
	return nil
}

func (s *ser2net) connection(name string, node *yaml.Node) {
	c := connection{name: name}
	for key, value := range s.entries(node) {
		switch key = strings.ToLower(key); key {
		case "name":
			c.name = cmp.Or(c.name, s.text(value))
		case "accepter":
			c.accepter = s.text(value)
		case "connector":
			c.connector = s.text(value)
		case "options":
			for key, value := range s.entries(value) {
				c.options = append(c.options, option{strings.ToLower(key), cmp.Or(s.text(value), value.Anchor)})
			}
		default:
			c.options = append(c.options, option{key, s.text(value)})
		}
	}
	if c.name = cmp.Or(c.name, fmt.Sprint("line", node.Line)); s.afford(len(s.defaults)) {
		s.convert(c)
	}
}

func (s *ser2net) setDefault(name string, node *yaml.Node, set bool) {
	fields := map[string]string{"name": name, "value": s.text(node)}
	for key, value := range s.entries(node) {
		fields[strings.ToLower(key)] = s.text(value)
	}
	o := option{strings.ToLower(fields["name"]), fields["value"]}
	if !slices.Contains([]string{"", "serialdev", "ser2net", "telnet"}, fields["class"]) || !s.afford(len(s.defaults)) {
		return // it is for a kind of connection that is not imported
	}
	if s.defaults = slices.DeleteFunc(s.defaults, func(old option) bool { return old.key == o.key }); set {
		s.defaults = append(s.defaults, o)
	}
}

// entries yields a mapping's pairs, those that it merges in first, or a sequence's items with no key.
func (s *ser2net) entries(node *yaml.Node) iter.Seq2[string, *yaml.Node] {
	return func(yield func(string, *yaml.Node) bool) {
		items, step := node.Content, 1
		if node.Kind == yaml.MappingNode {
			step = 2
		}
		for i := 0; i < len(items); i += step {
			if merged := items[i+step-1].Alias; step == 2 && items[i].Value == "<<" && merged != nil && merged.Kind == yaml.MappingNode {
				items = slices.Concat(merged.Content, items[:i], items[i+2:])
				break
			}
		}
		for item := range slices.Chunk(items, step) {
			key, value := "", item[step-1]
			if step == 2 {
				key = item[0].Value
			}
			if !s.afford(len(key)) || !yield(key, cmp.Or(value.Alias, value)) {
				return
			}
		}
	}
}

// text returns a scalar with each *(name) or =(name) replaced by its definition.
func (s *ser2net) text(node *yaml.Node) string {
	if !s.afford(len(node.Value)) {
		return ""
	}
	return s.reference.ReplaceAllStringFunc(node.Value, func(reference string) string {
		value, known := s.defines[reference[2:len(reference)-1]]
		if !known {
			s.note("", "%s is not defined", reference)
			return reference
		}
		if !s.afford(len(value)) {
			return ""
		}
		return value
	})
}
