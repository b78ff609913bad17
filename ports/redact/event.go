package redact

import (
	"strings"

	"consoled/internal/event"
)

// Event returns e without its secrets.
func (r *Rules) Event(e event.Event) event.Event {
	line := r.Text(e.Line)
	// The subject is cut from the line, and out of that context a secret would not be recognised.
	if strings.Contains(e.Line, e.Subject) && !strings.Contains(line, e.Subject) {
		e.Subject, e.Note = "", strings.ReplaceAll(e.Note, e.Subject, "…")
	}
	e.Subject, e.Line, e.Note = r.Text(e.Subject), line, r.Text(e.Note)
	return e
}
