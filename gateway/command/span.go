package command

import (
	"fmt"
	"strings"
	"time"

	"consoled/internal/config"
	"consoled/ports/record"
)

// A Moment is a time as people give it.
type Moment struct {
	time      time.Time
	clockOnly bool
}

// UnmarshalText reads how long ago, a time of day, or a date in the server's zone or RFC 3339.
func (m *Moment) UnmarshalText(data []byte) error {
	now, written := time.Now(), strings.ToUpper(string(data))
	var ago config.Duration
	if ago.UnmarshalText(data) == nil {
		m.time = now.Add(-time.Duration(ago))
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		for _, today := range []string{"", now.Format(time.DateOnly) + " "} {
			if t, err := time.ParseInLocation(layout, today+written, time.Local); err == nil {
				*m = Moment{t, today != ""}
				return nil
			}
		}
	}
	return fmt.Errorf("%q is not a time: write 90m, 2d, 14:30, 2027-01-02 14:30 or RFC 3339", data)
}

// Span is the flags that choose a stretch of history.
type Span struct {
	Since Moment `placeholder:"TIME" help:"From this time: 90m, 2d, 14:30, 2027-01-02 14:30 or RFC 3339."`
	Until Moment `placeholder:"TIME" help:"Up to this time."`
}

// stretch resolves the flags. A time of day is the last one that has begun.
func (s Span) stretch(c *Call, follow bool) (record.Range, error) {
	r := record.Range{Since: s.Since.time, Until: s.Until.time, Follow: follow}
	if s.Since.clockOnly && r.Since.After(time.Now()) {
		r.Since = r.Since.AddDate(0, 0, -1)
		if yesterday := r.Until.AddDate(0, 0, -1); s.Until.clockOnly && yesterday.After(r.Since) {
			r.Until = yesterday
		}
	}
	switch {
	case !r.Until.IsZero() && r.Until.Before(r.Since):
		return r, Usagef("--until is before --since")
	case follow && !r.Until.IsZero():
		return r, Usagef("--follow has no end: leave out --until")
	case follow && c.IsAgent():
		return r, Usagef("an agent's output is bounded, so it cannot --follow: use `wait`")
	}
	return r, nil
}

// stamp is how listings show a time.
func stamp(t time.Time) string { return t.Local().Format(time.DateTime) }
