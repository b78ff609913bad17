package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"consoled/ports/text"
)

// MaxFileSize bounds the config file and every other settings file that people bring.
const MaxFileSize = 4 << 20

// ReadText reads a settings file as people save it.
func ReadText(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(text.Decode(r), MaxFileSize+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > MaxFileSize:
		return nil, fmt.Errorf("larger than the limit of %s", Size(MaxFileSize))
	case bytes.IndexByte(data, 0) >= 0:
		return nil, errors.New("not text, or UTF-16 with no byte order mark: save it as UTF-8")
	}
	return data, nil
}

// Load reads the config file at path.
func Load(path string) (*Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the config file: %w", err)
	}
	defer file.Close()
	return Parse(file, path)
}

// Parse reads a config file. Each error gives path and the line at fault.
func Parse(r io.Reader, path string) (*Config, error) {
	source, err := ReadText(r)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	c := &Config{Path: path, source: source}
	if err := toml.Unmarshal(source, &c.values); err != nil {
		return nil, c.syntaxError(err)
	}
	d := decoder{resolve: func(p Path) Path {
		if filepath.IsAbs(string(p)) {
			return p
		}
		return Path(filepath.Join(filepath.Dir(path), string(p)))
	}}
	err = d.table(reflect.ValueOf(c).Elem(), c.values, nil)
	if err == nil {
		c.orderPorts()
		err = errors.Join(c.checkPorts(), c.readUsers())
	}
	if bad, ok := errors.AsType[*keyError](err); ok {
		return nil, c.ErrorAt(bad.err, bad.path...)
	}
	return c, err
}

func (c *Config) syntaxError(err error) error {
	message := strings.TrimPrefix(err.Error(), "toml: ")
	bad, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return fmt.Errorf("%s: %s", c.Path, message)
	}
	line, _ := bad.Position()
	if lines := bytes.Split(c.source, []byte("\n")); line <= len(lines) && bytes.ContainsAny(lines[line-1], "“”‘’") {
		message = "curly quotes: use straight ones, and turn off smart quotes in the editor"
	}
	return fmt.Errorf("%s:%d: %s", c.Path, line, message)
}

func (c *Config) checkPorts() error {
	owners := map[string]string{}
	for _, name := range c.portNames {
		port, path := c.Ports[name], []string{"ports", name}
		if err := CheckPortName(name); err != nil {
			return &keyError{path, err}
		}
		if !filepath.IsAbs(port.Device) && !port.Remote() {
			return &keyError{append(path, "device"), errors.New("want a path such as /dev/ttyAMA0 (`consoled ports` shows each adapter's), or a tcp://, telnet:// or ssh:// address")}
		}
		if other, taken := owners[port.Device]; taken && !strings.HasPrefix(port.Device, "ssh:") {
			return &keyError{append(path, "device"), fmt.Errorf("is also the device of %s", other)}
		}
		owners[port.Device] = name
	}
	return nil
}

func (c *Config) readUsers() error {
	for _, name := range slices.Sorted(maps.Keys(c.Users)) {
		user := c.Users[name]
		if err := CheckName(name); err != nil {
			return &keyError{[]string{"users", name}, err}
		}
		if user.KeysFile == "" {
			continue
		}
		keys, err := readKeys(user.KeysFile)
		if err != nil {
			return &keyError{[]string{"users", name, "keys_file"}, err}
		}
		user.Keys = append(user.Keys, keys...)
		c.Users[name] = user
	}
	return nil
}

func readKeys(path Path) ([]Key, error) {
	file, err := os.Open(string(path))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ParseKeys(file)
}

// keys yields each key and table heading of the file in full, with a way to learn its line.
func (c *Config) keys(yield func(key []string, line func() int) bool) {
	var parser unstable.Parser
	var table []string
	for parser.Reset(c.source); parser.NextExpression(); {
		node := parser.Expression()
		if node.Kind != unstable.KeyValue {
			table = nil
		}
		key, at := slices.Clone(table), unstable.Range{}
		for parts := node.Key(); parts.Next(); {
			key, at = append(key, string(parts.Node().Data)), parts.Node().Raw
		}
		if node.Kind != unstable.KeyValue {
			table = key
		}
		if !yield(key, func() int { return parser.Shape(at).Start.Line }) {
			return
		}
	}
}

func (c *Config) orderPorts() {
	rank := map[string]int{}
	for key := range c.keys {
		if len(key) > 1 && strings.EqualFold(key[0], "ports") && rank[key[1]] == 0 {
			rank[key[1]] = len(rank) + 1
		}
	}
	c.portNames = slices.Sorted(maps.Keys(c.Ports))
	slices.SortStableFunc(c.portNames, func(a, b string) int { return rank[a] - rank[b] })
}

// ErrorAt blames err on the line of the file that comes closest to the key at path.
func (c *Config) ErrorAt(err error, path ...string) error {
	closest, best := 1, 0
	for key, line := range c.keys {
		shared := 0
		for shared < min(len(key), len(path)) && strings.EqualFold(key[shared], path[shared]) {
			shared++
		}
		if shared > best {
			closest, best = line(), shared
		}
	}
	return fmt.Errorf("%s:%d: %w", c.Path, closest, &keyError{path, err})
}
