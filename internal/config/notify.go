package config

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"consoled/internal/event"
)

// Metrics configures the Prometheus and health endpoint.
type Metrics struct {
	Listen Address `toml:"listen" doc:"Address for /metrics and /healthz, which have no login. Default: off."`
}

// Syslog configures sending to a syslog server.
type Syslog struct {
	URL      string `toml:"url" doc:"udp://, tcp:// or tls:// address. Default: off."`
	Lines    bool   `toml:"lines" doc:"Also send every recorded line of console output, redacted."`
	CAFile   Path   `toml:"ca_file" doc:"Authorities that may sign a tls:// server's certificate. Default: the system's."`
	CertFile Path   `toml:"cert_file" doc:"Our certificate, for a tls:// server that asks for one."`
	KeyFile  Path   `toml:"key_file" doc:"The private key of cert_file."`
}

func (s *Syslog) check() error {
	if (s.CertFile == "") != (s.KeyFile == "") {
		return errors.New("cert_file and key_file go together")
	}
	if s.URL == "" {
		return nil
	}
	target, err := ParseURL(s.URL, "udp", "tcp", "tls")
	if err == nil && target.Scheme != "tls" && s.CAFile+s.CertFile != "" {
		return errors.New("certificates are used only with a tls:// url")
	}
	return err
}

// Webhook configures sending to a chat webhook.
type Webhook struct {
	URL    string       `toml:"url" doc:"Address of a Slack or Mattermost webhook. Default: off."`
	Events []event.Kind `toml:"events" doc:"Kinds of event to post. Default: the serious ones, and unplugged."`
}

func (w *Webhook) check() (err error) {
	if w.URL != "" {
		_, err = ParseURL(w.URL, "https", "http")
	}
	return err
}

// ParseURL reads an address with one of the given schemes. Its error does not quote the
// address, which may hold a secret.
func ParseURL(address string, schemes ...string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || !slices.Contains(schemes, u.Scheme) {
		return nil, fmt.Errorf("want a host's address that starts with %s://", strings.Join(schemes, ":// or "))
	}
	return u, nil
}

// Read returns the text of the file, without the line end that editors add.
func (p Path) Read() ([]byte, error) {
	file, err := os.Open(string(p))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := ReadText(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p, err)
	}
	return bytes.TrimRight(data, "\r\n"), nil
}
