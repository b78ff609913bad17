package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A Path names a file. In the config file, a relative one starts at the file's directory.
type Path string

// A Duration is written like 50ms, 90m or 30d.
type Duration time.Duration

const day = 24 * time.Hour

func (d Duration) String() string {
	if t := time.Duration(d); t > 0 && t%day == 0 {
		return fmt.Sprintf("%dd", t/day)
	}
	return time.Duration(d).String()
}

// UnmarshalText adds days to Go's durations.
func (d *Duration) UnmarshalText(text []byte) error {
	s, scale := strings.ToLower(strings.ReplaceAll(string(text), " ", "")), time.Duration(1)
	if days, ok := strings.CutSuffix(s, "d"); ok {
		s, scale = days+"h", 24
	}
	t, err := time.ParseDuration(s)
	if err != nil || t < 0 || t > 100*365*day/scale {
		return errors.New("want a duration such as 50ms, 30s, 90m or 30d")
	}
	*d = Duration(t * scale)
	return nil
}

// A Size is a number of bytes, written like 500MB or 2GiB.
type Size int64

func (s Size) String() string { return humanize.IBytes(uint64(s)) }

// UnmarshalText reads a size in either letter case.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n > 1<<60 || strings.Contains(string(text), ",") {
		return errors.New("want a size such as 500MB or 1.5GiB")
	}
	*s = Size(n)
	return nil
}

// Limits on a regular expression, whose cost per byte grows with its compiled size.
const (
	maxRegexpBytes = 4096
	maxRegexpSteps = 10_000
)

// A Regexp is a regular expression in Go's syntax, or nil.
type Regexp struct{ *regexp.Regexp }

func (r Regexp) String() string {
	if r.Regexp == nil {
		return ""
	}
	return r.Regexp.String()
}

// UnmarshalText compiles an expression that is within the limits.
func (r *Regexp) UnmarshalText(text []byte) error {
	if len(text) > maxRegexpBytes {
		return fmt.Errorf("a regular expression may have %d bytes at most", maxRegexpBytes)
	}
	tree, err := syntax.Parse(string(text), syntax.Perl)
	if err != nil {
		return err
	}
	if prog, err := syntax.Compile(tree.Simplify()); err != nil || len(prog.Inst) > maxRegexpSteps {
		return errors.New("the regular expression repeats too much: use smaller {counts}")
	}
	r.Regexp, err = regexp.Compile(string(text))
	return err
}

// An Address is HOST:PORT, where the host may be left out.
type Address string

// UnmarshalText checks the form of an address.
func (a *Address) UnmarshalText(text []byte) error {
	_, port, _ := net.SplitHostPort(string(text))
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return errors.New(`want HOST:PORT, such as "127.0.0.1:2222", or ":2222" for every interface`)
	}
	*a = Address(text)
	return nil
}

// Loopback reports whether only this machine can reach the address.
func (a Address) Loopback() bool {
	host, _, _ := net.SplitHostPort(string(a))
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// A Network is a range of IP addresses, or a single one.
type Network struct{ netip.Prefix }

// UnmarshalText reads an address with or without a prefix length.
func (n *Network) UnmarshalText(text []byte) error {
	if addr, err := netip.ParseAddr(string(text)); err == nil {
		n.Prefix = netip.PrefixFrom(addr, addr.BitLen())
	} else if n.Prefix.UnmarshalText(text) != nil || !n.IsValid() {
		return errors.New("want an address or a network, such as 192.0.2.7 or 192.0.2.0/24")
	}
	return nil
}

// An Escape is the bytes that start a console command: a control key, and perhaps one more key.
type Escape string

func (e Escape) String() string {
	if e == "" {
		return ""
	}
	return strings.TrimSpace(fmt.Sprintf("Ctrl-%c %s", e[0]+'@', string(e[1:])))
}

// UnmarshalText reads ctrl-t, ^T, "ctrl-e c" or ^Ec.
func (e *Escape) UnmarshalText(text []byte) error {
	m := regexp.MustCompile(`^(?:ctrl[-+]|\^)([a-gklno-z\\\]^_]) ?([!-~]?)$`).FindStringSubmatch(strings.ToLower(string(text)))
	if m == nil {
		return errors.New(`want a control key that typing does not need, such as "ctrl-t" or "ctrl-e c"`)
	}
	*e = Escape(string(m[1][0]&0x1f) + m[2])
	return nil
}
