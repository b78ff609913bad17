package command

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// MaxLine is the longest command line, in bytes.
const MaxLine = 64 << 10

// A Word is one word of a command line, and how it was written there.
type Word struct {
	Text, Written string
	gap           string // the blanks before it
}

// Words makes words of arguments that are apart already.
func Words(args ...string) (words []Word) {
	for _, arg := range args {
		words = append(words, Word{arg, arg, " "})
	}
	return words
}

func texts(words []Word) (list []string) {
	for _, w := range words {
		list = append(list, w.Text)
	}
	return list
}

// Split divides a command line. A JSON array is taken word for word. Otherwise quotes work as in a
// shell where they begin a word or follow "=", and nothing else is special: "isn't" and \d+ need none.
func Split(line string) (words []Word, err error) {
	if len(line) > MaxLine {
		return nil, Usagef("the command line is over %d bytes", MaxLine)
	}
	var args []string
	if json.Unmarshal([]byte(line), &args) == nil {
		return Words(args...), nil
	}
	for {
		rest := strings.TrimLeft(line, blanks)
		if rest == "" {
			return words, nil
		}
		word, err := firstWord(rest)
		if err != nil {
			return nil, err
		}
		word.gap = strings.TrimSuffix(line, rest)
		words, line = append(words, word), rest[len(word.Written):]
	}
}

const blanks = " \t\r\n"

func firstWord(line string) (Word, error) {
	var text []byte
	var open byte
	shellLike, i := false, 0
	for ; i < len(line) && (open != 0 || !strings.Contains(blanks, line[i:i+1])); i++ {
		switch b := line[i]; {
		case b == open && open != 0:
			open = 0
		case open == 0 && (b == '"' || b == '\'') && (shellLike || i == 0 || line[i-1] == '='):
			open, shellLike = b, true
		case b == '\\' && shellLike && i+1 < len(line) && (open == 0 || open == '"' && (line[i+1] == '"' || line[i+1] == '\\')):
			i++
			text = append(text, line[i])
		default:
			text = append(text, b)
		}
	}
	if open != 0 {
		return Word{}, Usagef("a %c is never closed", open)
	}
	return Word{Text: string(text), Written: line[:i]}, nil
}

// arguments puts words in the order that kong takes: flags, "--", and arguments with any phrase
// joined up. Within a phrase, only flags of ours that end the line are flags.
func arguments(grammar *kong.Node, words []Word) (flags, rest []string) {
	phraseAt := slices.IndexFunc(grammar.Positional, func(arg *kong.Positional) bool { return arg.Tag.Has("phrase") })
	var args []Word
	for len(words) > 0 {
		inPhrase := phraseAt >= 0 && len(args) > phraseAt
		switch flag, n := firstFlag(grammar, words); {
		case words[0].Written == "--" && !inPhrase:
			args, words = append(args, words[1:]...), nil
		case n > 0 && (!inPhrase || onlyFlags(grammar, words)):
			flags, words = append(flags, flag), words[n:]
		case strings.HasPrefix(words[0].Written, "-") && !inPhrase:
			flags, words = append(flags, words[0].Text), words[1:] // for kong to explain
		default:
			args, words = append(args, words[0]), words[1:]
		}
	}
	if phraseAt >= 0 && len(args) > phraseAt+1 {
		written := []string{args[phraseAt].Written}
		for _, w := range args[phraseAt+1:] {
			written = append(written, w.gap, w.Written)
		}
		args = append(args[:phraseAt], Word{Text: strings.Join(written, "")})
	}
	if len(args) == 0 {
		return flags, nil
	}
	return flags, append([]string{"--"}, texts(args)...)
}

var dateAndTime = regexp.MustCompile(`\d-\d\d-\d\d \d\d?:\d\d(:\d\d)?$`)

// firstFlag returns, as one argument, the flag that words begin with, and how many words it takes.
func firstFlag(grammar *kong.Node, words []Word) (arg string, n int) {
	flag, hasValue := lastFlag(grammar, words[0].Written)
	if flag == nil {
		return "", 0
	}
	if arg, n = words[0].Text, 1; !hasValue && !flag.IsBool() && len(words) > 1 {
		if strings.HasPrefix(arg, "--") {
			arg += "="
		}
		arg, n = arg+words[1].Text, 2
	}
	if len(words) > n && dateAndTime.MatchString(arg+" "+words[n].Text) { // ssh dropped their quotes
		return arg + " " + words[n].Text, n + 1
	}
	return arg, n
}

// lastFlag returns the flag that a word such as --since=2d, -C2 or -iC ends with, if all of it is ours.
func lastFlag(grammar *kong.Node, word string) (flag *kong.Flag, hasValue bool) {
	find := func(is func(*kong.Flag) bool) *kong.Flag {
		if i := slices.IndexFunc(grammar.Flags, is); i >= 0 {
			return grammar.Flags[i]
		}
		return nil
	}
	letters, dashed := strings.CutPrefix(word, "-")
	if !dashed || strings.HasPrefix(letters, "-") {
		name, _, hasValue := strings.Cut(word, "=")
		return find(func(f *kong.Flag) bool { return name == "--"+f.Name }), hasValue
	}
	for i, letter := range letters {
		if flag = find(func(f *kong.Flag) bool { return f.Short == letter }); flag == nil || !flag.IsBool() {
			return flag, i+1 < len(letters)
		}
	}
	return flag, false
}

func onlyFlags(grammar *kong.Node, words []Word) bool {
	for n := 1; n > 0 && len(words) > 0; words = words[n:] {
		_, n = firstFlag(grammar, words)
	}
	return len(words) == 0
}
