// Package importer owns moving in: it turns the config of ser2net or conserver into ours,
// and says what it could not carry over.
package importer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"path"
	"regexp"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"consoled/internal/config"
	"consoled/ports/text"
)

const (
	maxIncludeDepth = 10 // conserver's own limit
	maxPorts        = 4096
	// maxWork bounds the bytes that includes, aliases and defaults may multiply into.
	maxWork = 16 * config.MaxFileSize
	// namesShown is how many ports a note lists.
	namesShown = 5
)

// A Result is a config file of ours, and what is missing from it.
type Result struct {
	Config []byte
	Notes  []string
}

// A port is one table of the result.
type port struct {
	Device  string   `toml:"device"`
	Baud    int      `toml:"baud,omitempty"`
	Framing string   `toml:"framing,omitempty"`
	Flow    string   `toml:"flow,omitempty"`
	Raw     string   `toml:"raw,omitempty"`
	Telnet  string   `toml:"telnet,omitempty"`
	RFC2217 string   `toml:"rfc2217,omitempty"`
	Allow   []string `toml:"allow,omitempty"`
	About   string   `toml:"description,omitempty"`

	name string
}

type importer struct {
	root     fs.FS
	work     int
	ports    []*port
	byDevice map[string]*port
	taken    map[string]bool // names and doors
	notes    []string
	concerns map[string][]string // the ports of each note
}

// Import converts the file that r reads, whose format it knows by its content. Name is the
// file's absolute path, and root is where the files that it includes are found.
func Import(r io.Reader, name string, root fs.FS) (Result, error) {
	source, err := readSource(r)
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", name, err)
	}
	im := &importer{root: root, byDevice: map[string]*port{}, taken: map[string]bool{}, concerns: map[string][]string{}}
	first := regexp.MustCompile(`(?m)^\s*[^#\s].*|^#include\s.*`).FindString(source)
	switch is := func(pattern string) bool { return regexp.MustCompile(`^\s*(?:` + pattern + `)`).MatchString(first) }; {
	case is(`%YAML|---|[A-Za-z_]+:(\s|$)`):
		err = newSer2net(im).readYAML(source, name, 0)
	case is(`[^\s{]*:`):
		err = newSer2net(im).readConf(source, name)
	case is(`(?i)"?(#include|access|break|config|console|default|group|task)\b`):
		err = newConserver(im).read(source, name, 0)
	case first == "":
		err = fmt.Errorf("%s holds no settings", name)
	default:
		err = fmt.Errorf("%s is not a ser2net.yaml, ser2net.conf or conserver.cf: it starts with %.40q", name, strings.TrimSpace(first))
	}
	if im.work > maxWork || len(im.ports) > maxPorts {
		err = fmt.Errorf("%s has more than %d ports, or expands to more than %s: import it in parts", name, maxPorts, config.Size(maxWork))
	}
	if err != nil {
		return Result{}, err
	}
	return im.result(name)
}

func readSource(r io.Reader) (string, error) {
	data, err := config.ReadText(r)
	return strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(string(data)), err
}

// afford charges n bytes of work. Once it says no, the import has failed and need only end soon.
func (im *importer) afford(n int) bool {
	im.work += n + 64
	return im.work <= maxWork && len(im.ports) <= maxPorts
}

