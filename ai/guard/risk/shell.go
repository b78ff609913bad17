package risk

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// shell rates a line of a Unix shell: every command in it, however deep, and every redirection.
func (r reader) shell(line string) (got reading) {
	file, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if err != nil {
		// A shell may yet run some of it, or wait for the rest.
		got.raise(Unknown, "is not a complete shell command")
		got.add(r.guess([]word{{text: line}}))
		return got
	}
	var dir string // where an earlier cd went
	for node := range syntax.Preorder(file) {
		switch node := node.(type) {
		case *syntax.CallExpr:
			words := r.program(call(node.Assigns, node.Args))
			if len(words) > 1 && words[0].text == "cd" {
				dir = resolve(dir, words[1].text)
			}
			part, _ := r.command(words)
			got.add(part)
		case *syntax.DeclClause:
			part, _ := r.command(append([]word{{text: node.Variant.Value}}, call(node.Args, nil)...))
			got.add(part)
		case *syntax.Stmt:
			for _, redirect := range node.Redirs {
				part, _ := r.command(redirection(redirect, dir, node.Cmd))
				part.recognised = false // any line can have one
				got.add(part)
			}
		case *syntax.BinaryCmd:
			if fed, ok := node.Y.Cmd.(*syntax.CallExpr); ok && (node.Op == syntax.Pipe || node.Op == syntax.PipeAll) {
				part, _ := r.tables(r.grammar.pipes(), r.program(call(nil, fed.Args)))
				got.add(part)
			}
		}
		got.raise(construct(node))
	}
	got.Chained = false // in a shell, operators are part of the grammar
	if got.Reason == "" {
		got.raise(Safe, "runs nothing")
	}
	return got
}

// redirection puts one as patterns see it: its sign, its file, and then the command that it is on.
func redirection(redirect *syntax.Redirect, dir string, on syntax.Command) []word {
	target := unquote(redirect.Word)
	if redirect.Op != syntax.DplOut || strings.Trim(target.text, "0123456789-") != "" {
		target.text = resolve(dir, target.text)
	}
	words := []word{{text: redirect.Op.String()}, target}
	switch on := on.(type) {
	case nil:
		words = append(words, word{text: ":"})
	case *syntax.CallExpr:
		for _, arg := range on.Args {
			words = append(words, word{text: unquote(arg).text})
		}
	}
	return words
}

// construct rates the shell's own syntax, apart from the commands inside it.
func construct(node syntax.Node) (Level, string) {
	switch node := node.(type) {
	case *syntax.Stmt:
		if node.Background {
			return Caution, "leaves a job running"
		}
	case *syntax.CmdSubst, *syntax.ProcSubst:
		return Caution, "substitutes a command's output"
	case *syntax.WhileClause, *syntax.CStyleLoop:
		return Caution, "loops, perhaps for ever"
	case *syntax.WordIter:
		if name := node.Name.Value; name != strings.ToLower(name) {
			return Unknown, "may change how commands are found"
		}
	case *syntax.ParamExp:
		// Bash evaluates these forms' values, and runs a substitution that it finds in them.
		if node.Excl || node.Index != nil || node.Slice != nil || node.Exp != nil &&
			slices.Contains([]syntax.ParExpOperator{syntax.OtherParamOps, syntax.AssignUnset, syntax.AssignUnsetOrNull}, node.Exp.Op) {
			return Unknown, "evaluates or sets a variable"
		}
	case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.TestClause, *syntax.CoprocClause:
		return Unknown, "evaluates an expression, which can run commands"
	case *syntax.FuncDecl:
		for inner := range syntax.Preorder(node.Body) {
			if c, ok := inner.(*syntax.CallExpr); ok && len(c.Args) > 0 && node.Name != nil && unquote(c.Args[0]).text == node.Name.Value {
				return Destructive, "defines a function that calls itself, as a fork bomb does"
			}
		}
		return Unknown, "defines a function, which can stand in for any command"
	}
	return Safe, ""
}

// call gives a command's assignments and arguments as words.
func call(assigns []*syntax.Assign, args []*syntax.Word) []word {
	var words []word
	for _, assign := range assigns {
		w := unquote(assign.Value)
		if assign.Name != nil {
			w = word{text: assign.Name.Value + "=" + w.text}
		}
		words = append(words, w)
	}
	for _, arg := range args {
		words = append(words, unquote(arg))
	}
	var texts []string
	for _, w := range words {
		texts = append(texts, w.text)
	}
	rest := strings.Join(texts, " ") + " "
	for i, w := range words {
		words[i].rest, rest = rest, rest[len(w.text)+1:]
		if strings.HasPrefix(w.text, "/") && !strings.Contains(w.text, " ") {
			words[i].text = path.Clean(w.text)
		}
	}
	return words
}

// program gives a command the name that patterns know it by: without a system directory (any other
// path names some other program), and as $ if the shell has yet to work it out.
func (r reader) program(words []word) []word {
	if len(words) == 0 {
		return nil
	}
	words = slices.Clone(words)
	switch dir, name := path.Split(words[0].text); {
	case strings.Contains(words[0].text, "=") || words[0].text == "?":
	case words[0].opaque || strings.ContainsAny(name, "*?"):
		words[0].text = "$"
	case r.grammar.takes("<system-directory>", dir) > 0:
		words[0].text = name
	}
	return words
}

func resolve(dir, name string) string {
	if path.IsAbs(name) {
		dir = ""
	}
	return path.Join(dir, name)
}

// unquote gives the text that a command receives for w. An expansion leaves a $ in its place.
func unquote(w *syntax.Word) (got word) {
	if w == nil {
		return got
	}
	var text strings.Builder
	var add func(parts []syntax.WordPart, quoted bool)
	add = func(parts []syntax.WordPart, quoted bool) {
		for _, part := range parts {
			switch part := part.(type) {
			case *syntax.Lit:
				got.opaque = got.opaque || !quoted && expands(part.Value)
				text.WriteString(unescape(part.Value, quoted))
			case *syntax.SglQuoted:
				got.opaque = got.opaque || part.Dollar && strings.Contains(part.Value, `\`)
				text.WriteString(part.Value)
			case *syntax.DblQuoted:
				add(part.Parts, true)
			default:
				got.opaque = true
				text.WriteByte('$')
			}
		}
	}
	add(w.Parts, false)
	got.text = text.String()
	return got
}

// expands reports whether unquoted text can become options or another directory's files.
// A glob cannot, if it is in the last element of a path or follows a letter.
func expands(text string) bool {
	dir, name := path.Split(text)
	return strings.Contains(strings.ReplaceAll(text, "{}", ""), "{") || strings.ContainsAny(dir, "*?[") ||
		dir == "" && text != "[" && strings.IndexAny(name, "*?[") == 0 ||
		strings.HasPrefix(text, "-") && strings.ContainsAny(name, "*?[")
}

func unescape(s string, quoted bool) string {
	var text []byte
	for i := 0; i < len(s); i++ {
		if s[i] == '\\' && i+1 < len(s) && (!quoted || strings.ContainsRune("$`\"\\", rune(s[i+1]))) {
			i++
		}
		text = append(text, s[i])
	}
	return string(text)
}
