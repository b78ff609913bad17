package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Line is how bits go over the wire.
type Line struct {
	Baud    int     `toml:"baud" range:"50,12000000" doc:"Baud rate. Default: discovery.baud."`
	Framing Framing `toml:"framing" doc:"Data bits, parity (N, E, O, M or S) and stop bits."`
	Flow    string  `toml:"flow" oneof:"none,rtscts,xonxoff" doc:"Flow control."`
}

func (l Line) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%d %s %s", l.Baud, l.Framing, l.Flow), " none")
}

// A Port holds one port's settings.
type Port struct {
	Device string `toml:"device" file:"only" doc:"A tty, a link to one, or a tcp://, telnet:// or ssh://user@ address."`
	Line
	Description string   `toml:"description" doc:"Free text for listings."`
	Groups      []string `toml:"groups" doc:"Groups, for use as @group."`
	Platform    string   `toml:"platform" doc:"The device's dialect. Default: recognised from its output."`
	Prompt      Regexp   `toml:"prompt" doc:"Regular expression for the prompt of a device that no dialect knows."`

	CharDelay Duration `toml:"char_delay" doc:"Pause after each byte sent."`
	LineDelay Duration `toml:"line_delay" doc:"Pause after each line sent."`
	Backspace string   `toml:"backspace" oneof:"keep,ctrl-h,del" doc:"What a terminal's Backspace key sends."`
	Enter     string   `toml:"enter" oneof:"keep,cr,lf,crlf" doc:"What a terminal's CR, LF or CR LF sends."`
	Newline   string   `toml:"newline" oneof:"keep,crlf" doc:"How a terminal is shown the device's LF. The recording is unchanged."`
	Wake      bool     `toml:"wake" doc:"Send a return when a terminal logs straight in to the port, for tools that wait for a prompt."`

	Models    bool `toml:"models" doc:"Whether this port's output may go to a model."`
	Explain   bool `toml:"explain" doc:"Have the observer explain serious events with nobody attached."`
	AllowAuto bool `toml:"allow_auto" doc:"Allow the guard's auto policy on this port."`

	Raw     Address   `toml:"raw" file:"only" doc:"Address of a raw TCP door, which has no login."`
	Telnet  Address   `toml:"telnet" file:"only" doc:"Address of a telnet door, which has no login."`
	RFC2217 Address   `toml:"rfc2217" file:"only" doc:"Address of an RFC 2217 door, which has no login."`
	Allow   []Network `toml:"allow" file:"only" doc:"Addresses or networks that may use those doors. Required beyond loopback."`

	KeyFile      Path `toml:"key_file" file:"only" doc:"Private key for an ssh:// device."`
	PasswordFile Path `toml:"password_file" file:"only" doc:"File that holds the password for an ssh:// device."`
	HostKey      Key  `toml:"host_key" file:"only" doc:"The host key that an ssh:// device must show."`

	Power []string `toml:"power" file:"only" doc:"Program and arguments that switch the device, run with no shell. {action} becomes on, off or cycle, and {port} the name."`

	LED          string `toml:"led" file:"only" doc:"GPIO pin of this port's LED, such as GPIO17."`
	LEDActiveLow bool   `toml:"led_active_low" file:"only" doc:"The LED lights when its pin is low."`
}

func (p *Port) defaults() {
	p.Line = Line{Framing: Framing{DataBits: 8, Parity: 'N', StopBits: 1}, Flow: "none"}
	p.Backspace, p.Enter, p.Newline, p.Models = "keep", "keep", "keep", true
}

func (p *Port) check() error {
	if p.Remote() {
		if _, err := p.RemoteURL(); err != nil {
			return err
		}
	}
	for _, door := range []Address{p.Raw, p.Telnet, p.RFC2217} {
		if door != "" && !door.Loopback() && len(p.Allow) == 0 {
			return fmt.Errorf(`%s has no login, so beyond loopback it needs allow = ["ADDRESS or NETWORK"]`, door)
		}
	}
	for _, group := range p.Groups {
		if err := CheckName(group); err != nil {
			return fmt.Errorf("group %w", err)
		}
	}
	return nil
}

// Return is what enters a line on the device.
func (p Port) Return() string {
	return cmp.Or(map[string]string{"lf": "\n", "crlf": "\r\n"}[p.Enter], "\r")
}

// Remote reports whether the device is reached over a network.
func (p *Port) Remote() bool { return strings.Contains(p.Device, "://") }

// Allows reports whether a client at addr may use the port's TCP doors.
func (p *Port) Allows(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	if len(p.Allow) == 0 {
		return addr.IsLoopback()
	}
	return slices.ContainsFunc(p.Allow, func(n Network) bool { return n.Contains(addr) })
}

// CheckName says why name cannot be that of a user or group.
func CheckName(name string) error {
	if ok, _ := regexp.MatchString(`^[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}$`, name); !ok {
		return fmt.Errorf("%q is not a name: use up to 64 letters, digits, dots, dashes and underscores", name)
	}
	return nil
}

// CheckPortName says why name cannot be that of a port.
func CheckPortName(name string) error {
	if _, ok := PortNumber(name); ok || strings.EqualFold(name, MenuTarget) {
		return fmt.Errorf("%q would be read as a menu number or the menu in a login: choose another name", name)
	}
	return CheckName(name)
}

// MenuTarget stands for the menu where a login names a port, as on an Opengear.
const MenuTarget = "serial"

// PortNumber reads a menu number, spelled 3 or port03.
func PortNumber(word string) (int, bool) {
	n, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(word), "port"), 10, 16)
	return int(n), err == nil
}

// Framing is a character's shape on the wire, written like 8N1.
type Framing struct {
	DataBits int
	Parity   byte // one of NOEMS
	StopBits int
}

func (f Framing) String() string { return fmt.Sprintf("%d%c%d", f.DataBits, f.Parity, f.StopBits) }

// UnmarshalText reads 8N1 in either letter case.
func (f *Framing) UnmarshalText(text []byte) error {
	s := strings.ToUpper(string(text))
	if ok, _ := regexp.MatchString(`^[5-8][NOEMS][12]$`, s); !ok {
		return errors.New("want 5 to 8 data bits, parity N, E, O, M or S, and 1 or 2 stop bits, such as 8N1")
	}
	*f = Framing{DataBits: int(s[0] - '0'), Parity: s[1], StopBits: int(s[2] - '0')}
	return nil
}

// LineValues reads line settings as people say them, such as "9600 7E1 rtscts". The word reset unsets all three.
func LineValues(phrase string) Values {
	values := Values{}
	for _, word := range strings.Fields(strings.ToLower(phrase)) {
		switch _, err := strconv.Atoi(word); {
		case word == "reset":
			values["baud"], values["framing"], values["flow"] = nil, nil, nil
		case err == nil:
			values["baud"] = word
		case word[0] <= '9':
			values["framing"] = word
		default:
			values["flow"] = word
		}
	}
	return values
}
