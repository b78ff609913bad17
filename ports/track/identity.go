package track

import (
	"slices"
	"strings"

	"consoled/internal/event"
	"consoled/ports/dialect"
)

// An identity is which device is on the cable. Any part may be unknown.
type identity struct {
	host     string
	platform string
	hint     string // the platform that output has suggested since the last command prompt
	former   string // the platform at the last prompt with a host name, to return to from a shell or a bootloader
}

// admits reports whether p could come from the platform as it is known.
func (id identity) admits(p prompt) bool {
	return id.platform == "" || len(p.platforms) == 0 || p.fits(id.platform)
}

// after returns the identity once p has been seen in a session, and whether it is now another device.
func (id identity) after(p, session prompt) (next identity, swapped bool) {
	next = id
	if p.host != "" && p.host != id.host {
		renamed := slices.Contains(strings.FieldsFunc(session.typed, isSeparator), p.host) && session.state == dialect.Config
		switch {
		case !renamed && isVariant(p, id.host):
		case renamed, id.host == "", session.state == dialect.Config && p.state == dialect.Config,
			strings.Contains(session.typed, "name="+p.host):
			next.host = p.host
		default:
			next, swapped = identity{host: p.host, platform: id.hint, hint: id.hint}, true
		}
	}
	if len(p.platforms) > 0 {
		next.platform = next.choose(p)
	}
	if p.takesCommands() {
		next.hint = ""
		if p.host != "" {
			next.former = next.platform
		}
	}
	return next, swapped
}

// choose returns the platform that printed p, or "" where that would be a guess.
func (id identity) choose(p prompt) string {
	for _, platform := range [...]string{id.platform, id.hint, id.former} {
		if p.fits(platform) {
			return platform
		}
	}
	if slices.ContainsFunc(p.platforms, func(other string) bool { return other != p.platforms[0] }) {
		return ""
	}
	return p.platforms[0]
}

// isVariant reports whether the host name in p is another spelling of known. Login prompts
// may add the domain, and configuration prompts cut the name short or append the mode.
func isVariant(p prompt, known string) bool {
	return known != "" && (strings.HasPrefix(known, p.host+".") || strings.HasPrefix(p.host, known+".") ||
		p.state == dialect.Config && (strings.HasPrefix(known, p.host) || strings.HasPrefix(p.host, known+"-")))
}

func isSeparator(r rune) bool { return r == ' ' || r == '"' }

// learn takes the host name and platform from a prompt.
func (t *Tracker) learn(p prompt) {
	before, swapped := t.device.host, false
	if t.device, swapped = t.device.after(p, t.session); swapped {
		t.emit(event.HostChanged, p.host, []byte(p.text))
		t.events[len(t.events)-1].Note = "The host name is now " + p.host + "; it was " + before
	}
}

// recognise takes the platform from a signature, and reports whether the line can tell no more.
// In a session the prompt has the last word, since a command may print anything.
func (t *Tracker) recognise(rule *dialect.Rule, line []byte) bool {
	platform := ""
	if len(rule.Platforms) == 1 {
		platform = rule.Platforms[0]
	}
	if platform != "" && platform == t.device.hint && rule.Regexp().NumSubexp() == 0 {
		return true
	}
	m, ok := rule.Find(line)
	if !ok {
		return false
	}
	inSession := t.session.state == dialect.Exec || t.session.state == dialect.Config
	if platform != "" {
		known := t.set.Get(t.device.platform)
		displaces := known == nil || known.Underlies || !t.set.Get(platform).Underlies
		if displaces || t.device.hint == "" {
			t.device.hint = platform
		}
		if !inSession && displaces || known == nil && t.session.fits(platform) {
			t.device.platform = platform
		}
	}
	if host := m.Group("host"); host != "" {
		t.learn(prompt{host: host, text: string(line)})
	}
	return true
}
