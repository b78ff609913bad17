package dialect

import (
	"cmp"
	"strings"

	"consoled/internal/event"
)

const (
	advisedKinds = "link-down link-up neighbor-down neighbor-up config-change login-failure reboot crash hardware " +
		"command-error alert unplugged wrong-baud host-changed left-logged-in"
	maxToken = 64
)

// Advise says what an event usually means, and what to run next on a platform; nothing, if that is unknown.
// A command that needs the subject is left out unless the subject, which is the device's text, is one plain
// word. So is a command about another routing protocol than the event's.
func (s *Set) Advise(platform string, e event.Event) Advice {
	var own Advice
	if d := s.Get(platform); d != nil {
		own = d.Advice[string(e.Kind)]
	}
	advice := Advice{Means: cmp.Or(own.Means, s.common.Advice[string(e.Kind)].Means)}
	protocol := Protocol(e.Line)
	for _, command := range own.Next {
		about := Protocol(command)
		otherProtocol := about != "" && protocol != "" && about != protocol
		if !otherProtocol && (isPlainToken(e.Subject) || !strings.Contains(command, "{subject}")) {
			advice.Next = append(advice.Next, strings.ReplaceAll(command, "{subject}", e.Subject))
		}
	}
	return advice
}

// Protocol returns the first routing protocol that text names, or "".
func Protocol(text string) (name string) {
	text = strings.ToUpper(text)
	first := len(text)
	for _, word := range [...]string{"BGP", "OSPF", "ISIS", "EIGRP", "LDP", "BFD", "PIM", "LLDP"} {
		if at := strings.Index(text, word); at >= 0 && at < first {
			first, name = at, word
		}
	}
	return name
}

// isPlainToken reports whether s is one word that no CLI or shell reads as an option, a path upwards or syntax.
func isPlainToken(s string) bool {
	for i, r := range s {
		alphanumeric := r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z'
		if !alphanumeric && (i == 0 || !strings.ContainsRune("-_./:", r)) {
			return false
		}
	}
	return s != "" && len(s) <= maxToken && !strings.Contains(s, "..")
}

// Verification returns the command that shows what changes did to a platform's configuration, or "".
// The last change that an entry matches decides. In configuration mode, the first entry holds from the start.
func (s *Set) Verification(platform string, mode State, changes []string) (command string) {
	d := s.Get(platform)
	if d == nil || len(d.Verify) == 0 {
		return ""
	}
	if mode == Config {
		command = d.Verify[0].Run
	}
	for _, change := range changes {
		for _, v := range d.Verify {
			if v.After.Regexp().MatchString(strings.ToLower(change)) {
				command = v.Run
			}
		}
	}
	return command
}
