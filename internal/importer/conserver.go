package importer

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// conserver reads conserver.cf, which is blocks of the form `kind name { key value; }`.
type conserver struct {
	*importer
	defaults     map[string]settings
	substitution *regexp.Regexp
}

// settings are a block's keys, after its includes.
type settings map[string]string

func newConserver(im *importer) *conserver {
	return &conserver{im, map[string]settings{}, regexp.MustCompile(`^(.)=([chrbpP])(\d{0,2})([sdxXaA])$`)}
}

func (c *conserver) read(source, name string, depth int) error {
	var kind, label string
	var block settings
	var word strings.Builder
	var quoted, escaped bool
	number := 0
	fail := func(format string, args ...any) error {
		return fmt.Errorf("%s:%d: %s", name, number, fmt.Sprintf(format, args...))
	}
	for line := range strings.Lines(source) {
		number++
		if file, ok := strings.CutPrefix(line, "#include"); ok && !quoted && file != strings.TrimLeft(file, " \t") {
			if block != nil {
				return fail("#include inside a block is not read: put its lines here")
			}
			if err := c.include(strings.TrimSpace(file), name, depth, c.read); err != nil {
				return err
			}
		}
	scan:
		for i, r := range line {
			switch {
			case escaped:
				word.WriteRune(r)
				escaped = false
			case r == '\\' && (!quoted || strings.HasPrefix(line[i+1:], `"`)):
				escaped = true
			case r == '"':
				quoted = !quoted
			case quoted || !strings.ContainsRune("#{};", r):
				word.WriteRune(r)
			case r == '#':
				word.WriteByte('\n')
				break scan
			default:
				key, value := strings.TrimSpace(word.String()), ""
				if space := strings.IndexFunc(key, unicode.IsSpace); space >= 0 {
					key, value = key[:space], strings.TrimSpace(key[space:])
				}
				key = strings.ToLower(key)
				word.Reset()
				switch {
				case r == '{' && block == nil && value != "":
					if kind, label, block = key, value, (settings{}); kind == "console" {
						c.merge(block, c.defaults["*"])
					}
				case r == '{' || block == nil:
					return fail("unexpected %c: a block is `KIND NAME { KEY VALUE; }`", r)
				case key == "include" && (kind == "console" || kind == "default"):
					included, known := c.defaults[strings.ToLower(value)]
					if !known {
						return fail("the default %q is not defined before this line", value)
					}
					c.merge(block, included)
				case key != "":
					c.merge(block, settings{key: value})
				}
				if r == '}' {
					c.finish(kind, label, block)
					block = nil
				}
			}
		}
	}
	if block != nil || strings.TrimSpace(word.String()) != "" {
		return fail("the file ends inside a block: a } or a closing quote is missing")
	}
	return nil
}

func (c *conserver) merge(block, more settings) {
	for key, value := range more {
		if old := block[key]; old != "" && value != "" && slices.Contains([]string{"options", "rw", "ro", "aliases"}, key) {
			value = old + "," + value
		}
		if !c.afford(len(value)) {
			return
		}
		block[key] = value
	}
}

func (c *conserver) finish(kind, label string, block settings) {
	switch {
	case kind == "default":
		c.defaults[strings.ToLower(label)] = block
	case kind == "console":
		c.console(label, block)
	case len(block) > 0:
		c.dropped("", kind+" "+label)
	}
}

func (c *conserver) console(name string, block settings) {
	// take removes a key, so that those left at the end are the ones not carried over.
	take := func(key string) string {
		defer delete(block, key)
		return block[key]
	}
	var bad error
	number := func(key string, otherwise int) int {
		value := take(key)
		n, err := strconv.Atoi(cmp.Or(value, strconv.Itoa(otherwise)))
		if err != nil {
			bad = fmt.Errorf("its %s, %q, is not a number", key, value)
		}
		return n
	}
	p := &port{name: name, About: take("motd")}
	host, baud, given := take("host"), number("baud", 0), number("port", 0)
	computed := number("portbase", 0) + number("portinc", 1)*given
	values := map[string]any{"c": name, "h": host, "r": take("replstring"), "b": baud, "p": given, "P": computed}
	device, substitutions, parity, protocol := take("device"), take("devicesubst"), take("parity"), take("protocol")
	switch kind := strings.ToLower(take("type")); {
	case bad != nil:
	case kind == "device":
		p.Baud = baud
		p.Device, bad = c.substitute(device, substitutions, values)
		c.setLine(p, parity, take("options"))
	case kind == "host":
		p.Device = remoteDevice(protocol, host, strconv.Itoa(computed))
	default:
		bad = fmt.Errorf("its type is %q, not device or host; for a command that runs ssh, use an ssh:// device", kind)
	}
	if bad != nil {
		c.note(name, "not imported: %s", bad)
		return
	}
	if master := take("master"); master != "" && master != "localhost" && master != "127.0.0.1" {
		c.note(name, "belonged to the server %s: remove it unless this server takes that one's place", master)
	}
	for _, key := range slices.Sorted(maps.Keys(block)) {
		if value := block[key]; value != "" && (key == "rw" || key == "ro" || key == "aliases") {
			c.dropped(name, key+" "+value)
		} else if value != "" {
			c.dropped(name, key)
		}
	}
	c.add(p)
}

func (c *conserver) setLine(p *port, parity, options string) {
	on := map[string]bool{}
	for _, word := range list(strings.ToLower(options)) {
		key, off := strings.CutPrefix(word, "!")
		on[key] = !off
	}
	// With parity, conserver sends seven data bits.
	framing := map[string]string{"even": "7E", "odd": "7O", "mark": "7M", "space": "7S", "none": "8N", "": "8N"}[strings.ToLower(parity)]
	stopBits := "1"
	if on["cstopb"] {
		stopBits = "2"
	}
	if p.Framing = cmp.Or(framing, parity) + stopBits; p.Framing == "8N1" {
		p.Framing = ""
	}
	_, ixonGiven := on["ixon"]
	switch {
	case on["crtscts"]:
		p.Flow = "rtscts"
	case on["ixon"]:
		p.Flow = "xonxoff"
	case !ixonGiven:
		c.note(p.name, `conserver's default XON/XOFF is left out, because it breaks file transfers: set flow = "xonxoff" if the device needs it`)
	}
	for _, key := range slices.Sorted(maps.Keys(on)) {
		if on[key] && !slices.Contains([]string{"cstopb", "crtscts", "ixon", "ixoff", "autoreinit", "reinitoncc", "login"}, key) {
			c.dropped(p.name, "options "+key)
		}
	}
}

func list(s string) []string {
	return strings.FieldsFunc(s, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// substitute applies rules such as ".=P2x", which turns each dot into the port in hexadecimal.
func (c *conserver) substitute(device, rules string, values map[string]any) (string, error) {
	var pairs []string
	for _, rule := range list(rules) {
		m := c.substitution.FindStringSubmatch(rule)
		if m == nil {
			return "", fmt.Errorf("its devicesubst %q is not understood", rule)
		}
		value := fmt.Sprint(values[m[2]])
		if n, numeric := values[m[2]].(int); numeric {
			base := map[string]int{"x": 16, "a": 36}[strings.ToLower(m[4])]
			if value = strconv.FormatInt(int64(n), cmp.Or(base, 10)); unicode.IsUpper(rune(m[4][0])) {
				value = strings.ToUpper(value)
			}
		}
		if !c.afford(len(device) * (len(value) + 99)) {
			break
		}
		pairs = append(pairs, m[1], fmt.Sprintf("%"+m[3]+"s", value))
	}
	return strings.NewReplacer(pairs...).Replace(device), nil
}
