package menu

import (
	"cmp"
	"regexp"
	"strings"

	"consoled/internal/event"
)

// A marker highlights a device's lines: errors, warnings, the user's keywords and a search's matches.
type marker struct {
	errors, warnings *regexp.Regexp
	keywords, found  *regexp.Regexp // may be nil
}

func newMarker(keywords []string) *marker {
	// A syslog tag gives its severity. The words spare a count of none, as in "0 input errors".
	m := &marker{
		errors:   regexp.MustCompile(`(?i)%\w+[-/][0-3][-/]\w|\b(error|failed|failure|fatal|panic|critical|denied|invalid)\b|\b[1-9]\d* (\w+ )?errors\b`),
		warnings: regexp.MustCompile(`(?i)%\w+[-/]4[-/]\w|\b(warn|warning|timeout|timed out)\b`),
	}
	var quoted []string
	for _, word := range keywords {
		quoted = append(quoted, regexp.QuoteMeta(word))
	}
	if pattern := join("|", quoted...); pattern != "" {
		m.keywords, _ = regexp.Compile("(?i)" + pattern) // fails only past the package's size limit
	}
	return m
}

// look is that of a whole line.
func (m *marker) look(l logLine) ink {
	switch {
	case l.kind == event.LinkUp || l.kind == event.NeighborUp:
		return good
	case l.kind.Serious() || m.errors.MatchString(l.Text):
		return bad
	case l.kind != "" || m.warnings.MatchString(l.Text):
		return warning
	}
	return plain
}

// mark makes a line safe, and highlights it.
func (m *marker) mark(l logLine) string {
	text, base := untab(l.Text), m.look(l)
	looks := make([]ink, len(text))
	paint := func(pattern *regexp.Regexp, look ink) {
		if pattern == nil {
			return
		}
		for _, span := range pattern.FindAllStringIndex(text, -1) {
			for i := span[0]; i < span[1]; i++ {
				looks[i] = look
			}
		}
	}
	paint(m.keywords, keyword)
	paint(m.found, reversed)
	var out strings.Builder
	for start, end := 0, 1; end <= len(text); end++ {
		if end == len(text) || looks[end] != looks[start] {
			out.WriteString(cmp.Or(looks[start], base).on(text[start:end]))
			start = end
		}
	}
	return out.String()
}