// include reads each file that pattern matches, starting at the directory of the file from.
func (im *importer) include(pattern, from string, depth int, read func(source, name string, depth int) error) error {
	if depth == maxIncludeDepth {
		return fmt.Errorf("%s: includes nest more than %d deep: does a file include itself?", from, maxIncludeDepth)
	}
	if !path.IsAbs(pattern) {
		pattern = path.Join(path.Dir(from), pattern)
	}
	if !im.afford(4096) {
		return nil
	}
	matches, _ := fs.Glob(im.root, strings.TrimPrefix(path.Clean(pattern), "/"))
	if len(matches) == 0 {
		im.note("", "the included %s is missing", pattern)
	}
	for _, match := range matches {
		if info, err := fs.Stat(im.root, match); err != nil || !info.Mode().IsRegular() {
			return fmt.Errorf("%s includes /%s, which is not a file", from, match)
		}
		file, err := im.root.Open(match)
		if err != nil {
			return err
		}
		source, err := readSource(file)
		file.Close()
		if err != nil {
			return fmt.Errorf("/%s: %w", match, err)
		}
		if !im.afford(4096 + 4*len(source)) {
			break
		}
		if err := read(source, "/"+match, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// note records something that was not carried over. Ports that share a note are listed together.
func (im *importer) note(portName, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if !im.afford(len(message)) {
		return
	}
	names, known := im.concerns[message]
	if !known {
		im.notes = append(im.notes, message)
	}
	if portName != "" && (len(names) == 0 || names[len(names)-1] != portName) {
		names = append(names, portName)
	}
	im.concerns[message] = names
}

// dropped notes a setting that has no counterpart, with what takes its place.
func (im *importer) dropped(portName, setting string) {
	instead := "consoled has no such setting"
	switch key, _, _ := strings.Cut(setting, " "); key {
	case "logfile", "logfilemax", "timestamp", "tracefile", "trace-read", "trace-write", "trace-both", "tr", "tw", "tb":
		instead = "every port is recorded, with times; see `consoled log`"
	case "rw", "ro", "group", "access", "admin", "allowed-users", "authdir", "pamauth", "controlport":
		instead = "people log in over SSH; give each a role and ports with `consoled user add`"
	case "openstr", "closestr", "initcmd", "idlestring", "idletimeout":
		instead = "consoled sends a device nothing unasked"
	case "kickolduser", "max-connections":
		instead = "the first client types and the others watch"
	}
	im.note(portName, "%s is left out: %s", setting, instead)
}

// add takes a port into the result, if our loader takes it.
func (im *importer) add(p *port) {
	if !im.afford(1024) {
		return
	}
	if _, err := config.Parse(bytes.NewReader(p.table("p")), ""); err != nil {
		_, reason, _ := strings.Cut(err.Error(), "ports.p")
		im.note(p.name, "not imported: %s", strings.TrimLeft(cmp.Or(reason, err.Error()), ".: "))
		return
	}
	first := im.byDevice[p.Device]
	if first != nil && (first.Baud != p.Baud || first.Framing != p.Framing || first.Flow != p.Flow) {
		im.note(p.name, "not imported: %s has the same device at other settings; `consoled port set` switches between them", first.name)
		return
	}
	doors := p.doors()
	for i, door := range doors {
		if *door != "" && (im.taken[*door] || first != nil && (*first.doors()[i] != "" || fmt.Sprint(first.Allow) != fmt.Sprint(p.Allow))) {
			im.note(p.name, "the door at %s is left out: its address is in use, or a port has one door of a kind and one allow list", *door)
			*door = ""
		}
		if im.taken[*door] = true; first != nil && *door != "" {
			*first.doors()[i] = *door
		}
	}
	if first != nil {
		im.note(p.name, "merged into %s, which has the same device", first.name)
		return
	}
	im.rename(p)
	im.ports, im.byDevice[p.Device] = append(im.ports, p), p
}

func (p *port) doors() [3]*string { return [3]*string{&p.Raw, &p.Telnet, &p.RFC2217} }

// rename makes the port's name a valid and unique one of ours.
func (im *importer) rename(p *port) {
	name := p.name
	if config.CheckPortName(name) != nil {
		name = fmt.Sprintf("%.50s", strings.Trim(regexp.MustCompile(`[^\w.-]+`).ReplaceAllString(name, "-"), "-."))
	}
	if config.CheckPortName(name) != nil {
		name = "con-" + name
	}
	for stem, n := name, len(im.ports)+1; im.taken[strings.ToLower(name)]; n++ {
		name = fmt.Sprintf("%.55s-%d", stem, n)
	}
	if im.taken[strings.ToLower(name)] = true; name != p.name {
		im.note(p.name, "renamed to %s", name)
		p.name = name
	}
}

func (p *port) table(name string) []byte {
	if strings.ContainsAny(name, ".@") {
		name = `"` + name + `"`
	}
	keys, _ := toml.Marshal(p) // strings and numbers always encode
	return fmt.Appendf(nil, "\n[ports.%s]\n%s", name, keys)
}

func (im *importer) result(name string) (Result, error) {
	r := Result{Config: fmt.Appendf(nil, "# Imported from %s\n", text.Safe(path.Base(name)))}
	for _, p := range im.ports {
		r.Config = append(r.Config, p.table(p.name)...)
	}
	if len(im.ports) == 0 {
		im.notes = append(im.notes, "there is no port to import")
	}
	for _, message := range im.notes {
		if names := im.concerns[message]; len(names) > namesShown {
			message = fmt.Sprintf("%s and %d more: %s", strings.Join(names[:namesShown], ", "), len(names)-namesShown, message)
		} else if len(names) > 0 {
			message = strings.Join(names, ", ") + ": " + message
		}
		r.Notes = append(r.Notes, text.Safe(message))
	}
	if _, err := config.Parse(bytes.NewReader(r.Config), "the result"); err != nil {
		return Result{}, errors.Join(errUnloadable, err)
	}
	return r, nil
}

var errUnloadable = errors.New("the imported ports do not make a valid config")

// remoteDevice is the address of a console on another server. Whatever is not raw is telnet.
func remoteDevice(protocol, host, number string) string {
	if strings.EqualFold(protocol, "raw") {
		return "tcp://" + net.JoinHostPort(host, number)
	}
	return "telnet://" + net.JoinHostPort(host, number)
}
