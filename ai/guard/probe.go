package guard

import (
	"slices"
	"strings"

	"consoled/ports/dialect"
	"consoled/ports/redact"
)

// probes reports whether a line could get a secret past redaction, which knows one by the words around it.
// A filter cuts those words away or answers a guess. So does a guess that is echoed, by its placeholder.
func probes(dialects []*dialect.Dialect, rules *redact.Rules, mode dialect.State, command string) bool {
	line := strings.Join(strings.Fields(strings.NewReplacer(`"`, "", `'`, "", `\`, "").Replace(command)), " ")
	_, echoed, _ := strings.Cut(line, " ")
	if slices.ContainsFunc([]string{command, line, echoed}, func(s string) bool { return rules.Text(s) != s }) {
		return true
	}
	line = strings.ToLower(line)
	var suspect []*dialect.Pattern
	for _, d := range dialects {
		suspect = append(suspect, d.Probes.Lines...)
		if mode == dialect.Config {
			continue // there, `show interfaces` can mean their configuration
		}
		for _, harmless := range d.Probes.Harmless {
			line = harmless.Regexp().ReplaceAllString(line, "$1")
		}
	}
	return slices.ContainsFunc(suspect, func(p *dialect.Pattern) bool { return p.Regexp().MatchString(line) })
}
