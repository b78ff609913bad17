package risk

import (
	"strings"

	"consoled/ports/dialect"
)

// stage is a command, or what follows one of its | and > signs.
type stage struct {
	words []word
	tight bool // may be the tail of a pattern or a description, as in "include up|down"
}

// cliLine is a line of a network CLI, divided.
type cliLine struct {
	chain    [][]stage // each command with its pipes
	nested   []string  // the text of substitutions and blocks
	operator bool      // an unquoted shell operator
	help     bool      // an unquoted ?
}

// cli rates a line of a network CLI.
func (r reader) cli(line string) (got reading) {
	syntax := r.grammar[0]
	divided := divide(syntax, line)
	for _, stages := range divided.chain {
		got.add(r.pipeline(stages))
		if r.mode != dialect.Bootloader {
			r.mode = "" // that command may have changed it
		}
	}
	r.nesting++
	for _, text := range divided.nested {
		got.raise(Caution, "runs a nested command")
		if r.nesting > MaxNesting {
			got.raise(Refused, "nests commands too deeply")
			break
		}
		got.add(r.cli(text))
	}
	if syntax.Help == "" && strings.Contains(line, "?") || syntax.Help == dialect.HelpUnquoted && divided.help {
		got.raise(Refused, "holds a ?, which the device takes as a request for help")
	}
	if got.Reason == "" {
		got.raise(Unknown, "holds no command")
	}
	got.Chained = got.Chained || divided.operator
	return got
}

// pipeline rates a command and its pipes.
func (r reader) pipeline(stages []stage) reading {
	got, wrapper := r.command(stages[0].words)
	if wrapper || len(stages) == 1 {
		return got // a wrapper hands on its pipes too
	}
	freeText := got.Level > Safe
	if freeText {
		// In a setting the signs may be plain text, and the words after them part of the command.
		var all []word
		for _, s := range stages {
			all = append(all, s.words...)
		}
		whole, _ := r.command(all)
		got.add(whole)
	}
	for i, s := range stages[1:] {
		pipe, _ := r.tables(r.grammar.pipes(), s.words)
		if pipe.Reason != "" {
			pipe.recognised = false // a familiar filter says nothing of the command before it
			got.add(pipe)
		} else if afterFilter := i > 0 && s.tight; !afterFilter && !freeText {
			got.add(r.guess(s.words))
		}
	}
	return got
}

// divider builds a cliLine from left to right.
type divider struct {
	cliLine
	menus  bool
	line   string
	stages []stage // of the present command; never empty
	text   []byte  // of the present word
	start  int     // where that began, or -1
}

func divide(syntax *dialect.Commands, line string) cliLine {
	d := divider{menus: syntax.Syntax == dialect.Menus, line: line, stages: []stage{{}}, start: -1}
	for i := 0; i < len(line); i++ {
		c, rest := line[i], line[i:]
		switch {
		case c == ' ':
			d.endWord()
		case c == '\\' && len(rest) > 1 && strings.ContainsRune(`\"'|`, rune(rest[1])):
			d.write(i, rest[1:2])
			i++
		case c == '"' || c == '\'' && syntax.SingleQuotes:
			i += d.quoted(i, syntax.SingleQuotes)
		case c == ';' || strings.HasPrefix(rest, "&&") || strings.HasPrefix(rest, "||"):
			d.operator = true
			d.endCommand()
			if c != ';' {
				i++
			}
		case c == '`' || strings.HasPrefix(rest, "$("):
			d.operator = true
			i += d.nest(i)
		case d.menus && (c == '[' || c == '{'):
			i += d.nest(i)
		case !d.menus && (c == '|' || c == '>'):
			if strings.HasPrefix(rest, ">>") {
				i++
			}
			tight := d.start >= 0 || c == '>'
			d.endWord()
			d.stages = append(d.stages, stage{tight: tight})
			if c == '>' {
				d.write(i, ">")
				d.endWord()
			}
		default:
			d.help = d.help || c == '?'
			d.write(i, rest[:1])
		}
	}
	d.endCommand()
	return d.cliLine
}

func (d *divider) write(at int, text string) {
	if d.start < 0 {
		d.start = at
	}
	d.text = append(d.text, text...)
}

func (d *divider) endWord() {
	if d.start < 0 {
		return
	}
	texts := []string{string(d.text)}
	if d.menus && !strings.Contains(texts[0], "=") {
		texts = strings.FieldsFunc(texts[0], func(r rune) bool { return r == '/' })
	}
	last := &d.stages[len(d.stages)-1]
	for _, text := range texts {
		last.words = append(last.words, word{text: text, rest: d.line[d.start:]})
	}
	d.text, d.start = d.text[:0], -1
}

func (d *divider) endCommand() {
	d.endWord()
	if len(d.stages) > 1 || len(d.stages[0].words) > 0 {
		d.chain = append(d.chain, d.stages)
	}
	d.stages = []stage{{}}
}

// quoted takes the quotation that opens at i, and returns how many more bytes it has. A quote that
// the device might not pair as we do hides nothing.
func (d *divider) quoted(i int, singleQuotes bool) int {
	end := closing(d.line[i:])
	if end < 0 || !singleQuotes && !d.menus && strings.Contains(d.line[i:i+end], "'") {
		d.write(i, d.line[i:i+1])
		return 0
	}
	text := d.line[i+1 : i+end]
	d.write(i, text)
	for at := 0; at < len(text); at++ {
		if rest := text[at:]; rest[0] == '`' || strings.HasPrefix(rest, "$(") || strings.HasPrefix(rest, "$[") {
			inner, n := enclosed(rest)
			d.nested, at = append(d.nested, inner), at+n
		}
	}
	return end
}

// nest takes the substitution or block that opens at i, and returns how many more bytes it has.
func (d *divider) nest(i int) int {
	inner, n := enclosed(d.line[i:])
	d.nested = append(d.nested, inner)
	d.write(i, "[]")
	return n
}

// enclosed returns what is inside the brackets that open s, and the index of their end.
// Brackets that are not closed reach to the end of s.
func enclosed(s string) (inner string, end int) {
	open := len(s) - len(strings.TrimPrefix(s, "$"))
	if end = closing(s[open:]); end < 0 {
		return s[open+1:], len(s) - 1
	}
	return s[open+1 : open+end], open + end
}

// closing returns the index of the quote or bracket that closes s[0], or -1.
func closing(s string) int {
	open, shut := s[0], s[0]
	if i := strings.IndexByte("([{", open); i >= 0 {
		shut = ")]}"[i]
	}
	depth, quoted := 1, false
	for i := 1; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\\' && open != '\'':
			i++
		case c == '"' && open != shut:
			quoted = !quoted
		case quoted:
		case c == shut:
			if depth--; depth == 0 {
				return i
			}
		case c == open:
			depth++
		}
	}
	return -1
}
