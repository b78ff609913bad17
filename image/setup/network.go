package main

import (
	"cmp"
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"consoled/internal/config"
)

const networkFile = "network.txt"

// network is what network.txt can set.
type network struct {
	Hostname     label   `toml:"hostname"`
	Address      address `toml:"address"`
	Gateway      ip      `toml:"gateway"`
	DNS          []ip    `toml:"dns"`
	NTP          []host  `toml:"ntp"`
	Fallback     address `toml:"fallback_address"`
	Second       address `toml:"second_address"`
	WiFiName     string  `toml:"wifi_name"`
	WiFiPassword string  `toml:"wifi_password"`
	WiFiCountry  country `toml:"wifi_country"`
}

type (
	address struct{ netip.Prefix } // the zero value is DHCP
	ip      struct{ netip.Addr }
	label   string
	host    string
	country string
)

func (a *address) UnmarshalText(text []byte) (err error) {
	if strings.EqualFold(string(text), "dhcp") {
		return nil
	}
	if a.Prefix, err = netip.ParsePrefix(string(text)); err != nil || !a.Addr().Is4() || !a.Addr().IsGlobalUnicast() || a.Bits() == 0 {
		return errors.New("want an IPv4 address with its prefix length, such as 192.0.2.10/24")
	}
	return nil
}

func (i *ip) UnmarshalText(text []byte) (err error) {
	if i.Addr, err = netip.ParseAddr(string(text)); err != nil || !i.Is4() {
		return errors.New("want an IPv4 address, such as 192.0.2.1")
	}
	return nil
}

func (l *label) UnmarshalText(text []byte) error {
	*l = label(strings.TrimSuffix(strings.ToLower(string(text)), ".local"))
	return match(string(*l), `[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?`, "up to 63 letters, digits and hyphens, such as rack-a3")
}

func (h *host) UnmarshalText(text []byte) error {
	*h = host(text)
	return match(string(*h), `[\w.:-]+`, "host names or addresses, with commas between them")
}

func (c *country) UnmarshalText(text []byte) error {
	*c = country(strings.ToUpper(string(text)))
	return match(string(*c), `[A-Z]{2}`, "a two-letter code, such as GB or US")
}

func match(text, pattern, want string) error {
	if !regexp.MustCompile("^" + pattern + "$").MatchString(text) {
		return errors.New("want " + want)
	}
	return nil
}

// parseNetwork reads lines of `key = value`. A value needs no quotes, and may hold # and =.
func parseNetwork(text string) (network, error) {
	values := config.Values{}
	for i, line := range regexp.MustCompile(`\r\n?|\n`).Split(text, -1) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		key, value, assigns := strings.Cut(line, "=")
		key, value = strings.ToLower(strings.TrimSpace(key)), unquote(strings.TrimSpace(value))
		_, err := config.Decode[network](config.Values{key: value})
		if !assigns {
			err = errors.New("want key = value")
		} else if values.Has(key) {
			err = fmt.Errorf("%s is set twice", key)
		}
		if err != nil {
			return network{}, fmt.Errorf("%s:%d: %w", networkFile, i+1, err)
		}
		values[key] = value
	}
	n, err := config.Decode[network](values)
	if err = cmp.Or(err, n.check()); err != nil {
		return network{}, fmt.Errorf("%s: %w", networkFile, err)
	}
	return n, nil
}

func unquote(value string) string {
	if runes := []rune(value); len(runes) >= 2 {
		if ends := straighten(string(runes[0]) + string(runes[len(runes)-1])); ends == `""` || ends == "''" {
			return string(runes[1 : len(runes)-1])
		}
	}
	return value
}

func (n network) check() error {
	switch {
	case n.Gateway.IsValid() && !n.Address.Contains(n.Gateway.Addr):
		return errors.New("gateway needs an address in the same network")
	case len(n.WiFiName) > 32:
		return errors.New("wifi_name is longer than Wi-Fi's 32 bytes")
	case n.WiFiPassword != "" && n.WiFiName == "":
		return errors.New("wifi_password needs a wifi_name")
	case n.WiFiPassword != "" && (len(n.WiFiPassword) < 8 || len(n.WiFiPassword) > 63):
		return errors.New("wifi_password must have 8 to 63 characters")
	case n.WiFiName != "" && n.WiFiCountry == "":
		return errors.New("wifi_name needs a wifi_country, such as GB or US, which decides the legal channels")
	}
	return nil
}

func (b box) useNetwork(from source) error {
	text, err := from.read(networkFile)
	if err != nil {
		return err
	}
	n, err := parseNetwork(string(text))
	if err != nil {
		return err
	}
	wifi, err := n.wpaSupplicant()
	if err != nil {
		return err
	}
	id, _ := os.ReadFile(filepath.Join(b.etc, "machine-id")) // with none, the name is merely not unique
	sum := sha256.Sum256(id)
	return errors.Join(
		b.setHostname([]byte(cmp.Or(string(n.Hostname), fmt.Sprintf("consoled-%x", sum[:3])))),
		b.write("dhcpcd.conf", n.dhcpcd(), 0o644),
		b.write("wpa_supplicant.conf", wifi, 0o600),
		b.write("timesyncd.conf", fmt.Appendf(nil, "[Time]\nNTP=%s\n", words(n.NTP)), 0o644),
	)
}

// dhcpcd returns dhcpcd.conf. Link-local and fallback addresses are its exit hook's, because
// dhcpcd would take its own away whenever it has a lease.
func (n network) dhcpcd() []byte {
	conf := []byte(`hostname
clientid
persistent
nodelay
lastleaseextend
noipv4ll
slaac private
nohook hostname
option domain_name_servers, domain_name, domain_search, classless_static_routes, interface_mtu, ntp_servers
require dhcp_server_identifier
`)
	set := func(key string, value any, given bool) {
		if given {
			conf = fmt.Appendf(conf, "%s=%v\n", key, value)
		}
	}
	set("static domain_name_servers", words(n.DNS), len(n.DNS) > 0)
	conf = append(conf, "interface eth0\n"...)
	set("static ip_address", n.Address, n.Address.IsValid())
	set("static routers", n.Gateway, n.Gateway.IsValid())
	set("env fallback_address", n.Fallback, n.Fallback.IsValid())
	conf = append(conf, "interface eth1\n"...)
	set("static ip_address", n.Second, n.Second.IsValid())
	return conf
}

// wpaSupplicant returns wpa_supplicant.conf, with name and key in hexadecimal so that nothing needs quoting.
func (n network) wpaSupplicant() ([]byte, error) {
	if n.WiFiName == "" {
		return nil, nil
	}
	security := "key_mgmt=NONE"
	if n.WiFiPassword != "" {
		key, err := pbkdf2.Key(sha1.New, n.WiFiPassword, []byte(n.WiFiName), 4096, 32) // IEEE 802.11i
		if err != nil {
			return nil, err
		}
		security = fmt.Sprintf("psk=%x", key)
	}
	return fmt.Appendf(nil, "country=%s\nnetwork={\nssid=%x\nscan_ssid=1\n%s\n}\n", n.WiFiCountry, n.WiFiName, security), nil
}

func words[T any](items []T) string { return strings.Trim(fmt.Sprint(items), "[]") }
