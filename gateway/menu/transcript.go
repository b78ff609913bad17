package menu

import (
	"regexp"
	"strings"

	"consoled/ai/guard/risk"
	"consoled/ai/workspace"
	"consoled/gateway/session"
	"consoled/ports/record"
)

// A transcript is the observer's entries as lines. The margin says whose words they are, so that
// neither a model nor a device can pass for the guard.
type transcript struct {
	scrollback
	marker *marker
	step   *regexp.Regexp // the start of a step, up to the end of its risk
	kind   workspace.Kind // of the last entry
	tail   string         // its last line, which a streamed answer goes on with
}

func newTranscript(s *session.Session) transcript {
	return transcript{marker: newMarker(s.Settings().Keywords), step: regexp.MustCompile(`^( ?\d+\. )(\[(\w+)\]) `)}
}

func riskInk(level risk.Level) ink {
	return map[risk.Level]ink{risk.Safe: good, risk.Caution: warning, risk.Unknown: warning, risk.Destructive: bad, risk.Refused: bad}[level]
}

func (t *transcript) write(e workspace.Entry) {
	switch {
	case e.Kind == workspace.Clear:
		t.scrollback, t.kind = scrollback{}, ""
		return
	case e.Continues && t.kind == e.Kind:
		e.Text = t.tail + e.Text
		t.retract()
	case len(t.lines) > 0 && (e.Kind == workspace.Input || e.Kind == workspace.Plan || e.Kind == workspace.Group):
		t.add(line{})
	}
	if i := strings.LastIndex(e.Text, ": "); e.Kind == workspace.Group && i >= 0 { // what to type must not wrap
		e.Text = e.Text[:i] + ":\n " + e.Text[i+1:]
	}
	t.kind = e.Kind
	for i, text := range strings.Split(e.Text, "\n") {
		t.tail = text
		t.add(t.line(e, i, text))
	}
}

func (t *transcript) line(e workspace.Entry, i int, text string) line {
	barred := func(look ink, bar, text string) line { return line{look.on(bar) + " ", look.on(bar) + " ", text} }
	led := func(look ink, lead string, body ink) line {
		if i > 0 {
			lead = " "
		}
		return line{look.on(lead) + " ", "  ", body.on(untab(text))}
	}
	switch e.Kind {
	case workspace.Answer:
		return barred(accent, "│", untab(text))
	case workspace.Question:
		return barred(accent, "│", bold.on(untab(text)))
	case workspace.Output:
		return barred(faint, "│", t.marker.mark(logLine{Line: record.Line{Text: text}}))
	case workspace.Plan:
		return t.stepLine("  ", i, text)
	case workspace.Group:
		return t.stepLine(warning.on("#")+" ", i, text)
	case workspace.Input:
		return led(bold, ">", bold)
	case workspace.Sent:
		return led(good, "→", good)
	case workspace.Note:
		return led(accent, "•", plain)
	case workspace.Warning:
		return led(warning, "!", warning)
	case workspace.Error:
		return led(bad, "×", bad)
	default:
		return led(faint, "·", plain)
	}
}

// stepLine draws a line of what guard.Step.Lines gives. What wraps is indented past any step's number.
func (t *transcript) stepLine(margin string, i int, text string) line {
	text = safe(text)
	const indent = "      "
	var level risk.Level
	if m := t.step.FindStringSubmatch(text); m != nil && level.UnmarshalText([]byte(m[3])) == nil {
		badge := m[1] + riskInk(level).on(m[2]) + " "
		return line{margin + badge, margin + blank(wide(badge)), bold.on(text[len(m[0]):])}
	}
	if detail, is := strings.CutPrefix(text, indent); is {
		return line{margin + indent, margin + indent + "  ", faint.on(detail)}
	}
	if i == 0 {
		text = bold.on(text)
	}
	return line{margin, margin, text}
}
