package store

import (
	"fmt"
	"math"
	"time"
)

// A Time scans a column of Unix milliseconds.
type Time time.Time

// Scan implements sql.Scanner.
func (t *Time) Scan(column any) error {
	ms, ok := column.(int64)
	if !ok {
		return fmt.Errorf("%v is not a time", column)
	}
	*t = Time(time.UnixMilli(ms))
	return nil
}

// Span returns the bounds for BETWEEN, where a zero time leaves its end open.
func Span(since, until time.Time) (from, to int64) {
	if until.IsZero() {
		return since.UnixMilli(), math.MaxInt64
	}
	return since.UnixMilli(), until.UnixMilli()
}
