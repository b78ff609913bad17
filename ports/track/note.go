package track

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"consoled/internal/event"
	"consoled/ports/dialect"
)

// note puts an event in plain words.
func note(e event.Event) string {
	switch e.Kind {
	case event.LinkDown, event.NeighborDown:
		return who(e) + " went down"
	case event.LinkUp, event.NeighborUp:
		return who(e) + " came up"
	case event.ConfigChange:
		return "The configuration was changed" + phrase(" by ", e.Subject)
	case event.LoginFailure:
		return "A login failed" + phrase(" for ", e.Subject)
	case event.Reboot:
		return "The device restarted"
	case event.Crash:
		return cmp.Or(e.Subject, "The device's software") + " crashed or hung"
	case event.Hardware:
		return "Hardware reported a problem" + phrase(": ", e.Subject)
	case event.CommandError:
		return "The device rejected a command"
	case event.WrongBaud:
		return "The output is garbled, so the baud rate may be wrong"
	case event.Alert:
		return "A line matched the alert " + e.Subject
	default:
		return e.Note
	}
}

// who names the link or the neighbor of an event.
func who(e event.Event) string {
	if e.Kind == event.LinkDown || e.Kind == event.LinkUp {
		return cmp.Or(e.Subject, "A link")
	}
	if protocol := dialect.Protocol(e.Line); protocol != "" {
		return protocol + " neighbor" + phrase(" ", e.Subject)
	}
	return "Neighbor" + phrase(" ", e.Subject)
}

func phrase(lead, subject string) string {
	if subject == "" {
		return ""
	}
	return lead + subject
}

// part names the kind of hardware that a line is about, for a rule that gives no subject.
func part(line string) string {
	line = strings.ToLower(line)
	for _, words := range [...][]string{
		{"optics", "sfp", "transceiver", "optic", "sff", "gbic", "rx power", "tx power"},
		{"fan", "blower"},
		{"temperature", "therm", "temp ", "temp_", "overheat", " hot"},
		{"power", "psu", "pem", "volt", "ps_", "pwr"},
		{"memory", "ecc", "edac", "parity", "dimm", "dram"},
		{"storage", "disk", "i/o error", "mmc", "nand", "flash", "-fs ", "nvme"},
	} {
		for _, word := range words {
			if strings.Contains(line, word) {
				return words[0]
			}
		}
	}
	return ""
}

// repeated is the note of an event that has happened e.Count times over a span, which is 0 if unknown.
func repeated(e event.Event, span time.Duration) string {
	times := fmt.Sprintf("%d times", e.Count)
	switch {
	case span >= 90*time.Second:
		times += fmt.Sprintf(" in %.0f min", span.Minutes())
	case span >= time.Second:
		times += fmt.Sprintf(" in %.0f s", span.Seconds())
	}
	if e.Kind == event.LinkDown || e.Kind == event.NeighborDown {
		return who(e) + " flapped " + times
	}
	return e.Note + " (" + times + ")"
}
