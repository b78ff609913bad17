package importer

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"consoled/internal/config"
)

// ser2net holds what both of its formats share. Each is read into connections.
type ser2net struct {
	*importer
	defines  map[string]string
	defaults []option

	layer, speed, reference *regexp.Regexp
}

// A connection joins an accepter to a connector. Both are stacks such as "telnet,tcp,2001".
type connection struct {
	name, accepter, connector string
	options                   []option
}

type option struct{ key, value string }

func newSer2net(im *importer) *ser2net {
	return &ser2net{
		importer:  im,
		defines:   map[string]string{},
		layer:     regexp.MustCompile(`[^\s,()]+(\([^)]*\))?`),
		speed:     regexp.MustCompile(`^(\d+)(?:([noems])([5-8])?([12])?)?$`),
		reference: regexp.MustCompile(`[*=]\(([^)*]+)\)`),
	}
}

// parseOption reads key, -key or key=value.
func parseOption(word string) option {
	if key, value, ok := strings.Cut(word, "="); ok {
		return option{strings.ToLower(key), value}
	}
	key, off := strings.CutPrefix(strings.ToLower(word), "-")
	return option{key, strconv.FormatBool(!off)}
}

func (o option) on() bool {
	return !slices.Contains([]string{"", "0", "false", "off", "no"}, strings.ToLower(o.value))
}

// A draft is a port while its options are read.
type draft struct {
	port
	framing           config.Framing
	disabled, comPort bool
	restricted        bool // to the addresses in Allow, even if none of them could be kept
}

func (s *ser2net) convert(c connection) {
	d := &draft{port: port{name: c.name, Baud: 9600}, framing: config.Framing{DataBits: 8, Parity: 'N', StopBits: 1}}
	options := slices.Clone(s.defaults)
	layers := s.layer.FindAllString(c.connector, -1)
	if len(layers) > 0 && kind(layers[0]) == "keepopen" { // every port of ours stays open
		layers = layers[1:]
	}
	protocol, host, number := endpoint(layers)
	switch {
	case len(layers) >= 2 && (kind(layers[0]) == "serialdev" || kind(layers[0]) == "sdev"):
		d.Device = layers[1]
		for _, word := range layers[2:] {
			options = append(options, parseOption(word))
		}
	case protocol != "" && host != "":
		d.Device = remoteDevice(protocol, host, number)
	default: // named only by its kind, because the rest may hold a password
		s.note(c.name, "not imported: its connector (%s) is not a serial device, or plain TCP or telnet", kind(append(layers, "none")[0]))
		return
	}
	for _, o := range append(options, c.options...) {
		if !s.afford(len(o.value)) {
			return
		}
		s.apply(d, o)
	}
	if d.Framing = d.framing.String(); d.Framing == "8N1" {
		d.Framing = ""
	}
	if strings.Contains(d.Device, "://") {
		d.Baud, d.Framing, d.Flow = 0, "", ""
	}
	s.openDoor(d, c.accepter)
	s.add(&d.port)
}

func (s *ser2net) apply(d *draft, o option) {
	if o.key == "speed" {
		o.key = strings.ToLower(o.value)
	}
	if m := s.speed.FindStringSubmatch(o.key); m != nil {
		d.Baud, _ = strconv.Atoi(m[1]) // one too large is refused with the port
		if m[2] != "" {
			_ = d.framing.UnmarshalText([]byte(cmp.Or(m[3], "8") + m[2] + cmp.Or(m[4], "1")))
		}
		return
	}
	switch o.key {
	case "parity":
		s.apply(d, parseOption(o.value))
	case "databits", "stopbits":
		s.apply(d, parseOption(o.value+o.key))
	case "none", "odd", "even", "mark", "space":
		d.framing.Parity = strings.ToUpper(o.key)[0]
	case "5databits", "6databits", "7databits", "8databits":
		d.framing.DataBits = int(o.key[0] - '0')
	case "1stopbit", "1stopbits", "2stopbits":
		d.framing.StopBits = int(o.key[0] - '0')
	case "rtscts", "xonxoff":
		switch {
		case o.on() && d.Flow != "" && d.Flow != o.key:
			s.note(d.name, "xonxoff is left out: a port has one kind of flow control")
			d.Flow = "rtscts"
		case o.on():
			d.Flow = o.key
		case d.Flow == o.key:
			d.Flow = ""
		}
	case "enable":
		d.disabled = !o.on()
	case "remctl", "rfc2217":
		d.comPort = o.on()
	case "remaddr":
		s.allow(d, o.value)
	case "local", "nobreak": // how every port of ours behaves
	default:
		if o.on() {
			s.dropped(d.name, o.key)
		}
	}
}

// allow reads a list such as "192.0.2.7,0;192.0.2.8,0".
func (s *ser2net) allow(d *draft, list string) {
	for entry := range strings.SplitSeq(list, ";") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		d.restricted = true
		_, host, number := endpoint(s.layer.FindAllString(entry, -1))
		if host == "localhost" {
			d.Allow = append(d.Allow, "127.0.0.1", "::1")
		} else if _, err := netip.ParseAddr(host); err == nil && number == "0" {
			d.Allow = append(d.Allow, host)
		} else {
			s.note(d.name, "remaddr %s is left out: allow takes addresses and networks, with no source port", entry)
		}
	}
}

