package redact

import "consoled/internal/event"

// Event returns e without its secrets.
func (r *Rules) Event(e event.Event) event.Event {
	e.Subject, e.Line, e.Note = r.Text(e.Subject), r.Text(e.Line), r.Text(e.Note)
	return e
}
