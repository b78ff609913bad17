// Package redact takes secrets out of console text, and leaves a placeholder for each. It owns the
// mechanism and the handling of key blocks; where secrets appear is in the platforms' data files.
package redact

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"sync"

	"consoled/ports/dialect"
)

const (
	placeholderOpen  = "<redacted-"
	placeholderBytes = 4
	placeholderSize  = len(placeholderOpen) + 2*placeholderBytes + len(">")
)

// Rules redacts text of any platform. It is safe for concurrent use.
type Rules struct {
	key   []byte
	index func() *index
}

// New returns the rules of set. A secret has the same placeholder for as long as key is the same;
// without a key, for as long as the Rules last.
func New(set *dialect.Set, key []byte) *Rules {
	if len(key) == 0 {
		key = []byte(rand.Text()) // or anyone could test guesses against a placeholder
	}
	return &Rules{key: slices.Clone(key), index: sync.OnceValue(func() *index { return newIndex(set) })}
}

// Stream returns a redactor for one sequence of lines.
func (r *Rules) Stream() *Stream { return &Stream{rules: r, index: r.index()} }

// Text redacts whole lines, and keeps their ends as they are.
func (r *Rules) Text(s string) string {
	stream := r.Stream()
	if startsInPrivateKey(s) {
		stream.block.kind = private
	}
	var out strings.Builder
	out.Grow(len(s))
	for line := range strings.Lines(s) {
		out.WriteString(stream.Line(line))
	}
	return out.String()
}

// HasPlaceholder reports whether s holds a placeholder, even one whose brackets or case were changed.
func HasPlaceholder(s string) bool {
	s = strings.ToLower(s)
	for _, after := range strings.Split(s, placeholderOpen[1:])[1:] {
		if len(after)-len(strings.TrimLeft(after, "0123456789abcdef")) >= 2*placeholderBytes {
			return true
		}
	}
	return strings.Contains(s, strings.TrimSuffix(placeholderOpen, "-"))
}

func (r *Rules) placeholder(secret string) string {
	mac := hmac.New(sha256.New, r.key)
	mac.Write([]byte(secret))
	return placeholderOpen + hex.EncodeToString(mac.Sum(nil)[:placeholderBytes]) + ">"
}

// span is where a secret is in a line.
type span struct{ from, to int }

// replace puts a placeholder in the place of each span. Spans that overlap are one secret.
func (r *Rules) replace(line string, spans []span) string {
	slices.SortFunc(spans, func(a, b span) int { return a.from - b.from })
	var out strings.Builder
	done := 0
	for i := 0; i < len(spans); {
		secret := spans[i]
		for i++; i < len(spans) && spans[i].from < secret.to; i++ {
			secret.to = max(secret.to, spans[i].to)
		}
		out.WriteString(line[done:secret.from])
		out.WriteString(r.placeholder(line[secret.from:secret.to]))
		done = secret.to
	}
	return out.String() + line[done:]
}
