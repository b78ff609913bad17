package systemd

import (
	"context"
	"log/slog"
	"maps"
	"strconv"
	"strings"

	"github.com/coreos/go-systemd/v22/journal"

	"consoled/ports/text"
)

const (
	fieldPrefix  = "CONSOLED_"
	maxFieldName = 64 // journald drops longer ones
)

// Journal returns a handler that logs to the journal if stderr leads there, and else fallback.
// Each attribute shows in the message, and is a field too: port becomes CONSOLED_PORT.
func Journal(fallback slog.Handler) slog.Handler {
	if ok, _ := journal.StderrIsJournalStream(); !ok || !journal.Enabled() {
		return fallback
	}
	return journalHandler{fallback: fallback, send: journal.Send}
}

type journalHandler struct {
	fallback slog.Handler // sets the level
	send     func(message string, priority journal.Priority, fields map[string]string) error
	group    string
	suffix   string
	fields   map[string]string
}

func (h journalHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.fallback.Enabled(ctx, level)
}

func (h journalHandler) WithGroup(name string) slog.Handler {
	h.group += name + "."
	return h
}

func (h journalHandler) WithAttrs(attrs []slog.Attr) slog.Handler { return h.with(attrs) }

func (h journalHandler) Handle(_ context.Context, record slog.Record) error {
	var attrs []slog.Attr
	for attr := range record.Attrs {
		attrs = append(attrs, attr)
	}
	h = h.with(attrs)
	return h.send(text.Safe(record.Message)+h.suffix, priorityOf(record.Level), h.fields)
}

func (h journalHandler) with(attrs []slog.Attr) journalHandler {
	fields := map[string]string{"SYSLOG_IDENTIFIER": "consoled"}
	maps.Copy(fields, h.fields)
	h.fields = fields
	h.add(h.group, attrs)
	return h
}

func (h *journalHandler) add(group string, attrs []slog.Attr) {
	for _, attr := range attrs {
		value := attr.Value.Resolve()
		if value.Kind() == slog.KindGroup {
			h.add(strings.TrimPrefix(group+attr.Key+".", "."), value.Group())
		} else if attr.Key != "" {
			key, shown := text.Safe(group+attr.Key), text.Safe(value.String())
			h.fields[fieldName(key)] = shown
			if shown == "" || strings.ContainsAny(shown, ` "=`) {
				shown = strconv.Quote(shown)
			}
			h.suffix += " " + key + "=" + shown
		}
	}
}

// fieldName makes a valid name, which the prefix keeps apart from the journal's own.
func fieldName(key string) string {
	name := fieldPrefix + strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToUpper(key))
	return name[:min(len(name), maxFieldName)]
}

func priorityOf(level slog.Level) journal.Priority {
	switch {
	case level >= slog.LevelError:
		return journal.PriErr
	case level >= slog.LevelWarn:
		return journal.PriWarning
	case level >= slog.LevelInfo:
		return journal.PriInfo
	default:
		return journal.PriDebug
	}
}
