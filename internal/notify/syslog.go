package notify

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"consoled/internal/config"
	"consoled/internal/event"
	"consoled/ports/redact"
	"consoled/ports/text"
)

// Priorities: a facility times eight, plus a severity.
const (
	seriousEvent = 16*8 + 4 // local0.warning
	otherEvent   = 16*8 + 5 // local0.notice
	consoleLine  = 16*8 + 6 // local0.info
	auditRecord  = 10*8 + 6 // authpriv.info
)

const (
	maxSyslogMessage = 2048 // what RFC 5424 asks every receiver to take
	syslogBatch      = 64
)

func (n *Notifier) startSyslog(ctx context.Context, workers *sync.WaitGroup, c config.Syslog) error {
	server, err := newSyslogServer(c)
	if err != nil {
		return err
	}
	box := newOutbox(&n.syslogDrops, n.Log.With("to", "syslog"))
	follow(ctx, workers, &n.Bus.Events, func(e event.Event) {
		priority := otherEvent
		if e = n.Redactor.Event(e); e.Kind.Serious() {
			priority = seriousEvent
		}
		box.put(n.syslogMessage(priority, e.Time, "event", "port=%s kind=%s count=%d subject=%q note=%q line=%q",
			e.Port, e.Kind, e.Count, e.Subject, e.Note, e.Line))
	}, nil)
	follow(ctx, workers, &n.Bus.Audit, func(a event.Audit) {
		box.put(n.syslogMessage(auditRecord, a.Time, "audit", "user=%q role=%q from=%q action=%q port=%q detail=%q",
			a.User, a.Role, a.From, a.Action, a.Port, n.Redactor.Text(a.Detail)))
	}, nil)
	if c.Lines {
		filter := newLineFilter(n.Redactor)
		follow(ctx, workers, &n.Bus.Lines, func(l event.Line) {
			if line := filter.pass(l); line != "" {
				box.putMinor(n.syslogMessage(consoleLine, l.Time, "line", "%s: %s", l.Port, line))
			}
		}, func(lost int) {
			clear(filter.streams)
			box.drops.Add(uint64(lost))
		})
	}
	workers.Go(func() {
		defer server.hangUp()
		box.deliver(ctx, syslogBatch, server.send)
	})
	return nil
}

// syslogMessage formats one RFC 5424 message. UTF-8 must open with a byte order mark, which
// receivers copy into their files, so text that is plain ASCII goes without.
func (n *Notifier) syslogMessage(priority int, at time.Time, id, format string, args ...any) string {
	host := strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' {
			return '_'
		}
		return r
	}, cmp.Or(n.Host(), "-"))
	const mark = "\ufeff"
	header := fmt.Sprintf("<%d>1 %s %.255s consoled - %s - ", priority, at.Format("2006-01-02T15:04:05.000000Z07:00"), host, id)
	message := clip(text.Safe(fmt.Sprintf(format, args...)), maxSyslogMessage-len(header)-len(mark))
	if utf8.RuneCountInString(message) < len(message) {
		header += mark
	}
	return header + message
}

// A lineFilter redacts each port's lines in order.
type lineFilter struct {
	rules   *redact.Rules
	streams map[string]*redact.Stream
	encoded *regexp.Regexp
}

func newLineFilter(rules *redact.Rules) *lineFilter {
	return &lineFilter{rules, map[string]*redact.Stream{},
		regexp.MustCompile(`^\s*(\S*|[0-9A-Fa-f ]*|(Proc-Type|DEK-Info): .*)\s*$`)}
}

// pass returns the line as it may leave, or nothing. A stream that we join may be in the middle
// of a key, whose opening the redactor has not seen, so it starts at the first line of words.
func (f *lineFilter) pass(l event.Line) string {
	if f.streams[l.Port] == nil {
		if f.encoded.MatchString(l.Text) {
			return ""
		}
		f.streams[l.Port] = f.rules.Stream()
	}
	return f.streams[l.Port].Line(l.Text)
}

// A syslogServer is the connection to a receiver, made again whenever it breaks.
type syslogServer struct {
	network, address string
	dialer           interface {
		DialContext(ctx context.Context, network, address string) (net.Conn, error)
	}
	conn net.Conn
}

func newSyslogServer(c config.Syslog) (*syslogServer, error) {
	target, err := config.ParseURL(c.URL, "udp", "tcp", "tls")
	if err != nil {
		return nil, err
	}
	if target.Scheme != "tls" {
		return &syslogServer{network: target.Scheme, address: net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), "514")), dialer: &net.Dialer{}}, nil
	}
	settings := &tls.Config{}
	if c.CAFile != "" {
		pem, err := c.CAFile.Read()
		if err != nil {
			return nil, err
		}
		if settings.RootCAs = x509.NewCertPool(); !settings.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", c.CAFile)
		}
	}
	if c.CertFile != "" {
		// Read at each connection, so that a renewed certificate needs no restart.
		settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			certificate, err := tls.LoadX509KeyPair(string(c.CertFile), string(c.KeyFile))
			return &certificate, err
		}
		if _, err := settings.GetClientCertificate(nil); err != nil {
			return nil, err
		}
	}
	return &syslogServer{network: "tcp", address: net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), "6514")), dialer: &tls.Dialer{Config: settings}}, nil
}

func (s *syslogServer) send(ctx context.Context, messages []string) error {
	if s.conn == nil {
		conn, err := s.dialer.DialContext(ctx, s.network, s.address)
		if err != nil {
			return err
		}
		s.conn = conn
		// The first write after a receiver has closed would succeed, and be lost.
		go func() {
			_, _ = io.Copy(io.Discard, conn)
			conn.Close()
		}()
	}
	conn := s.conn
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if s.network == "tcp" { // each goes behind its length: RFC 5425 and RFC 6587
		var frames strings.Builder
		for _, message := range messages {
			fmt.Fprintf(&frames, "%d %s", len(message), message)
		}
		messages = []string{frames.String()}
	}
	for _, message := range messages {
		if _, err := io.WriteString(conn, message); err != nil {
			s.hangUp()
			return err
		}
	}
	return nil
}

func (s *syslogServer) hangUp() {
	if s.conn != nil {
		s.conn.Close()
		s.conn = nil
	}
}