// openDoor gives the port the accepter's door, and never one that lets in more than it did.
func (s *ser2net) openDoor(d *draft, accepter string) {
	protocol, host, number := endpoint(s.layer.FindAllString(accepter, -1))
	if protocol == "telnet" && d.comPort {
		protocol = "rfc2217"
	}
	address := net.JoinHostPort(host, number)
	switch {
	case d.disabled:
		s.note(d.name, "was disabled, so it has no TCP door; it will be opened and recorded")
		return
	case protocol == "":
		s.note(d.name, "has no TCP door, because its accepter is not plain TCP or telnet: reach it over SSH")
		return
	case d.restricted && d.Allow == nil:
		s.note(d.name, "has no TCP door, because none of its allowed addresses could be kept")
		return
	case d.Allow == nil && !config.Address(address).Loopback():
		s.note(d.name, `was open to every address with no login, and now listens on 127.0.0.1: to open it, restore the address and add allow = ["NETWORK"]`)
		address = net.JoinHostPort("127.0.0.1", number)
	}
	*d.doors()[slices.Index([]string{"raw", "telnet", "rfc2217"}, protocol)] = address
}

func kind(layer string) string {
	name, _, _ := strings.Cut(strings.ToLower(layer), "(")
	return name
}

// endpoint reads [telnet,][tcp,][ipv4,][HOST,]PORT. For any other stack the protocol is empty.
func endpoint(layers []string) (protocol, host, number string) {
	protocol = "raw"
	if len(layers) > 0 && kind(layers[0]) == "telnet" {
		protocol = "telnet"
		for _, word := range strings.FieldsFunc(layers[0], func(r rune) bool { return strings.ContainsRune("(), ", r) }) {
			if o := parseOption(word); o.key == "rfc2217" && o.on() {
				protocol = o.key
			}
		}
		layers = layers[1:]
	}
	for len(layers) > 0 && slices.Contains([]string{"tcp", "ipv4", "ipv6", "ipv6n4"}, kind(layers[0])) {
		layers = layers[1:]
	}
	if len(layers) == 2 && !slices.Contains([]string{"udp", "sctp", "unix", "ssl", "mux", "certauth"}, kind(layers[0])) {
		host, layers = layers[0], layers[1:]
	}
	if len(layers) != 1 || strings.Trim(layers[0], "0123456789") != "" {
		return "", "", ""
	}
	return protocol, host, layers[0]
}

// readConf reads the old format, whose ports are PORT:STATE:TIMEOUT:DEVICE:OPTIONS.
func (s *ser2net) readConf(source, name string) error {
	portLine := regexp.MustCompile(`(?i)^(.*?)\s*:\s*(raw|rawlp|telnet|off)\s*:\s*(\d*)\s*:\s*([^:]*?)\s*(?::(.*))?$`)
	banners := map[string]string{}
	var line string
	for i, part := range strings.Split(source, "\n") {
		if start, continued := strings.CutSuffix(part, `\`); continued && s.afford(len(line)) {
			line += start
			continue
		}
		entry := strings.TrimSpace(line + part)
		line = ""
		keyword, rest, _ := strings.Cut(entry, ":")
		label, value, _ := strings.Cut(rest, ":")
		switch keyword = strings.ToLower(keyword); keyword {
		case "device":
			s.defines[label] = value
		case "default":
			s.defaults = append(s.defaults, option{strings.ToLower(label), strings.TrimSpace(value)})
		case "banner", "openstr", "closestr", "closeon", "signature":
			banners[strings.ToLower(label)] = keyword
		case "tracefile", "controlport", "rotator", "led", "rs485conf":
			s.dropped("", keyword)
		default:
			if entry == "" || entry[0] == '#' {
				continue
			}
			m := portLine.FindStringSubmatch(entry)
			if m == nil {
				return fmt.Errorf("%s:%d: want PORT:STATE:TIMEOUT:DEVICE:OPTIONS, where STATE is raw, rawlp, telnet or off", name, i+1)
			}
			state := strings.ToLower(m[2])
			c := connection{name: "tcp" + m[1][strings.LastIndex(m[1], ",")+1:], accepter: m[1], connector: "serialdev," + cmp.Or(s.defines[m[4]], m[4])}
			c.options = []option{{"enable", state}, {"timeout", m[3]}}
			if state == "telnet" {
				c.accepter = "telnet," + c.accepter
			}
			for _, word := range strings.FieldsFunc(m[5], func(r rune) bool { return r == ' ' || r == '\t' }) {
				// Commas separate options too, except inside an address.
				words := strings.Split(word, ",")
				if strings.Contains(word, "=") {
					words = []string{word}
				}
				for _, word := range words {
					c.options = append(c.options, parseOption(cmp.Or(banners[strings.ToLower(word)], word, "local")))
				}
			}
			if s.afford(len(c.connector) + len(s.defaults)) {
				s.convert(c)
			}
		}
	}
	return nil
}
